"""Take the steps of a solve, one at a time, with torchdiffeq's tableaux and step control.

The package never calls `odeint`, which cannot pause or replay a solve, as the adjoint must, and which counts steps only
between two snapshots.
"""

import copy
import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.system import Derivative
from dymag_ode.errors import SolverError
from dymag_ode.integrate import torchdiffeq_internals
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.kernels.stages import largest_ratio, weighted_sum

# Times that differ by less than this share of a step are the same time.
SLACK = 1e-9


class Step(NamedTuple):
    """An accepted step. `inside(x)` is the state at the share x of the way through it."""

    start: float
    end: float
    y1: Tensor
    inside: Callable[[float], Tensor]

    def at(self, t: float) -> Tensor:
        x = (t - self.start) / (self.end - self.start)
        return self.y1 if x > 1 - SLACK else self.inside(x)


class Tableau(NamedTuple):
    order: int
    alpha: list[float]
    beta: list[np.ndarray]
    solution: np.ndarray
    error: np.ndarray
    dense: np.ndarray  # [4, stages]: the stages' shares in the three terms of `_hermite`, and in a quartic bump


@cache
def _tableau(method: str) -> Tableau:
    order, alpha, rows, solution, error, middle = torchdiffeq_internals.butcher_tableau(method)
    cubic = np.stack([solution, *np.eye(len(solution))[[0, -1]]])
    # The bump takes the cubic through the method's midpoint. Below fifth order, that is rougher than the cubic's own.
    bump = (middle - _hermite(0.5) @ cubic) * (order == 5)
    return Tableau(order, alpha, rows, solution, error, np.vstack([cubic, bump]))


def _hermite(x: float) -> tuple[float, float, float]:
    """The weights of y1 − y0, dt·f0 and dt·f1 in the cubic between the two ends of a step."""
    return x * x * (3 - 2 * x), x * (1 - x) ** 2, x * x * (x - 1)


class Stepper:
    """The state `y` at the time `t`. Tensors are never changed in place, so a shallow copy is a checkpoint."""

    def __init__(self, func: Derivative, t: float, y: Tensor, control: StepControl) -> None:
        self.func, self.t, self.y, self.control = func, t, y, control
        self.f: Tensor | None = None
        self.steps = 0

    def slope(self) -> Tensor:
        if self.f is None:
            self.f = self.func(self.t, self.y)
        return self.f

    def fork(self) -> Self:
        return copy.copy(self)

    def take(self, end: float) -> Step:
        """Step to `end`, whatever the error."""
        raise NotImplementedError

    def step(self, limit: float, longest: float = math.inf) -> Step:
        """Take one accepted step towards the time `limit`."""
        raise NotImplementedError

    def count_step(self) -> None:
        self.steps += 1
        if self.steps > self.control.solver.max_steps:
            raise SolverError(
                f"The solve reached its step limit, max_steps={self.control.solver.max_steps:,}, at "
                f"t = {abs(self.t):.4g} ({self.control}). The equation is stiff or is blowing up: raise "
                "Solver(max_steps=...), shorten the times, or scale the weights down."
            )


class AdaptiveStepper(Stepper):
    """An embedded Runge–Kutta pair that bounds the largest error of any entry. `size` scales atol, entry by entry.

    A solve that starts from one node moves few entries, so an average over all of them would hide its error.
    """

    def __init__(self, func: Derivative, t: float, y: Tensor, control: StepControl, size: Tensor | float = 1.0) -> None:
        super().__init__(func, t, y, control)
        self.tableau, self.atol = _tableau(control.solver.method), control.atol * size
        self.dt: float | None = None

    def error_ratio(self, error: Tensor, y1: Tensor) -> Tensor:
        return largest_ratio(error, self.y, y1, self.control.rtol, self.atol)

    def first_step(self) -> float:
        order, rtol = self.tableau.order, self.control.rtol
        dt = torchdiffeq_internals.first_step_size(self.func, self.t, self.y, self.slope(), order, rtol, self.atol)
        return dt if 0 < dt < math.inf else 1e-6

    def _stages(self, dt: float) -> tuple[list[Tensor], Tensor]:
        tableau, stages = self.tableau, [self.slope()]
        for alpha, beta in zip(tableau.alpha, tableau.beta, strict=True):
            y = weighted_sum([*(dt * beta).tolist(), 1.0], [*stages, self.y])
            stages.append(self.func(self.t + alpha * dt, y))
        if tableau.solution[-1]:  # otherwise the last stage was taken at the solution itself
            y = weighted_sum([*(dt * tableau.solution).tolist(), 1.0], [*stages, self.y])
        return stages, y

    def _inside(self, dt: float, stages: list[Tensor], x: float) -> Tensor:
        if self.tableau.order > 5:  # no interpolant on offer is as good as the method, so take a shorter step
            return self._stages(x * dt)[1]
        weights = dt * np.array([*_hermite(x), (4 * x * (1 - x)) ** 2]) @ self.tableau.dense
        return weighted_sum([*weights.tolist(), 1.0], [*stages, self.y])

    def _accept(self, end: float, stages: list[Tensor], y1: Tensor) -> Step:
        step = Step(self.t, end, y1, partial(self.fork()._inside, end - self.t, stages))
        self.t, self.y, self.f = end, y1, stages[-1]
        return step

    def take(self, end: float) -> Step:
        return self._accept(end, *self._stages(end - self.t))

    def step(self, limit: float, longest: float = math.inf) -> Step:
        wanted = self.dt or self.first_step()
        while True:
            self.count_step()
            dt = min(wanted, longest, self.control.solver.step_size or math.inf)
            end = limit if limit - self.t < dt * (1 + SLACK) else self.t + dt
            if not end > self.t:
                raise SolverError(
                    f"The solve diverged at t = {abs(self.t):.4g}: the state blows up, or the field is not finite "
                    "there. Check the equation and its settings, or ask for earlier times."
                )
            stages, y1 = self._stages(end - self.t)
            with torch.no_grad():
                error = weighted_sum(((end - self.t) * self.tableau.error).tolist(), stages)
                ratio = self.error_ratio(error, y1).cpu().nan_to_num(math.inf)
            proposed = torchdiffeq_internals.next_step_size(end - self.t, ratio, self.tableau.order)
            if ratio <= 1:
                self.dt = max(proposed, dt)  # a step that was cut short says nothing against the longer one
                return self._accept(end, stages, y1)
            wanted = min(proposed, math.nextafter(end, -math.inf) - self.t)


class FixedStepper(Stepper):
    """Steps of `step_size`, with cubic snapshots between them."""

    def __init__(self, func: Derivative, t: float, y: Tensor, control: StepControl) -> None:
        super().__init__(func, t, y, control)
        self.method = torchdiffeq_internals.FixedMethod(control.solver.method, func, y, control.rtol, control.atol)

    def fork(self) -> Self:
        forked = copy.copy(self)
        forked.method = self.method.fork()
        return forked

    def take(self, end: float) -> Step:
        start, y0, f0, dt = self.t, self.y, self.slope(), end - self.t
        y1 = y0 + self.method.increment(self.func, start, end, y0, f0)
        self.t, self.y, self.f = end, y1, None
        f1 = self.slope()

        def inside(x: float) -> Tensor:
            across, first, last = _hermite(x)
            return weighted_sum([dt * first, dt * last, across, 1 - across], [f0, f1, y1, y0])

        return Step(start, end, y1, inside)

    def step(self, limit: float, longest: float = math.inf) -> Step:
        self.count_step()
        dt = self.control.solver.step_size or math.inf
        # A multistep method's steps must be equal, so it may overshoot.
        overshoots = self.method.is_multistep and limit - self.t < dt * (1 - SLACK)
        lands = limit - self.t < dt * (1 + SLACK) and not overshoots
        return self.take(limit if lands else self.t + dt)


def make_stepper(func: Derivative, t: float, y: Tensor, control: StepControl, size: Tensor | float = 1.0) -> Stepper:
    return FixedStepper(func, t, y, control) if control.is_fixed else AdaptiveStepper(func, t, y, control, size)
