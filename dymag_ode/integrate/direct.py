"""Integrate a system from its initial condition, with gradients by backpropagation or by the adjoint."""

from typing import NamedTuple

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.system import System
from dymag_ode.errors import SettingError, SolverError
from dymag_ode.graph.attributes import place
from dymag_ode.graph.derivatives import with_first_derivatives
from dymag_ode.integrate.adjoint import adjoint_states
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers import make_stepper
from dymag_ode.integrate.time_loop import CountedDerivative, GradientStepLimiter, scipy_states, step_to_times


class InitialCondition(NamedTuple):
    """The values `u0` and the velocity `v0` at t = 0, each `[nodes, columns]`.

    `size` is the largest starting value of the source behind each entry. It is positive, broadcasts against `u0`, and
    scales the tolerances.
    """

    u0: Tensor
    v0: Tensor | None = None
    size: Tensor | float = 1.0

    def columns(self, which: Tensor | slice) -> "InitialCondition":
        size = self.size[:, which] if isinstance(self.size, Tensor) else self.size
        return InitialCondition(self.u0[:, which], None if self.v0 is None else self.v0[:, which], size)


class Trajectory(NamedTuple):
    u: Tensor  # [T, nodes, columns]
    state: Tensor  # [T, ..., nodes, columns]
    nfe: int


def placed_start(system: System, start: InitialCondition) -> tuple[Tensor, Tensor]:
    u0 = place(start.u0, system.graph.device, system.graph.dtype)
    return u0, torch.zeros_like(u0) if start.v0 is None else place(start.v0, u0.device, system.graph.dtype)


def integrate(
    system: System, start: InitialCondition, times: Tensor, control: StepControl, recorder: StatsRecorder
) -> Trajectory:
    """Solve from t = 0 to each of `times` `[T]`. `recorder` counts the adjoint's backward pass."""
    u0, v0 = placed_start(system, start)
    y0 = system.initial_state(u0, v0)
    size = _tolerance_scale(system, start.size, y0)
    values, func, nfe = tuple(times.tolist()), CountedDerivative(system.derivative), 0
    hidden = system.hidden_tensors(u0, v0) if torch.is_grad_enabled() else []
    gradients = torch.is_grad_enabled() and (y0.requires_grad or bool(hidden) or system.holds_gradients())
    if gradients and "scipy_solver" in (control.solver.method, control.solver.adjoint_method):
        raise SettingError("scipy_solver gives no gradients. Use another method, or call under torch.no_grad().")
    if gradients and control.solver.adjoint:
        states, nfe = adjoint_states(system, hidden, y0, values, control, size, recorder)
    elif control.solver.method == "scipy_solver":
        states = scipy_states(func, y0, values, control, size)
    else:
        limiter = (
            GradientStepLimiter(system.derivative, y0, control, size, values[-1])
            if gradients and not control.is_fixed
            else None
        )
        with torch.set_grad_enabled(gradients):
            states = step_to_times(make_stepper(func, 0.0, y0, control, size), values, limiter)
    if not torch.stack(states.detach().aminmax()).isfinite().all():
        remedy = (
            "Take a smaller step_size, or an adaptive method" if control.is_fixed else "Check the equation's settings"
        )
        raise SolverError(f"The solve diverged: its state is not finite ({control}). {remedy}.")
    if times.requires_grad and torch.is_grad_enabled():
        with torch.no_grad():
            slopes = torch.stack([system.derivative(t, y) for t, y in zip(values, states, strict=True)])
        shift = slopes * (times - times.detach()).to(states).view(-1, *[1] * y0.ndim)
        states = with_first_derivatives("a solve whose times need gradients", states + shift)
    if type(system.field).observe is ODEFunc.observe and system.unpack(y0).ndim == 2:
        u = system.unpack(states)
    else:
        u = torch.stack([system.observe(y) for y in states])
    return Trajectory(u, system.unpack(states), nfe + func.calls)


def _tolerance_scale(system: System, size: Tensor | float, y0: Tensor) -> Tensor | float:
    """atol follows a linear field's source. A non-linear field has a scale of its own, so there it only shrinks."""
    if not isinstance(size, Tensor):
        return size
    size = size.clamp(min=1e3 * torch.finfo(y0.dtype).tiny ** 0.7, max=None if system.field.linear else 1).to(y0)
    return size[..., None] if system.is_complex else size
