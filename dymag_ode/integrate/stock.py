"""Hand the stepping to torchdiffeq's own `odeint` and `odeint_adjoint`, through its public interface alone."""

from bisect import bisect_right
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torchdiffeq
from torch import Tensor

from dymag_ode.dynamics.side_effects import untouched
from dymag_ode.dynamics.system import System
from dymag_ode.dynamics.tensors import map_tensors
from dymag_ode.errors import CheckError, SolverError
from dymag_ode.graph.derivatives import with_first_derivatives
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl
from dymag_ode.integrate.steppers.base import Window, step_limit_error
from dymag_ode.integrate.time_loop import stretches

_EVALUATIONS_A_STEP = 6  # odeint does not show its steps
_LARGEST_RETURN_ERROR = 0.05


class _Function:
    """The field as odeint calls it. Evaluations after the forward pass belong to the adjoint."""

    def __init__(self, system: System, control: StepControl, recorder: StatsRecorder) -> None:
        self.system, self.control, self.recorder = system, control, recorder
        self.calls, self.is_backward = 0, False

    def __call__(self, window: Window, t: Tensor, y: Tensor) -> Tensor:
        self.calls += 1
        if self.calls > _EVALUATIONS_A_STEP * self.control.solver.max_steps * (1 + self.is_backward):
            raise step_limit_error(self.control, t.item())
        if self.is_backward:
            self.recorder.backward(1)
        with untouched(self.system.field if self.is_backward and self.system.traits.changes_buffers else None):
            return self.system.derivative(min(max(t.item(), window[0]), window[1]), y)


def _with_own_views(system: System) -> tuple[System, list[Tensor]]:
    """A copy with a view of each tensor that needs a gradient, so that none counts twice if it follows from another."""
    views: list[Tensor] = []

    def viewed(tensor: Tensor) -> Tensor:
        if tensor.requires_grad:
            views.append(tensor := tensor.view_as(tensor))
        return tensor

    return map_tensors(system, viewed), views


def _settings(control: StepControl, size: Tensor | float) -> dict[str, Any]:
    solver, options = control.solver, dict[str, Any]()
    if solver.step_size is not None:
        options = (
            {"step_size": solver.step_size, "interp": "cubic"} if control.is_fixed else {"max_step": solver.step_size}
        )
    atol = control.atol * (size.min().item() if isinstance(size, Tensor) else size)
    return {
        "method": "dopri5" if solver.method == "auto" else solver.method,
        "rtol": control.rtol,
        "atol": atol,
        "options": options,
    }


def stock_states(
    system: System,
    y0: Tensor,
    times: tuple[float, ...],
    control: StepControl,
    size: Tensor | float,
    recorder: StatsRecorder,
    adjoint: bool,
) -> tuple[Tensor, int]:
    """The states at `times`, and the number of evaluations."""
    settings, solve = _settings(control, size), torchdiffeq.odeint
    if adjoint:
        hidden = system.hidden_tensors(y0, times[-1])
        system, views = _with_own_views(system)
        backward = {f"adjoint_{name}": value for name, value in _settings(control.backward(), size).items()}
        solve = partial(torchdiffeq.odeint_adjoint, adjoint_params=(*views, *hidden), **backward)
    function, start, y = _Function(system, control, recorder), 0.0, y0
    parts = [y0[None]] * (times[0] == 0)
    for end, window in stretches(system, times[-1]) if times[-1] else ():
        inside = times[bisect_right(times, start) : bisect_right(times, end)]
        grid = torch.tensor(sorted({start, *inside, end}), dtype=torch.float64, device=y0.device)
        try:
            states = solve(partial(function, window), y, grid, **settings)
        except AssertionError as error:
            raise SolverError(
                f"torchdiffeq's solve diverged ({error}). Check the equation and its settings."
            ) from error
        if adjoint and control.is_checked:
            _require_reversible(partial(_Function(system, control, recorder), window), states, grid, settings, system)
        parts.append(states[1 : 1 + len(inside)])
        start, y = end, states[-1]
    function.is_backward, states = True, torch.cat(parts)
    return with_first_derivatives("the adjoint", states) if adjoint else states, function.calls


@torch.no_grad()
def _require_reversible(function: Any, states: Tensor, grid: Tensor, settings: dict[str, Any], system: System) -> None:
    """odeint_adjoint recovers the states by integrating backwards, so that must lead back to them."""
    for earlier, later in pairwise(range(len(grid))):
        try:
            with untouched(system.field):
                returned = torchdiffeq.odeint(function, states[later], grid[[later, earlier]], **settings)[1]
            is_close = bool((returned - states[earlier]).abs().max() <= _LARGEST_RETURN_ERROR * states.abs().max())
        except AssertionError, SolverError:
            is_close = False
        if not is_close:
            raise CheckError(
                f"The cross-check failed: odeint_adjoint would integrate {system.name} backwards from t = "
                f"{system.clock.time(grid[later].item()):g} and lose the state, so its gradient would be wrong. Leave "
                "out backend='torchdiffeq' or adjoint=True, or pass check=None to see that gradient."
            )
