"""Fit a Chebyshev series to a linear field's response, from a solve on the eigenvalues or from its closed form."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.clock import FROM_ZERO, Clock
from dymag_ode.dynamics.spectrum import Spectrum
from dymag_ode.dynamics.system import System, Traits, call, times_to_try
from dymag_ode.dynamics.tensors import placed
from dymag_ode.errors import FieldError, LimitError
from dymag_ode.graph.chebyshev import chebyshev_coefficients, chebyshev_nodes, terms_needed
from dymag_ode.graph.filters import LARGEST_DEGREE, bridged
from dymag_ode.graph.inputs import CPU
from dymag_ode.graph.memory import require_memory
from dymag_ode.integrate.direct import InitialCondition, first_state, integrate
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.solver import DEFAULT_SOLVER
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl

MAX_DEGREE = 2**17
_FIRST_INTERVALS = 32


class NoPolynomialError(LimitError):
    """The response is too rough for a polynomial of the largest degree."""


class FittedPolynomial(NamedTuple):
    polynomial: Polynomial
    nfe: int
    error: float | None  # against the closed form


def has_closed_form(field: ODEFunc) -> bool:
    return field.linear and callable(getattr(field, "closed_form", None))


@dataclass
class SpectralResponse:
    """A linear field's response at `times`, to u0 and perhaps to v0, as a function of the eigenvalue."""

    field: ODEFunc
    times: Tensor  # [T], float64 on the host
    bound: float
    velocity: bool
    tail: float  # the most that the dropped terms may add up to
    spare_terms: int  # kept beyond those, since a term's derivative matters before the term does
    clock: Clock = FROM_ZERO
    traits: Traits = Traits()  # noqa: RUF009
    gap: float | None = None  # for a field that uses `graph.filter`: the graph has no eigenvalue between zero and this

    @property
    def has_closed_form(self) -> bool:
        """A closed form starts at t = 0, which is as good as any time only for a field that ignores it."""
        return has_closed_form(self.field) and not (self.traits.reads_time and self.clock.t0)

    def _system(self, intervals: int) -> tuple[System, InitialCondition]:
        system = System.bind(
            self.field, Spectrum(chebyshev_nodes(intervals, self.bound)), clock=self.clock, traits=self.traits
        )
        unit = torch.eye(2, dtype=torch.float64)[:, None, : 1 + self.velocity].repeat(1, intervals + 1, 1)
        return system, InitialCondition(unit[0], unit[1])

    def _resolved(self, sample: Callable[[int], Tensor]) -> Tensor:
        """The series of `sample(intervals)` `[T, parts, Q]`, with twice the nodes until its last quarter is nothing."""
        intervals, most = _FIRST_INTERVALS, MAX_DEGREE if self.gap is None else LARGEST_DEGREE
        while intervals <= most:
            what = f"A series of {intervals:,} terms at {len(self.times):,} times"
            require_memory(
                (192 + 96 * self.velocity) * intervals * len(self.times), what, "Ask for fewer or earlier times."
            )
            series = self._series(sample(intervals))
            if terms_needed(series, self.tail) <= 0.75 * intervals:
                return series
            intervals *= 2
        raise NoPolynomialError(
            f"Up to t = {self.times[-1].item():g}, with eigenvalues up to {self.bound:g}, the response needs a "
            f"polynomial of degree above the limit of {most:,}. Ask for earlier times, or scale the weights down."
        )

    def _series(self, values: Tensor) -> Tensor:
        if self.gap is not None:
            values = bridged(values, chebyshev_nodes(values.shape[-1] - 1, self.bound), self.gap)
        return chebyshev_coefficients(values)

    def _closed_values(self, intervals: int) -> Tensor:
        field, lam = placed(self.field, CPU, torch.float64), chebyshev_nodes(intervals, self.bound)
        pair = call(field, "closed_form", self.clock.direction * self.times[:, None], lam)
        try:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError("it is not a pair")
            shape = len(self.times), len(lam)
            values = torch.stack([torch.as_tensor(part).expand(shape) for part in pair[: 1 + self.velocity]], 1)
        except (TypeError, RuntimeError) as error:
            raise FieldError(
                f"{type(field).__name__}.closed_form must return the responses to u0 and to v0, each [T, Q]: {error}."
            ) from error
        if not values.isfinite().all():
            raise FieldError(
                f"{type(field).__name__}.closed_form is not finite for some t up to {self.times[-1].item():g} and "
                f"eigenvalue up to {self.bound:g}. Check its settings, or ask for earlier times."
            )
        return values

    @cached_property
    def _closed_series(self) -> Tensor:
        return self._resolved(self._closed_values)

    def _cut(self, series: Tensor, terms: int) -> Polynomial:
        return Polynomial(series[..., : terms + self.spare_terms], self.bound)

    def closed(self) -> FittedPolynomial:
        """The Chebyshev route. Its error is the sum of the terms that were dropped."""
        polynomial = self._cut(self._closed_series, terms_needed(self._closed_series, self.tail))
        return FittedPolynomial(
            polynomial, 0, self._closed_series.detach()[..., polynomial.degree + 1 :].abs().sum(-1).max().item()
        )

    def solved(self, control: StepControl, recorder: StatsRecorder, checked: bool) -> FittedPolynomial:
        """The spectral route. `checked` asks for its distance from the closed form, if there is one."""
        nfe = 0

        def sample(intervals: int) -> Tensor:
            nonlocal nfe
            trajectory = integrate(*self._system(intervals), self.times, control, recorder)
            nfe = trajectory.nfe
            return trajectory.u.transpose(1, 2)

        if not self.has_closed_form:
            series = self._resolved(sample)
            return FittedPolynomial(self._cut(series, terms_needed(series, self.tail)), nfe, None)
        with torch.no_grad():
            exact = self._closed_series
        series = self._series(sample(exact.shape[-1] - 1))
        # Beyond the exact response's degree lies the solver's error, which is kept where it is large enough to see.
        polynomial = self._cut(series, max(terms_needed(exact, self.tail), terms_needed(series, 1e-5)))
        gap = series.detach() - exact
        gap[..., polynomial.degree + 1 :] = (
            gap[..., polynomial.degree + 1 :].abs() + exact[..., polynomial.degree + 1 :].abs()
        )
        error = (gap.abs().sum(-1) / (exact.abs().sum(-1) / 10).clamp(min=1)).max().item()
        return FittedPolynomial(polynomial, nfe, error if checked else None)

    def final_state(self) -> tuple[Polynomial, torch.Size]:
        """The state at the last time, as a polynomial with a snapshot for each component, and the components' shape."""
        components = torch.Size()

        def sample(intervals: int) -> Tensor:
            nonlocal components
            system, start = self._system(intervals)
            if self.traits.reads_time:
                end = self.times[-1].item()
                control = StepControl.pick(DEFAULT_SOLVER, 1e-9, 1e-11, end / 1000 or None, clock=self.clock)
                state = integrate(system, start, self.times[-1:], control, StatsRecorder()).state[0]
            else:
                state = self._exponential(system, start)
            components = state.shape[:-2]
            return state.reshape(-1, *state.shape[-2:]).transpose(1, 2)

        series = self._resolved(sample)
        return self._cut(series, terms_needed(series, self.tail)), components

    def _exponential(self, system: System, start: InitialCondition) -> Tensor:
        """The last state of a field that ignores the time: for each eigenvalue, exp(t·J) of a matrix as small as it."""
        y0 = first_state(system, start)
        axes = (-2, -1) if system.layout.is_plain else (-3, -2)  # the eigenvalues and the columns
        moved = y0.movedim(axes, (0, 1))
        units = torch.eye(count := moved[0, 0].numel(), dtype=y0.dtype).view(count, *moved.shape[2:])
        slopes = [system.derivative(0.0, unit.expand_as(moved).movedim((0, 1), axes).contiguous()) for unit in units]
        transposed = torch.stack([each.movedim(axes, (0, 1))[:, 0].reshape(-1, count) for each in slopes], 1)
        final = moved.reshape(*moved.shape[:2], count) @ torch.linalg.matrix_exp(self.times[-1] * transposed)
        return system.unpack(final.view(moved.shape).movedim((0, 1), axes).contiguous())

    @torch.no_grad()
    def uses_filter(self) -> bool:
        system, start = self._system(2)
        y = first_state(system, start)
        system.observe(y)
        for elapsed in times_to_try(self.times[-1].item()):
            system.derivative(elapsed, y)
        return system.graph.was_filtered

    @torch.no_grad()
    def fastest_rate(self) -> float:
        """About the largest growth, decay or frequency of any mode, by power iteration. It bounds an explicit step."""
        system, start = self._system(4)
        y, rate, rounds = torch.ones_like(system.initial_state(start.u0, start.u0)), 1.0, 8
        for _ in range(rounds):
            y = system.derivative(0.0, y)
            size = y.abs().max().item()
            y, rate = y / (size or 1), rate * size ** (1 / rounds)
        return rate

    def fingerprint(self) -> Hashable:
        """Samples of the field's behaviour, which show a change to a global or a closure that it reads.

        None if it reaches a tensor that needs a gradient.
        """
        system, start = self._system(2)
        y = system.initial_state(start.u0, start.u0 / 3)
        end = self.times[-1].item()
        parts = [
            y,
            system.observe(y + 1),
            *(system.derivative(share * end, y + 1) for share in (0, 0.13, 0.37, 0.71, 1)),
        ]
        if self.has_closed_form:
            parts.append(self._closed_values(2))
        if torch.is_grad_enabled() and any(part.requires_grad for part in parts):
            return None
        return b"".join(part.numpy(force=True).tobytes() for part in parts)
