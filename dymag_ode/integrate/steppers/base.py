"""What all steppers share: the equation, a step, and the state between two steps."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.system import Derivative, System
from dymag_ode.errors import SolverError
from dymag_ode.graph.derivatives import is_transformed, unwrapped
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers.sums import weighted_sum
from dymag_ode.kernels.stages import largest_ratio, plain_ratio

# Times that differ by less than this share of a step are the same time.
SLACK = 1e-9
Window = tuple[float, float]  # the times at which the field may be evaluated between two of its jumps
ALWAYS = -math.inf, math.inf
Interpolated = list[tuple[np.ndarray, Sequence[Tensor]]]  # runs of states, each as weights [states, terms] and terms
_ONE = np.ones((1, 1))


class Equation:
    """dy/dt = derivative(t, y), with a count of its evaluations. `system` is the field behind it, if there is one."""

    def __init__(self, derivative: Derivative, system: System | None = None) -> None:
        self.derivative, self.system, self.calls = derivative, system, 0

    @classmethod
    def of(cls, system: System) -> Self:
        return cls(system.derivative, system)

    def __call__(self, t: float, y: Tensor) -> Tensor:
        self.calls += 1
        return self.derivative(t, y)

    def rounding(self, y: Tensor) -> float:
        """The relative rounding error of an evaluation."""
        return torch.finfo(y.dtype if self.system is None else self.system.graph.dtype).eps


class Step(NamedTuple):
    """A step that was tried. `inside(x)` gives the states at the shares x `[states]` of the way through it."""

    start: float
    end: float
    y1: Tensor
    f1: Tensor | None  # the slope that the next step starts with, if this one found it
    inside: Callable[[np.ndarray], Interpolated]
    error: float = 0.0  # as a share of what the tolerances allow, if it was asked for

    def states(self, times: Sequence[float]) -> Interpolated:
        shares = (np.array(times) - self.start) / (self.end - self.start)
        return exactly(self.y1) if len(shares) == 1 and shares[0] > 1 - SLACK else self.inside(shares)

    def at(self, t: float) -> Tensor:
        ((weights, terms),) = self.states([t])
        return weighted_sum(weights[0].tolist(), terms)


def exactly(*states: Tensor) -> Interpolated:
    return [(_ONE, [state]) for state in states]


def hermite(
    x: np.ndarray, dt: float, y0: Tensor, y1: Tensor, f0: Tensor, f1: Tensor, bump: Tensor | None = None
) -> Interpolated:
    """The cubic between the two ends of a step. `bump` is added at its middle, and fades to nothing at both ends."""
    across, rest = x * x * (3 - 2 * x), 1 - x
    weights = [dt * x * rest * rest, -dt * x * x * rest, across, 1 - across]
    if bump is None:
        return [(np.array(weights).T, [f0, f1, y1, y0])]
    return [(np.array([(4 * x * rest) ** 2, *weights]).T, [bump, f0, f1, y1, y0])]


class Method(Protocol):
    """A formula for one step."""

    def __call__(self, stepper: Stepper, end: float, with_error: bool) -> Step:
        """The step from where the stepper stands to `end`. It does not move the stepper."""


class Stepper:
    """The state `y` at the time `t`. Tensors are never changed in place, so a shallow copy is a checkpoint.

    `size` scales atol, and broadcasts against `y`.
    """

    method: Any  # the `Method` of the latest step

    def __init__(
        self, equation: Equation, t: float, y: Tensor, control: StepControl, size: Tensor | float = 1.0
    ) -> None:
        self.equation, self.t, self.y, self.control, self.size = equation, t, y, control, size
        self.f: Tensor | None = None
        self.window: Window = ALWAYS
        self.steps = 0.0
        self.atol = (control.atol * size).expand_as(y).contiguous() if isinstance(size, Tensor) else control.atol * size

    def seen_time(self, t: float) -> float:
        """At a jump, the field is evaluated just on the side of the step that is being taken."""
        return min(max(t, self.window[0]), self.window[1])

    def evaluate(self, t: float, y: Tensor) -> Tensor:
        return self.equation(self.seen_time(t), y)

    def slope(self) -> Tensor:
        if self.f is None:
            self.f = self.evaluate(self.t, self.y)
        return self.f

    def enter(self, window: Window) -> None:
        """Go on between the next two jumps, where the old slope does not hold."""
        if window != self.window:
            self.window, self.f = window, None

    def error_ratio(self, error: Tensor, y1: Tensor) -> float:
        """The largest error of any entry, as a share of what the tolerances allow it.

        A solve that starts from one node moves few entries, so an average over all of them would hide its error.
        """
        if is_transformed():
            return unwrapped(plain_ratio(error, self.y, y1, self.control.rtol, self.atol)).max().item()
        return largest_ratio(error, self.y, y1, self.control.rtol, self.atol)

    def fork(self) -> Self:
        return copy.copy(self)

    def accept(self, step: Step) -> Step:
        self.t, self.y, self.f = step.end, step.y1, step.f1
        return step

    def take(self, end: float, method: Method) -> Step:
        """Step to `end`, whatever the error."""
        return self.accept(method(self, end, False))

    def step(self, limit: float) -> Step:
        """Take one accepted step towards the time `limit`."""
        raise NotImplementedError

    def successor(self) -> Stepper:
        """The stepper to go on with."""
        return self

    def count_step(self, steps: float = 1) -> None:
        self.steps += steps
        if self.steps > self.control.solver.max_steps:
            raise step_limit_error(self.control, self.t)

    def diverged(self) -> SolverError:
        return SolverError(
            f"The solve diverged at t = {self.control.clock.time(abs(self.t)):.4g}: the state blows up, or the field "
            "is not finite there. Check the equation and its settings, or ask for earlier times."
        )


def step_limit_error(control: StepControl, t: float) -> SolverError:
    stiff = "Solver(method='bdf')" if control.solver.method in ("auto", "rkc") else "the default Solver(method='auto')"
    return SolverError(
        f"The solve reached its step limit, max_steps={control.solver.max_steps:,}, at t = "
        f"{control.clock.time(abs(t)):.4g} ({control}). The equation is stiff or is blowing up: try {stiff}, raise "
        "Solver(max_steps=...), shorten the times, or scale the weights down."
    )
