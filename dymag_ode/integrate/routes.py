"""Choosing a route, and the reference that it is checked against before anything is computed from it."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, partial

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
from dymag_ode.integrate.check import Attempt, Judge, Result, distance, tightened
from dymag_ode.integrate.direct import Start, Trajectory, integrate, placed_start
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.scheme import Scheme
from dymag_ode.integrate.solver import Solver
from dymag_ode.integrate.spectral import Fit, Response, has_closed_form
from dymag_ode.integrate.stats import Tally

# Past this many of its fastest time scales, explicit steps are slow, and `auto` takes the closed form.
STIFF = 200
# A field that reads the time takes a step for each snapshot, within these bounds.
TIMED_STEPS = 100, 1000
_CACHED_BYTES, _CACHED_FITS = 2**20, 128
_DEFAULT_SOLVER = Solver()
_fits: dict[Hashable, tuple[str, Fit]] = {}

Sample = Callable[[], list[tuple[Graph, Start]]]


@dataclass(eq=False)
class Direct:
    """The direct route, with a scheme that has passed the check."""

    field: ODEFunc
    times: Tensor
    scheme: Scheme
    device: torch.device
    dtype: torch.dtype
    tally: Tally
    checked: Trajectory | None = None  # the check's own solve, if it was a single one

    def bind(self, graph: Graph) -> System:
        return System.bind(self.field, graph.to(self.device, self.dtype))

    def solve(self, system: System, start: Start) -> Trajectory:
        return integrate(system, start, self.times, self.scheme, self.tally)


@dataclass
class Request:
    """One field on one input. `sample` gives the few sources that are checked."""

    field: ODEFunc
    graph: Graph
    options: SolveOptions
    device: torch.device
    sample: Sample
    velocity: bool
    gradients: bool  # at first, whether the start needs them; `plan` adds the field, the graph and the times
    columns: int = 1
    complex_start: bool = False
    judge: Judge | None = None
    _reference: tuple[float, list[Tensor]] | None = None
    _detail: float | None = None

    def plan(self) -> Polynomial | Direct:
        """What evolves the sources. Its route, its error and a spectral solve's cost go to the open records."""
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
        self.tally = Tally()
        is_spectral = self._is_polynomial and route != "direct"
        self.sample = self.sample if is_spectral and has_closed_form(field) else cache(self.sample)
        return self._polynomial() if is_spectral else self._direct()

    @property
    def _is_polynomial(self) -> bool:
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
            start = Start(torch.ones(system.graph.num_nodes, self.columns))
            self.gradients = bool(system.hidden_tensors(*placed_start(system, start))) or system.holds_gradients()
        end = self.options.time_values()[-1]
        probe(self.field, self.graph, end, self.columns, self.gradients)
        probe_batch(self.field, self.graph, end, self.columns)
        # While little happens, steps grow so long that a solve and its check would both jump over a later pulse.
        steps = min(max(self.options.num_times, TIMED_STEPS[0]), TIMED_STEPS[1], self.options.solver.max_steps / 2)
        self._detail = end / steps if reads_time(self.field, self.graph, self.columns) else None

    def _response(self, bound: float) -> Response:
        options = self.options
        tail = 1e-9 if self.gradients or options.dtype == torch.float64 else 1e-6
        tail = max(min(tail, (options.check or 1) / 10, options.solver.rtol or 1), 1e-13)
        return Response(self.field, self.times(), bound, self.velocity, tail, 2 * self.gradients)

    def _bound(self) -> float:
        return spectral_bound(self.graph.operator, self.graph.kind)

    def _key(self, bound: float) -> Hashable:
        """What a fit depends on, or None where it must not be shared."""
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
        self.tally.route(route, None if self.options.check is None else fit.error)
        self.tally.forward(fit.nfe, shared=key)
        return fit.polynomial

    def _fit(self, response: Response) -> tuple[str, Fit]:
        options, closed = self.options, has_closed_form(self.field)
        if options.route == "chebyshev":
            return "chebyshev", response.closed()
        finest = self.gradients and options.dtype == torch.float64
        scheme = Scheme.pick(options.solver, 1e-9 if finest else 1e-7, 1e-11 if finest else 1e-8, self._detail)
        if closed and options.route == "auto" and options.solver == _DEFAULT_SOLVER:
            rate = response.fastest_rate()
            if rate * options.time_values()[-1] > STIFF:
                if not is_built_in(self.field):  # nothing else would notice a closed form of some other equation
                    early = replace(response, times=torch.tensor([0.3, 3, 10], dtype=torch.float64) / rate)
                    with torch.no_grad():
                        self._tightened(scheme, partial(self._spectral_attempt, early))
                return "chebyshev", response.closed()
        found = self._tightened(scheme, partial(self._spectral_attempt, response))
        return "spectral", found.result._replace(error=found.error)

    def _spectral_attempt(self, response: Response, scheme: Scheme) -> Attempt[Fit]:
        fit = response.solved(scheme, self.tally, self.options.check is not None)
        if has_closed_form(self.field) or self.options.check is None:
            return Attempt(fit, fit.error)
        with torch.no_grad():
            got = [self._applied(fit.polynomial, graph, start) for graph, start in self.sample()]
            return Attempt(fit, self._distance(got, self._tighter(scheme.reference(1e-8))))

    def _direct(self) -> Direct:
        self._inspect()
        rtol = 1e-6 if self.field.linear or self._detail else 1e-4  # a switch in time fools the error estimate
        if self.gradients:
            rtol = 1e-8 if self.options.dtype == torch.float64 else min(rtol, 1e-5)
        scheme = Scheme.pick(self.options.solver, rtol, rtol / 100, self._detail)
        found = self._tightened(scheme, self._direct_attempt)
        self.tally.route("direct", found.error)
        return found.result

    def _direct_attempt(self, scheme: Scheme) -> Attempt[Direct]:
        direct = Direct(self.field, self.times(), scheme, self.device, scheme.precision(self.options.dtype), self.tally)
        if self.options.check is None:
            return Attempt(direct, None)
        with torch.no_grad():
            got = [direct.solve(direct.bind(graph), start) for graph, start in self.sample()]
            if has_closed_form(self.field) and self._is_polynomial:
                exact = replace(self._response(self._bound()), tail=1e-12).closed().polynomial
                want = [self._applied(exact, graph, start) for graph, start in self.sample()]
            else:
                want = self._tighter(scheme.reference(1e-7))
        direct.checked = got[0] if len(got) == 1 and not self.gradients else None
        snapshots = [each.u for each in got]
        error = self._distance(snapshots, want)
        return Attempt(direct, error, partial(self.judge, snapshots, want)) if self.judge else Attempt(direct, error)

    def _applied(self, polynomial: Polynomial, graph: Graph, start: Start) -> Tensor:
        return polynomial.evolve(graph, start, self.device, torch.float64)

    def _tighter(self, scheme: Scheme) -> list[Tensor]:
        """The sample under a reference scheme. Two attempts in a row may share it."""
        if self._reference is None or not math.isclose(self._reference[0], scheme.rtol):
            direct = Direct(self.field, self.times(), scheme, self.device, torch.float64, self.tally)
            self._reference = scheme.rtol, [direct.solve(direct.bind(graph), start).u for graph, start in self.sample()]
        return self._reference[1]

    def _distance(self, got: list[Tensor], want: list[Tensor]) -> float:
        return distance((start for _, start in self.sample()), got, want)

    def _tightened(self, scheme: Scheme, attempt: Callable[[Scheme], Attempt[Result]]) -> Attempt[Result]:
        return tightened(scheme, attempt, self.options.check, has_closed_form(self.field))
