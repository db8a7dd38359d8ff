"""Solve a field on the whole state at once, as `solve` does on the direct route, and check the result.

Nothing is packed into columns or split into blocks here, so the field may mix columns, nodes and graphs in any way.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, has_noise, is_built_in
from dymag_ode.dynamics.contents import Contents
from dymag_ode.dynamics.inspection import FieldMemory, inspect
from dymag_ode.dynamics.side_effects import Saved, untouched
from dymag_ode.dynamics.system import System, Traits
from dymag_ode.errors import FieldError, SettingError
from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.graph.memory import require_memory
from dymag_ode.integrate.check import Attempt, as_the_check, errors_by_graph
from dymag_ode.integrate.direct import InitialCondition, Trajectory, first_state, integrate
from dymag_ode.integrate.footprint import checking_bytes, is_small, stepping_bytes
from dymag_ode.integrate.routes import RoutePlanner
from dymag_ode.integrate.schedule import checked
from dymag_ode.integrate.solver import ADAMS_METHODS, DEFAULT_SOLVER, FIXED_METHODS
from dymag_ode.integrate.step_control import StepControl

CHECKED_COLUMNS = 16
_FEWEST_REFERENCE_STEPS = 2000
_TRAITS: FieldMemory[Traits] = FieldMemory()


@dataclass
class WholeSolve:
    """One call of `solve` for one field. `planner` holds the field, the graph and the settings."""

    planner: RoutePlanner
    start: InitialCondition
    generator: torch.Generator | None = None

    def __post_init__(self) -> None:
        self.field, self.options = self.planner.field, self.planner.options
        self.end = self.options.time_values()[-1]
        self._saved: Saved | None = None  # the buffers and the random state before the first attempt
        self._turned_down = 0  # the evaluations of the latest attempt, in case another follows

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.field)

    @cached_property
    def traits(self) -> Traits:
        if is_built_in(self.field):
            return Traits()
        planner, start, dtype = self.planner, self.start, self.options.dtype
        wants = torch.is_grad_enabled() and not is_transformed() and self._holds_gradients
        begin = partial(first_state, start=start.first_of_batch())
        find = partial(inspect, self.field, planner.graph, planner.device, dtype, begin, self.end, wants, planner.clock)
        purpose = start.u0.shape[-1], start.u0.is_complex(), dtype, planner.device, wants
        return _TRAITS.recall(self.field, purpose, partial(self._inspected, find), contents=self.contents)

    def _inspected(self, find: Callable[[], Traits]) -> Traits:
        traits = find()
        del self.contents  # a lazy module has its parameters now
        return traits

    @cached_property
    def _holds_gradients(self) -> bool:
        held = self.start.needs_gradient or self.planner.graph.needs_gradient
        return held or any(tensor.requires_grad for tensor in self.contents.tensors)

    @cached_property
    def gradients(self) -> bool:
        """Whether anything but the times needs a gradient."""
        if not torch.is_grad_enabled() or self._holds_gradients:
            return torch.is_grad_enabled()
        with self._untouched():
            system = self._bind(self.options.dtype)
            return system.needs_gradient(first_state(system, self.start.first_of_batch()), self.end)

    def _untouched(self) -> AbstractContextManager[Saved]:
        traits = self.traits
        return untouched(self.field if traits.changes_buffers else None, self.planner.device if traits.draws else None)

    def _bind(self, dtype: torch.dtype) -> System:
        planner, traits = self.planner, self.traits
        graph = planner.graph.to(planner.device, traits.precision(dtype))
        return System.bind(
            self.field, graph, self.contents, dtype=dtype, clock=planner.clock, traits=traits, by_columns=False
        )

    def run(self) -> Trajectory:
        """The checked solve. Only it changes the field's buffers and the random state."""
        planner, traits, is_noisy = self.planner, self.traits, has_noise(self.field)
        if is_noisy or traits.is_random:
            self._require_settings_for_randomness(is_noisy)
        if is_noisy and (self.generator is None or (traits.is_random and self.generator is torch.default_generator)):
            # A generator of its own, since the global one is wound back to repeat dropout's mask.
            self.generator = torch.Generator(planner.device).manual_seed(int(torch.randint(2**62, ())))
        planner.assume(traits, self.gradients)
        control = planner.direct_control()
        if is_noisy or self.options.check is None:
            found = Attempt(self._solved(control), None)
        else:
            self._saved = Saved(
                self.field if traits.changes_buffers else None, planner.device if traits.draws else None
            )
            cross_check = replace(planner.cross_check, gives_up=True)
            found = checked(
                cross_check, control, self._solved, self._compared, planner.schedule(self.start, self.contents)
            )
        planner.recorder.route("direct", found.error)
        planner.recorder.forward(found.result.nfe)
        return found.result

    def _require_settings_for_randomness(self, is_noisy: bool) -> None:
        solver, name = self.options.solver, type(self.field).__name__
        what = (
            f"{name} has noise"
            if is_noisy
            else f"{name} is not deterministic: it draws random numbers, as dropout does"
        )
        if solver.method not in FIXED_METHODS or solver.adjoint:
            raise FieldError(
                f"{what}. That needs a fixed step and backpropagation, as in Solver('euler', step_size=0.05)"
                f"{'' if is_noisy else ', or else field.eval()'}."
            )
        if is_noisy and (solver.method in ADAMS_METHODS or solver.backend != "dymag"):
            raise SettingError(f"{what}, which neither an Adams method nor torchdiffeq can step. Use 'euler'.")
        if is_noisy and (self.planner.clock.direction < 0 or self.planner.times().requires_grad):
            raise SettingError(f"{what}, so its times must increase, and can have no gradient.")

    def _solved(self, control: StepControl) -> Trajectory:
        planner, dtype = self.planner, control.precision(self.options.dtype)
        self._reserve(partial(stepping_bytes, self.options, dtype=dtype, gradients=planner.gradients))
        if self._saved is not None:
            self._saved.restore()
        planner.recorder.check(self._turned_down)
        system = self._bind(dtype)
        found = integrate(
            system, self.start, planner.times(), control, planner.recorder, self.gradients, self.generator
        )
        if self.traits.changes_buffers and system.field is not self.field:
            for own, placed in zip(self.field.buffers(), system.field.buffers(), strict=True):
                if not own.to(placed).equal(placed):
                    own.data.copy_(placed)
        self._turned_down = found.nfe
        return found

    @torch.no_grad()
    def _compared(self, control: StepControl, found: Trajectory) -> Attempt[Trajectory]:
        planner, start, got = self.planner, self.start, found.u.detach()
        if (
            is_built_in(self.field)
            and not self.field.mixes_columns
            and start.state is None
            and got.shape[-1] > CHECKED_COLUMNS
        ):
            columns = spread_columns(got.shape[-1])  # which are known to be independent
            start, got = start.columns(columns), got[..., columns]
        share = start.u0.numel() / self.start.u0.numel()
        self._reserve(lambda values: checking_bytes(self.options, int(share * values)))
        if planner.cross_check.closed and start.state is None and not is_transformed():
            exact = planner.closed_snapshots(planner.graph, start.side_by_side())
        else:
            exact = side_by_side(self._reference(control, start, found.nfe))
        size = start.side_by_side().size if got.shape[1:] == start.u0.shape else torch.as_tensor(start.size).max()
        errors = errors_by_graph(planner.graph, size, side_by_side(got), exact)
        return Attempt(found, float(errors.max()), dict(zip(planner.graph.input_numbers.tolist(), errors, strict=True)))

    def _reference(self, control: StepControl, start: InitialCondition, nfe: int) -> Tensor:
        """A tighter solve than one of `nfe` evaluations, from the buffers and the random state that it started with."""
        planner, limit = self.planner, self.planner.cross_check.limit
        # For the sake of its gradients, training's first tolerance is already ten times tighter than its values need.
        factor = 10 if planner.gradients and len(control.attempts()) > 1 else 100
        tighter = control.reference(1e-7 if limit == math.inf else min(limit / 100, 1e-5), factor)
        if not control.is_fixed and control.solver.max_steps <= DEFAULT_SOLVER.max_steps:
            # Thirty times the solve's steps are ample, even across kinks. A field that needs more jumps, so fail soon.
            steps = min(max(5 * nfe, _FEWEST_REFERENCE_STEPS), tighter.solver.max_steps)
            tighter = replace(tighter, solver=tighter.solver.model_copy(update={"max_steps": steps}))
        with self._untouched(), as_the_check(tighter):
            assert self._saved is not None
            self._saved.restore()
            found = integrate(self._bind(torch.float64), start, planner.times(), tighter, planner.recorder, False)
        planner.recorder.check(found.nfe)
        return found.u

    @cached_property
    def _state_values(self) -> int:
        """The real numbers in the state."""
        if is_small(self.options, self.start.u0.numel()):
            return self.start.u0.numel()
        if type(self.field).initial_state is ODEFunc.initial_state:
            return self.start.u0.numel() * (1 + self.start.u0.is_complex())
        with torch.no_grad(), self._untouched():
            return first_state(self._bind(self.options.dtype), self.start).numel()

    def _reserve(self, size: Callable[[int], int]) -> None:
        reserve(size(self._state_values), self.start.u0, self.options.num_times, self.planner.device)


def reserve(size: int, u0: Tensor, count: int, device: torch.device) -> None:
    """Raise a `LimitError` unless there are `size` bytes for `count` snapshots of `u0`."""
    what = f"{count:,} snapshots of {u0.shape[-2]:,} nodes by {u0.shape[:-2].numel() * u0.shape[-1]:,} columns"
    require_memory(size, what, "Ask for fewer times or columns at once.", device)


def spread_columns(count: int) -> Tensor:
    """The columns that are checked, of `count` independent ones."""
    return torch.linspace(0, count - 1, min(count, CHECKED_COLUMNS)).round().long()


def side_by_side(u: Tensor) -> Tensor:
    """Snapshots `[T, nodes, columns]`, in which the starts of any batch are more columns."""
    return u.transpose(1, 2).flatten(2) if u.ndim == 4 else u
