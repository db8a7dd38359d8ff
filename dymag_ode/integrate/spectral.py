"""Fit a Chebyshev series to a linear field's response, from a solve on the eigenvalues or from its closed form."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.spectrum import Spectrum
from dymag_ode.dynamics.system import System, call
from dymag_ode.dynamics.tensors import placed
from dymag_ode.errors import FieldError, LimitError
from dymag_ode.graph.inputs import CPU
from dymag_ode.graph.memory import require_memory
from dymag_ode.integrate.direct import InitialCondition, integrate
from dymag_ode.integrate.polynomial import Polynomial, chebyshev_coefficients, chebyshev_nodes
from dymag_ode.integrate.stats import StatsRecorder
from dymag_ode.integrate.step_control import StepControl

MAX_DEGREE = 2**17
_FIRST_INTERVALS = 32


class FittedPolynomial(NamedTuple):
    polynomial: Polynomial
    nfe: int
    error: float | None  # against the closed form


def has_closed_form(field: ODEFunc) -> bool:
    return field.linear and callable(getattr(field, "closed_form", None))


def _tails(series: Tensor) -> Tensor:
    """For each k, the most that the terms from k on add to any snapshot, less what float64 cannot resolve."""
    size = series.detach().abs()
    size = (size - 4e-16 * size.sum(-1, keepdim=True)).clamp(min=0)
    return size.flip(-1).cumsum(-1).flip(-1).flatten(0, 1).amax(0)


def _terms_needed(series: Tensor, tail: float) -> int:
    return max(int((_tails(series) > tail).sum()), 1)


@dataclass
class SpectralResponse:
    """A linear field's response at `times`, to u0 and perhaps to v0, as a function of the eigenvalue."""

    field: ODEFunc
    times: Tensor  # [T], float64 on the host
    bound: float
    velocity: bool
    tail: float  # the most that the dropped terms may add up to
    spare_terms: int  # kept beyond those, since a term's derivative matters before the term does

    def _system(self, intervals: int) -> tuple[System, InitialCondition]:
        system = System.bind(self.field, Spectrum(chebyshev_nodes(intervals, self.bound)))
        unit = torch.eye(2, dtype=torch.float64)[:, None, : 1 + self.velocity].repeat(1, intervals + 1, 1)
        return system, InitialCondition(unit[0], unit[1])

    def _resolved(self, sample: Callable[[int], Tensor]) -> Tensor:
        """The series of `sample(intervals)` `[T, parts, Q]`, with twice the nodes until its last quarter is nothing."""
        intervals = _FIRST_INTERVALS
        while intervals <= MAX_DEGREE:
            what = f"A series of {intervals:,} terms at {len(self.times):,} times"
            require_memory(
                (192 + 96 * self.velocity) * intervals * len(self.times), what, "Ask for fewer or earlier times."
            )
            series = chebyshev_coefficients(sample(intervals))
            if _terms_needed(series, self.tail) <= 0.75 * intervals:
                return series
            intervals *= 2
        raise LimitError(
            f"Up to t = {self.times[-1].item():g}, with eigenvalues up to {self.bound:g}, the response needs a "
            f"polynomial of degree above the limit of {MAX_DEGREE:,}. Ask for earlier times, or scale the weights down."
        )

    def _closed_values(self, intervals: int) -> Tensor:
        field, lam = placed(self.field, CPU, torch.float64), chebyshev_nodes(intervals, self.bound)
        pair = call(field, "closed_form", self.times[:, None], lam)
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
        polynomial = self._cut(self._closed_series, _terms_needed(self._closed_series, self.tail))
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

        if not has_closed_form(self.field):
            series = self._resolved(sample)
            return FittedPolynomial(self._cut(series, _terms_needed(series, self.tail)), nfe, None)
        with torch.no_grad():
            exact = self._closed_series
        series = chebyshev_coefficients(sample(exact.shape[-1] - 1))
        # Beyond the exact response's degree lies the solver's error, which is kept where it is large enough to see.
        polynomial = self._cut(series, max(_terms_needed(exact, self.tail), _terms_needed(series, 1e-5)))
        gap = series.detach() - exact
        gap[..., polynomial.degree + 1 :] = (
            gap[..., polynomial.degree + 1 :].abs() + exact[..., polynomial.degree + 1 :].abs()
        )
        error = (gap.abs().sum(-1) / (exact.abs().sum(-1) / 10).clamp(min=1)).max().item()
        return FittedPolynomial(polynomial, nfe, error if checked else None)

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
        if has_closed_form(self.field):
            parts.append(self._closed_values(2))
        if torch.is_grad_enabled() and any(part.requires_grad for part in parts):
            return None
        return b"".join(part.numpy(force=True).tobytes() for part in parts)
