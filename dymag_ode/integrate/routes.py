"""Choose how a field is solved (its route), and check that choice against a reference before it is used."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, is_built_in
from dymag_ode.dynamics.probes import probe, probe_batch, reads_time
from dymag_ode.dynamics.system import System
from dymag_ode.dynamics.tensors import tensors_in, values_key
from dymag_ode.errors import SettingError
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import CPU
from dymag_ode.graph.laplacian import spectral_bound
from dymag_ode.integrate.check import Attempt, CrossCheck, FeatureErrorFn, Result, errors_by_graph
from dymag_ode.integrate.direct import InitialCondition, Trajectory, integrate, placed_start
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.solver import DEFAULT_SOLVER
from dymag_ode.integrate.spectral import FittedPolynomial, SpectralResponse, has_closed_form
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl

# Past this many of its fastest time scales, explicit steps are slow, and `auto` takes the closed form.
STIFF = 200
# A field that reads the time takes a step for each snapshot, within these bounds.
TIMED_STEPS = 100, 1000
_CACHED_BYTES, _CACHED_FITS = 2**20, 128
_fits: dict[Hashable, tuple[str, FittedPolynomial]] = {}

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
    checked: Trajectory | None = None  # the check's own solve, if it was a single one

    def bind(self, graph: Graph) -> System:
        return System.bind(self.field, graph.to(self.device, self.dtype))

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
    columns: int = 1
    complex_start: bool = False
    feature_error_fn: FeatureErrorFn | None = None
    _reference: tuple[DirectPlan, list[Tensor]] | None = None
    _time_resolution: float | None = None

    def __post_init__(self) -> None:
        self.recorder = StatsRecorder()

    def plan(self) -> Polynomial | DirectPlan:
        """The polynomial, or the direct plan, that evolves the sources. Its route and error go to the open records."""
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
        is_spectral = self.is_polynomial and route != "direct"
        self.sample = self.sample if is_spectral and has_closed_form(field) else cache(self.sample)
        return self._polynomial() if is_spectral else self._direct()

    @property
    def is_polynomial(self) -> bool:
        """Whether a Chebyshev series in the Laplacian can give the snapshots."""
        field = self.field
        return field.linear and not field.mixes_columns and not self.complex_start and self.graph.has_known_spectrum

    def times(self) -> Tensor:
        times = self.options.times
        if isinstance(times, Tensor):
            return times.to(CPU, torch.float64)
        return torch.tensor(self.options.time_values(), dtype=torch.float64)

    def _inspect(self) -> None:
        """Find out whether anything needs gradients, and probe the field."""
        held = [*tensors_in(self.field), self.options.times, self.graph.weights]
        self.gradients |= any(getattr(each, "requires_grad", False) for each in held)
        self.gradients &= torch.is_grad_enabled()
        if torch.is_grad_enabled() and not self.gradients and not (is_built_in(self.field) and self.field.linear):
            system = System.bind(self.field, self.graph.representative().to(self.device, self.options.dtype))
            start = InitialCondition(torch.ones(system.graph.num_nodes, self.columns))
            self.gradients = bool(system.hidden_tensors(*placed_start(system, start))) or system.holds_gradients()
        end = self.options.time_values()[-1]
        probe(self.field, self.graph, end, self.columns, self.gradients)
        probe_batch(self.field, self.graph, end, self.columns)
        # While little happens, steps grow so long that a solve and its check would both jump over a later pulse.
        steps = min(max(self.options.num_times, TIMED_STEPS[0]), TIMED_STEPS[1], self.options.solver.max_steps / 2)
        self._time_resolution = end / steps if reads_time(self.field, self.graph, self.columns) else None

    def _response(self, bound: float) -> SpectralResponse:
        options = self.options
        tail = 1e-9 if self.gradients or options.dtype == torch.float64 else 1e-6
        tail = max(min(tail, (options.check or 1) / 10, options.solver.rtol or 1), 1e-13)
        return SpectralResponse(self.field, self.times(), bound, self.velocity, tail, 2 * self.gradients)

    def _bound(self) -> float:
        return spectral_bound(self.graph.operator, self.graph.kind)

    def _key(self, bound: float) -> Hashable:
        """Everything that a fitted polynomial depends on, as its key in the cache; None if it must not be cached."""
        options = self.options
        if self.gradients or isinstance(options.times, Tensor) or self.graph.needs_gradient:
            return None
        try:
            values = values_key(self.field)
        except TypeError:
            return None
        if not is_built_in(self.field):
            probe(self.field, self.graph, options.time_values()[-1], self.columns, False)
            if (behaviour := self._response(bound).fingerprint()) is None:
                return None
            values = values, behaviour
        settings = options.times, options.route, options.check, options.dtype, tuple(vars(options.solver).values())
        return values, bound, self.velocity, settings, torch.is_grad_enabled()

    def _polynomial(self) -> Polynomial:
        bound = self._bound()
        key = self._key(bound)
        if (found := _fits.get(key)) is None:
            self._inspect()
            found = self._fit(self._response(bound))
            # Without a closed form, the check is on the graph itself, so it speaks for no other.
            settled = has_closed_form(self.field) or self.options.check is None
            if key is None or self.gradients or not settled:
                key = None
            elif found[1].polynomial.coefficients.nbytes <= _CACHED_BYTES:
                if len(_fits) >= _CACHED_FITS:
                    _fits.clear()
                _fits[key] = found
        route, fit = found
        self.recorder.route(route, None if self.options.check is None else fit.error)
        self.recorder.forward(fit.nfe, shared=key)
        return fit.polynomial

    def _fit(self, response: SpectralResponse) -> tuple[str, FittedPolynomial]:
        options, closed = self.options, has_closed_form(self.field)
        if options.route == "chebyshev":
            return "chebyshev", response.closed()
        finest = self.gradients and options.dtype == torch.float64
        control = StepControl.pick(
            options.solver, 1e-9 if finest else 1e-7, 1e-11 if finest else 1e-8, self._time_resolution
        )
        if closed and options.route == "auto" and options.solver == DEFAULT_SOLVER:
            rate = response.fastest_rate()
            if rate * options.time_values()[-1] > STIFF:
                if not is_built_in(self.field):  # nothing else would notice a closed form of some other equation
                    early = replace(response, times=torch.tensor([0.3, 3, 10], dtype=torch.float64) / rate)
                    with torch.no_grad():
                        self.cross_check.tightened(control, partial(self._spectral_attempt, early))
                return "chebyshev", response.closed()
        found = self.cross_check.tightened(control, partial(self._spectral_attempt, response))
        return "spectral", found.result._replace(error=found.error)

    def _spectral_attempt(self, response: SpectralResponse, control: StepControl) -> Attempt[FittedPolynomial]:
        fit = response.solved(control, self.recorder, self.options.check is not None)
        if has_closed_form(self.field) or self.options.check is None:
            return Attempt(fit, fit.error)
        with torch.no_grad():
            got = [self._applied(fit.polynomial, graph, start) for graph, start in self.sample()]
            return self._compared(fit, got, self._tighter(self.reference_plan(control, 1e-8)))

    def direct_plans(self) -> list[DirectPlan]:
        """The direct route at each tolerance that may be tried, the loosest first. None of them is checked yet."""
        return [self._direct_plan(control) for control in self._direct_control().attempts()]

    def reference_plan(self, control: StepControl, rtol: float = 1e-7) -> DirectPlan:
        """The tighter solve that checks one under `control`."""
        return DirectPlan(self.field, self.times(), control.reference(rtol), self.device, torch.float64, self.recorder)

    @cached_property
    def cross_check(self) -> CrossCheck:
        closed = has_closed_form(self.field) and self.is_polynomial
        is_batch = self.graph.num_graphs > 1 or self.graph.graph_ids is not None
        return CrossCheck(
            self.options.check or math.inf, self.options.time_values(), closed, self.field.linear, is_batch
        )

    def _direct_control(self) -> StepControl:
        self._inspect()
        rtol = 1e-6 if self.field.linear or self._time_resolution else 1e-4  # a switch in time fools the error estimate
        if self.gradients:
            rtol = 1e-8 if self.options.dtype == torch.float64 else min(rtol, 1e-5)
        return StepControl.pick(self.options.solver, rtol, rtol / 100, self._time_resolution)

    def _direct_plan(self, control: StepControl) -> DirectPlan:
        return DirectPlan(
            self.field, self.times(), control, self.device, control.precision(self.options.dtype), self.recorder
        )

    def _direct(self) -> DirectPlan:
        found = self.cross_check.tightened(self._direct_control(), self._direct_attempt)
        self.recorder.route("direct", found.error)
        return found.result

    def _direct_attempt(self, control: StepControl) -> Attempt[DirectPlan]:
        direct = self._direct_plan(control)
        if self.options.check is None:
            return Attempt(direct, None)
        with torch.no_grad():
            got = [direct.solve(direct.bind(graph), start) for graph, start in self.sample()]
            if self.cross_check.closed:
                exact = replace(self._response(self._bound()), tail=1e-12).closed().polynomial
                want = [self._applied(exact, graph, start) for graph, start in self.sample()]
            else:
                want = self._tighter(self.reference_plan(control))
        direct.checked = got[0] if len(got) == 1 and not self.gradients else None
        snapshots = [each.u for each in got]
        attempt = self._compared(direct, snapshots, want)
        return (
            replace(attempt, feature_error=partial(self.feature_error_fn, snapshots, want))
            if self.feature_error_fn
            else attempt
        )

    def _applied(self, polynomial: Polynomial, graph: Graph, start: InitialCondition) -> Tensor:
        return polynomial.evolve(graph, start, self.device, torch.float64)

    def _tighter(self, plan: DirectPlan) -> list[Tensor]:
        """The sample's snapshots under a reference plan. Two attempts in a row may share them."""
        if self._reference is None or not math.isclose(plan.control.rtol, self._reference[0].control.rtol):
            self._reference = plan, [plan.solve(plan.bind(graph), start).u for graph, start in self.sample()]
        return self._reference[1]

    def _compared(self, result: Result, got: list[Tensor], want: list[Tensor]) -> Attempt[Result]:
        by_graph: dict[int, np.ndarray] = {}
        for (graph, start), *pair in zip(self.sample(), got, want, strict=True):
            for number, errors in zip(graph.input_numbers.tolist(), errors_by_graph(graph, start, *pair), strict=True):
                by_graph[number] = np.maximum(errors, by_graph.get(number, 0))
        return Attempt(result, float(np.max(list(by_graph.values()))), by_graph)
