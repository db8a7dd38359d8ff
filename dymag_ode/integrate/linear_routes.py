"""Get a linear field's checked polynomial, by the spectral or the Chebyshev route, and keep the latest ones."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from dymag_ode.dynamics.base import is_built_in
from dymag_ode.dynamics.probes import probe
from dymag_ode.dynamics.tensors import values_key
from dymag_ode.errors import SettingError
from dymag_ode.integrate.check import Attempt
from dymag_ode.integrate.direct import InitialCondition
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.schedule import Schedule, checked
from dymag_ode.integrate.spectral import FittedPolynomial, NoPolynomialError, SpectralResponse
from dymag_ode.integrate.step_control import StepControl

if TYPE_CHECKING:
    from dymag_ode.integrate.routes import RoutePlanner

# Past this many of its fastest time scales, explicit steps are slow, and `auto` takes the closed form.
STIFF = 200
# Past this many, a field without a closed form takes the direct route, whose method can change to a stiff one.
VERY_STIFF = 5000
_CACHED_BYTES, _CACHED_FITS = 2**20, 128
_fits: dict[Hashable, tuple[str, FittedPolynomial]] = {}


def _key(planner: RoutePlanner) -> Hashable:
    """Everything that a fitted polynomial depends on, as its key in the cache; None if it must not be cached."""
    options = planner.options
    if planner.gradients or isinstance(options.times, Tensor) or planner.graph.needs_gradient:
        return None
    try:
        values = values_key(planner.field)
    except TypeError:
        return None
    if not is_built_in(planner.field):
        planner.traits = probe(planner.field, planner.graph, planner.end, False)
        if (behaviour := (response := planner.new_response()).fingerprint()) is None:
            return None
        values = values, behaviour, response.gap
    settings = options.route, options.check, options.dtype, tuple(vars(options.solver).values())
    return (
        values,
        planner.bound,
        planner.velocity,
        options.times,
        options.horizon,
        planner.clock,
        settings,
        torch.is_grad_enabled(),
    )


def checked_polynomial(planner: RoutePlanner, start: InitialCondition | None) -> Polynomial | None:
    """The polynomial from the cache, or newly fitted. `start` is that of a solve that training may repeat."""
    key = _key(planner)
    if (found := _fits.get(key)) is None:
        planner.inspect()
        try:
            found = _fit(planner, planner.schedule(start))
        except NoPolynomialError:
            if planner.options.route != "auto" or planner.response.gap is None:
                raise
        if found is None:
            return None
        # Without a closed form, the check is on the graph itself, so it speaks for no other.
        settled = planner.response.has_closed_form or planner.options.check is None
        if key is None or planner.gradients or not settled:
            key = None
        elif found[1].polynomial.coefficients.nbytes <= _CACHED_BYTES:
            if len(_fits) >= _CACHED_FITS:
                _fits.clear()
            _fits[key] = found
    route, fit = found
    planner.recorder.route(route, None if planner.options.check is None else fit.error)
    planner.recorder.forward(fit.nfe, shared=key)
    return fit.polynomial


def _fit(planner: RoutePlanner, schedule: Schedule | None) -> tuple[str, FittedPolynomial] | None:
    options, response = planner.options, planner.response
    if options.route == "chebyshev":
        if not response.has_closed_form:
            raise SettingError("The closed_form of a field that uses t holds only from t0 = 0. Use route='auto'.")
        return "chebyshev", response.closed()
    finest = planner.gradients and options.dtype == torch.float64
    control = planner.step_control(1e-9 if finest else 1e-7, 1e-11 if finest else 1e-8)
    if options.route == "auto" and response.has_closed_form and options.solver.is_default:
        rate = response.fastest_rate()
        if rate * planner.end > STIFF:
            if not is_built_in(planner.field):  # nothing else would notice a closed form of some other equation
                early = replace(response, times=torch.tensor([0.3, 3, 10], dtype=torch.float64) / rate)
                with torch.no_grad():
                    planner.recorder.check(_checked_fit(planner, early, control, None).nfe)
            return "chebyshev", response.closed()
    elif options.route == options.solver.method == "auto" and response.fastest_rate() * planner.end > VERY_STIFF:
        return None
    return "spectral", _checked_fit(planner, response, control, None if response.has_closed_form else schedule)


def _checked_fit(
    planner: RoutePlanner, response: SpectralResponse, control: StepControl, schedule: Schedule | None
) -> FittedPolynomial:
    is_checked, spent = planner.options.check is not None, []

    def solve(control: StepControl) -> FittedPolynomial:
        spent.append((fit := response.solved(control, planner.recorder, is_checked)).nfe)
        return fit

    @torch.no_grad()
    def compare(control: StepControl, fit: FittedPolynomial) -> Attempt[FittedPolynomial]:
        if response.has_closed_form or not is_checked:
            return Attempt(fit, fit.error)
        got = [planner.applied(fit.polynomial, graph, start) for graph, start in planner.samples]
        return planner.compared(fit, got, planner.tighter(planner.reference_plan(control, 1e-8)))

    found = checked(planner.cross_check, control, solve, compare, schedule)
    planner.recorder.check(sum(spent[:-1]))
    return found.result._replace(error=found.error)
