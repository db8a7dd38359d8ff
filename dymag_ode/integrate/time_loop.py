"""Run a stepper until the last snapshot time, and collect the states at the snapshot times."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from dymag_ode.dynamics.system import Derivative
from dymag_ode.errors import SolverError
from dymag_ode.integrate import torchdiffeq_internals
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers import SLACK, AdaptiveStepper, Stepper

# LSODA, the default of torchdiffeq's SciPy wrapper, keeps a dense Jacobian.
_LSODA_ENTRIES = 1000


class CountedDerivative:
    """A derivative that counts how often it is evaluated."""

    def __init__(self, func: Derivative) -> None:
        self.func, self.calls = func, 0

    def __call__(self, t: float, y: Tensor) -> Tensor:
        self.calls += 1
        return self.func(t, y)


class GradientStepLimiter:
    """Keeps the steps of a solve short enough for its gradients, while it is backpropagated.

    Step control sees only the state. One that is at rest, or smooth, or symmetric allows steps on which its
    derivatives are inaccurate or unstable. So a randomly perturbed copy, which moves in every direction, is solved
    alongside, and no step may be longer than the copy's.
    """

    def __init__(self, func: Derivative, y0: Tensor, control: StepControl, size: Tensor | float, end: float) -> None:
        self.random = torch.Generator(y0.device).manual_seed(0)
        self.end, self.longest = end, math.inf
        self.perturbed: AdaptiveStepper | None = AdaptiveStepper(func, 0.0, self._moved(y0, 1e-2 * size), control, size)

    def _moved(self, y: Tensor, amount: Tensor | float) -> Tensor:
        return y.detach() + amount * torch.rand(y.shape, generator=self.random, dtype=y.dtype, device=y.device)

    @torch.no_grad()
    def longest_step(self, t: float) -> float:
        while self.perturbed is not None and self.perturbed.t <= t:
            perturbed = self.perturbed
            try:
                step = perturbed.step(self.end)
            except SolverError:  # the disturbance left the field's domain; the last bound stays
                self.perturbed = None
                break
            self.longest = max(step.end - step.start, self.longest if step.end == self.end else 0)
            # Disturbances decay, and the copy must not forget the directions in which they decay fastest.
            perturbed.y = self._moved(perturbed.y, 0.1 * (perturbed.atol + perturbed.control.rtol * perturbed.y.abs()))
        return self.longest


def step_to_times(
    stepper: Stepper,
    times: tuple[float, ...],
    limiter: GradientStepLimiter | None = None,
    after_step: Callable[[Stepper], None] | None = None,
) -> Tensor:
    """The states at `times`, `[T, ...]`."""
    solver = stepper.control.solver
    if stepper.control.is_fixed and solver.step_size and times[-1] / solver.step_size - SLACK > solver.max_steps:
        raise SolverError(
            f"Reaching t = {times[-1]:g} with step_size={solver.step_size:g} is past the step limit, "
            f"max_steps={solver.max_steps:,}. Raise either of them."
        )
    states = []
    for t in times:
        while stepper.t < t:
            step = stepper.step(times[-1], math.inf if limiter is None else limiter.longest_step(stepper.t))
            if after_step is not None:
                after_step(stepper)
        states.append(step.at(t))
    return torch.stack(states)


def scipy_states(
    func: CountedDerivative, y0: Tensor, times: tuple[float, ...], control: StepControl, size: Tensor | float
) -> Tensor:
    """The states at `times`, from SciPy. It does not show its steps, so six evaluations count as one."""

    def limited(t: Tensor, y: Tensor) -> Tensor:
        if func.calls > 6 * control.solver.max_steps:
            raise SolverError(f"scipy_solver reached its step limit, max_steps={control.solver.max_steps:,}. Raise it.")
        return func(float(t), y)

    small = y0.numel() <= _LSODA_ENTRIES
    share = 0.1 if small else y0.numel() ** -0.5  # RK45 averages its error over the entries
    atol = (share * control.atol * size * torch.ones_like(y0)).flatten().cpu().numpy()
    method, rtol, longest = "LSODA" if small else "RK45", max(share * control.rtol, 1e-13), control.solver.step_size
    states = torchdiffeq_internals.solve_with_scipy(limited, y0, times, method, rtol, atol, longest or math.inf)
    if len(states) < len(times):
        raise SolverError(f"scipy_solver diverged before t = {times[len(states)]:g}. Check the equation's settings.")
    return states.contiguous()
