"""Integrate a system from its initial condition, with gradients by backpropagation or by the adjoint."""

from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dymag_ode.dynamics.base import has_noise, observes_state
from dymag_ode.dynamics.layout import State, parts_of
from dymag_ode.dynamics.side_effects import untouched
from dymag_ode.dynamics.system import System
from dymag_ode.dynamics.tensors import map_tensors
from dymag_ode.errors import SettingError, SolverError
from dymag_ode.graph.attributes import place
from dymag_ode.graph.derivatives import as_array, is_transformed, unwrapped, with_first_derivatives
from dymag_ode.integrate.adjoint import adjoint_states
from dymag_ode.integrate.solver import SCIPY_METHODS
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers.base import Equation
from dymag_ode.integrate.steppers.choice import make_stepper
from dymag_ode.integrate.steppers.stiff import NeedsDoublePrecision
from dymag_ode.integrate.stock import stock_states
from dymag_ode.integrate.time_loop import step_to_times


class InitialCondition(NamedTuple):
    """The values `u0` and the velocity `v0` at the start, each `[nodes, columns]` or `[batch, nodes, columns]`.

    `size` is the largest starting value of the source behind each entry. It is positive, broadcasts against `u0`, and
    scales the tolerances. A solve that goes on from a `state` has that state's snapshot as `u0`.
    """

    u0: Tensor
    v0: Tensor | None = None
    size: Tensor | float = 1.0
    state: State | None = None

    def columns(self, which: Tensor | slice) -> InitialCondition:
        return map_tensors(self, lambda each: each[..., which])

    def first_of_batch(self) -> InitialCondition:
        return map_tensors(self, itemgetter(0)) if self.u0.ndim == 3 else self

    def side_by_side(self) -> InitialCondition:
        """The starts of any batch as more columns."""
        start = self._replace(state=None)
        return map_tensors(start, lambda each: each.transpose(0, 1).flatten(1)) if self.u0.ndim == 3 else start

    @property
    def needs_gradient(self) -> bool:
        return any(each is not None and each.requires_grad for each in (self.u0, self.v0, *parts_of(self.state)))


class Trajectory(NamedTuple):
    u: Tensor  # [T, nodes, columns], with any batch after T
    state: Any  # each part of the state, as [T, ...]
    nfe: int


def first_state(system: System, start: InitialCondition) -> Tensor:
    """The system's `y` at the start."""
    if start.state is not None:
        return system.resumed(start.state, start.u0.ndim == 3)
    u0 = place(start.u0, system.graph.device, system.graph.dtype)
    return system.initial_state(
        u0, torch.zeros_like(u0) if start.v0 is None else place(start.v0, u0.device, system.graph.dtype)
    )


def integrate(
    system: System,
    start: InitialCondition,
    times: Tensor,
    control: StepControl,
    recorder: StatsRecorder,
    gradients: bool | None = None,
    generator: torch.Generator | None = None,
) -> Trajectory:
    """Solve to each of the elapsed `times` `[T]`. `recorder` counts the adjoint's backward pass.

    `gradients` says whether anything but the times needs one, if that is known. `generator` draws the field's noise.
    """
    y0, values = first_state(system, start), tuple(as_array(times).tolist())
    if gradients is None:
        gradients = torch.is_grad_enabled() and system.needs_gradient(y0, values[-1])
    if gradients and control.solver.method in SCIPY_METHODS:
        raise SettingError(
            f"{control.solver.method} gives no gradients. Use another method, such as 'auto' or 'rkc', or call under "
            "torch.no_grad()."
        )
    settings = values, control, _tolerance_scale(system, start, y0), recorder, gradients, generator
    try:
        states, nfe = _states(system, y0, *settings)
    except NeedsDoublePrecision:
        system = system.in_double_precision()
        states, nfe = _states(
            system, y0.double(), values, control, _tolerance_scale(system, start, y0.double()), *settings[3:]
        )
    # What is not finite stays so.
    if not unwrapped(torch.stack(states.detach()[-1].aminmax()).isfinite()).all():
        remedy = (
            "Take a smaller step_size, or an adaptive method" if control.is_fixed else "Check the equation's settings"
        )
        raise SolverError(f"The solve diverged: its state is not finite ({control}). {remedy}.")
    if times.requires_grad and torch.is_grad_enabled():
        with torch.no_grad(), untouched(system.field):
            slopes = torch.stack([system.derivative(t, y) for t, y in zip(values, states, strict=True)])
        shift = slopes * (times - times.detach()).to(states).view(-1, *[1] * y0.ndim)
        states = with_first_derivatives("a solve whose times need gradients", states + shift)
    state = system.unpack(states)
    if observes_state(system.field) and system.is_snapshot(system.layout.shapes[0]):
        return Trajectory(parts_of(state)[0], state, nfe)
    return Trajectory(torch.stack([system.observe(y) for y in states]), state, nfe)


def _states(
    system: System,
    y0: Tensor,
    times: tuple[float, ...],
    control: StepControl,
    size: Tensor | float,
    recorder: StatsRecorder,
    gradients: bool,
    generator: torch.Generator | None,
) -> tuple[Tensor, int]:
    adjoint = gradients and control.solver.adjoint
    if control.solver.backend == "torchdiffeq" and control.solver.method not in SCIPY_METHODS:
        with torch.set_grad_enabled(gradients):
            return stock_states(system, y0, times, control, size, recorder, adjoint)
    if adjoint:
        return adjoint_states(system, y0, times, control, size, recorder)
    equation, noise = Equation.of(system), generator if has_noise(system.field) else None
    with torch.set_grad_enabled(gradients or (is_transformed() and torch.is_grad_enabled())):
        stepper = make_stepper(equation, (0.0, times[-1]), y0, control, size, gradients, noise)
        return step_to_times(stepper, times), equation.calls


def _tolerance_scale(system: System, start: InitialCondition, y0: Tensor) -> Tensor | float:
    """atol follows a linear field's source. A non-linear field has a scale of its own, so there it only shrinks."""
    if not isinstance(size := start.size, Tensor):
        return size
    least, most = 1e3 * torch.finfo(y0.dtype).tiny ** 0.7, float("inf") if system.field.linear else 1.0
    low, high = (min(max(each, least), most) for each in as_array(torch.stack(unwrapped(size).aminmax())).tolist())
    shape = system.layout.shapes[0]
    if low == high or system.layout.kind is not None or shape[-2:] != start.u0.shape[-2:]:
        return high
    size = size.to(y0).clamp(least, most)
    size = size.view(*size.shape[:-2], *[1] * (len(shape) - 2), *size.shape[-2:])
    return size if system.layout.is_plain else size[..., None]
