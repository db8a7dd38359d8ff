"""Choose how a field is solved (its route), and check that choice against a reference before it is used."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.clock import FROM_ZERO, Clock
from dymag_ode.dynamics.contents import Contents
from dymag_ode.dynamics.inspection import FieldMemory
from dymag_ode.dynamics.probes import probe, probe_batch
from dymag_ode.dynamics.side_effects import untouched
from dymag_ode.dynamics.system import System, Traits
from dymag_ode.errors import SettingError
from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import CPU
from dymag_ode.graph.laplacian import spectral_bound
from dymag_ode.integrate.check import Attempt, CrossCheck, FeatureErrorFn, as_the_check, errors_by_graph
from dymag_ode.integrate.direct import InitialCondition, Trajectory, first_state, integrate
from dymag_ode.integrate.linear_routes import checked_polynomial
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.schedule import Schedule, schedule_of
from dymag_ode.integrate.spectral import SpectralResponse, has_closed_form
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl

# A field that reads the time takes a step for each snapshot, within these bounds.
TIMED_STEPS = 100, 1000
# Across a kink, a gradient's error is in proportion to the step, and step control does not see it.
KINKED_STEPS = 100
_VERSIONS: FieldMemory[object] = FieldMemory()  # a token that changes with a field's settings

SampleFn = Callable[[], list[tuple[Graph, InitialCondition]]]


@dataclass(eq=False)
class DirectPlan:
    """How to integrate a field on the graph itself (the direct route): the times, tolerances and precision."""

    field: ODEFunc
    times: Tensor
    control: StepControl
    device: torch.device
    dtype: torch.dtype
    recorder: StatsRecorder
    traits: Traits
    checked: Trajectory | None = None  # the check's own solve, if it was a single one

    def bind(self, graph: Graph) -> System:
        return System.bind(self.field, graph.to(self.device, self.dtype), clock=self.control.clock, traits=self.traits)

    def solve(self, system: System, start: InitialCondition) -> Trajectory:
        return integrate(system, start, self.times, self.control, self.recorder)


@dataclass
class RoutePlanner:
    """Finds a checked way to solve one field on one input. `sample` gives the few sources that the check solves."""

    field: ODEFunc
    graph: Graph
    options: SolveOptions
    device: torch.device
    sample: SampleFn
    velocity: bool
    gradients: bool  # at first, whether the start needs them; `plan` adds the field, the graph and the times
    complex_start: bool = False
    feature_error_fn: FeatureErrorFn | None = None
    clock: Clock = FROM_ZERO  # the times of `options` have elapsed since its start
    may_train: bool = False  # training may skip checks
    traits: Traits = Traits()  # noqa: RUF009
    _reference: tuple[DirectPlan, list[Tensor]] | None = None

    def __post_init__(self) -> None:
        self.recorder = StatsRecorder()

    def plan(self) -> Polynomial | DirectPlan:
        """The polynomial, or the direct plan, that evolves the sources. Its route and error go to the open records."""
        self.require_possible_route()
        polynomial = self.polynomial() if self.is_polynomial and self.options.route != "direct" else None
        return self._direct() if polynomial is None else polynomial

    def require_possible_route(self) -> None:
        field, route = self.field, self.options.route
        if route == "chebyshev" and not has_closed_form(field):
            raise SettingError(
                f"route='chebyshev' needs a linear field with a closed_form, which {type(field).__name__} is not. "
                "Use route='auto'."
            )
        diagonal = field.linear and not field.mixes_columns and not self.complex_start
        if route in ("spectral", "chebyshev") and not diagonal:
            raise SettingError(
                f"route={route!r} needs a linear field that does not mix columns, and a real start; "
                f"{type(field).__name__} here is not that. Use route='auto'."
            )
        if route in ("spectral", "chebyshev") and not self.graph.has_known_spectrum:
            raise SettingError(
                f"route={route!r} needs eigenvalues that are real and not negative, which the {self.graph.kind} "
                "Laplacian of a directed graph, or of one with negative weights, lacks. Use route='auto'."
            )

    @property
    def is_polynomial(self) -> bool:
        """Whether a Chebyshev series in the Laplacian can give the snapshots."""
        field = self.field
        return field.linear and not field.mixes_columns and not self.complex_start and self.graph.has_known_spectrum

    def times(self) -> Tensor:
        times = self.options.times
        if isinstance(times, Tensor):
            return times.to(CPU, torch.float64)
        return torch.from_numpy(np.array(self.options.time_values()))

    @cached_property
    def end(self) -> float:
        return self.options.time_values()[-1]

    def assume(self, traits: Traits, gradients: bool) -> None:
        """Take note of how the field behaves, and of whether anything but the times needs gradients."""
        self.traits = traits
        self.gradients = torch.is_grad_enabled() and (gradients or getattr(self.options.times, "requires_grad", False))

    def inspect(self) -> None:
        """Find out whether anything needs gradients, and probe the field."""
        field, graph = self.field, self.graph
        held = self.gradients or graph.needs_gradient or any(each.requires_grad for each in Contents(field).tensors)
        self.assume(probe(field, graph, self.end, held and torch.is_grad_enabled()), held)
        if torch.is_grad_enabled() and not self.gradients and not (is_built_in(field) and field.linear):
            system = System.bind(field, graph.representative().to(self.device, self.options.dtype), traits=self.traits)
            y = first_state(system, InitialCondition(torch.ones(system.graph.num_nodes, 1)))
            if system.needs_gradient(y, self.end):
                self.assume(probe(field, graph, self.end, True), True)
        probe_batch(field, graph, self.end, self.traits)

    def step_control(self, rtol: float, atol: float) -> StepControl:
        options, resolution = self.options, None
        if self.traits.reads_time and self.end:
            # While little happens, steps grow so long that a solve and its check would both jump over a later pulse.
            steps = min(max(options.num_times, TIMED_STEPS[0]), TIMED_STEPS[1], options.solver.max_steps / 2)
            resolution = self.end / steps
        solver, is_checked = options.solver, options.check not in (None, math.inf)
        is_open = solver.rtol is None and solver.atol is None and solver.step_size is None
        if self.gradients and self.traits.has_kinks and is_open and self.end and resolution is None:
            solver = solver.model_copy(update={"step_size": self.end / min(KINKED_STEPS, solver.max_steps / 2)})
        return StepControl.pick(solver, rtol, atol, resolution, clock=self.clock, is_checked=is_checked)

    def schedule(self, start: InitialCondition | None, contents: Contents | None = None) -> Schedule | None:
        """When this solve is checked, if it is one of training. None means every time."""
        options = self.options
        trains = self.may_train and self.gradients and self.field.training and options.check != math.inf
        if not trains or start is None or is_transformed():
            return None
        version = _VERSIONS.recall(self.field, None, object, contents=contents)
        solving = options.solver, options.route, options.check, options.dtype, self.device, self.clock.direction
        return schedule_of(self.field, (version, self.graph.digest, start.u0.shape[-1], solving))

    @cached_property
    def response(self) -> SpectralResponse:
        """The field's response to the eigenvalues, once it has been inspected."""
        return self.new_response()

    def new_response(self) -> SpectralResponse:
        options = self.options
        tail = 1e-9 if self.gradients or options.dtype == torch.float64 else 1e-6
        tail = max(min(tail, (options.check or 1) / 10, options.solver.rtol or 1), 1e-13)
        settings = self.velocity, tail, 2 * self.gradients, self.clock, self.traits
        response = SpectralResponse(self.field, self.times(), self.bound, *settings)
        if not is_built_in(self.field) and response.uses_filter():
            response = replace(response, gap=self.graph.filters.gap, tail=max(tail, 1e-7))
        return response

    @cached_property
    def bound(self) -> float:
        """An upper bound on the Laplacian's eigenvalues."""
        return spectral_bound(self.graph.operator, self.graph.kind)

    def polynomial(self, start: InitialCondition | None = None) -> Polynomial | None:
        """The checked polynomial of a linear field. None if the route is free, and the direct one suits it better."""
        return checked_polynomial(self, start)

    @cached_property
    def samples(self) -> list[tuple[Graph, InitialCondition]]:
        return self.sample()

    def direct_plans(self) -> list[DirectPlan]:
        """The direct route at each tolerance that may be tried, the loosest first. None of them is checked yet."""
        self.inspect()
        return [self._direct_plan(control) for control in self.direct_control().attempts()]

    def reference_plan(self, control: StepControl, rtol: float = 1e-7) -> DirectPlan:
        """The tighter solve that checks one under `control`."""
        return replace(self._direct_plan(control.reference(rtol)), dtype=torch.float64)

    @cached_property
    def cross_check(self) -> CrossCheck:
        closed = has_closed_form(self.field) and self.is_polynomial and self.response.has_closed_form
        is_batch = self.graph.num_graphs > 1 or self.graph.graph_ids is not None
        times = self.options.time_values()
        times = times if self.clock == FROM_ZERO else tuple(map(self.clock.time, times))
        return CrossCheck(self.options.check or math.inf, times, closed, self.field.linear, is_batch, self.end)

    def direct_control(self) -> StepControl:
        """The first tolerances of the direct route."""
        # A switch in time fools the error estimate.
        rtol = 1e-6 if self.field.linear or self.traits.reads_time else 1e-4
        if self.gradients:
            rtol = 1e-8 if self.options.dtype == torch.float64 else min(rtol, 1e-5)
        # Entries that pass through zero would set the steps of training, though they matter no more than others.
        return self.step_control(rtol, rtol / (10 if self.may_train and self.gradients else 100))

    def _direct_plan(self, control: StepControl) -> DirectPlan:
        dtype = control.precision(self.options.dtype)
        return DirectPlan(self.field, self.times(), control, self.device, dtype, self.recorder, self.traits)

    def _direct(self) -> DirectPlan:
        self.inspect()
        found = self.cross_check.tightened(self.direct_control(), self._direct_attempt)
        self.recorder.route("direct", found.error)
        return found.result

    def _direct_attempt(self, control: StepControl) -> Attempt[DirectPlan]:
        direct = self._direct_plan(control)
        if self.options.check is None:
            return Attempt(direct, None)
        with torch.no_grad(), untouched(self.field if self.traits.changes_buffers else None):
            got = [direct.solve(direct.bind(graph), start) for graph, start in self.samples]
            if self.cross_check.closed:
                want = [self.closed_snapshots(graph, start) for graph, start in self.samples]
            else:
                want = self.tighter(self.reference_plan(control))
        self.recorder.check(sum(each.nfe for each in got))
        direct.checked = got[0] if len(got) == 1 and not (self.gradients or self.traits.changes_buffers) else None
        snapshots = [each.u for each in got]
        attempt = self.compared(direct, snapshots, want)
        return (
            replace(attempt, feature_error=partial(self.feature_error_fn, snapshots, want))
            if self.feature_error_fn
            else attempt
        )

    def closed_snapshots(self, graph: Graph, start: InitialCondition) -> Tensor:
        """The closed form's snapshots in float64."""
        exact = replace(self.response, tail=1e-12 if self.response.gap is None else 1e-8)
        return self.applied(exact.closed().polynomial, graph, start)

    def applied(self, polynomial: Polynomial, graph: Graph, start: InitialCondition) -> Tensor:
        return polynomial.evolve(graph, start, self.device, torch.float64)

    def tighter(self, plan: DirectPlan) -> list[Tensor]:
        """The sample's snapshots under a reference plan. Two attempts in a row may share them."""
        if self._reference is None or not math.isclose(plan.control.rtol, self._reference[0].control.rtol):
            with as_the_check(plan.control):
                solved = [plan.solve(plan.bind(graph), start) for graph, start in self.samples]
            self.recorder.check(sum(each.nfe for each in solved))
            self._reference = plan, [each.u for each in solved]
        return self._reference[1]

    def compared[Result](self, result: Result, got: list[Tensor], want: list[Tensor]) -> Attempt[Result]:
        by_graph: dict[int, np.ndarray] = {}
        for (graph, start), *pair in zip(self.samples, got, want, strict=True):
            for number, errors in zip(
                graph.input_numbers.tolist(), errors_by_graph(graph, start.size, *pair), strict=True
            ):
                by_graph[number] = np.maximum(errors, by_graph.get(number, 0))
        return Attempt(result, float(np.max(list(by_graph.values()))), by_graph)
