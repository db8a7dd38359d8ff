"""Evolve a start under one field, by the route that suits it."""

import weakref
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc, has_noise, observes_state
from dymag_ode.dynamics.clock import FROM_ZERO, Clock
from dymag_ode.dynamics.tensors import map_tensors
from dymag_ode.errors import SettingError, SolverError
from dymag_ode.graph.attributes import place
from dymag_ode.graph.derivatives import is_transformed, unwrapped
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.direct import InitialCondition
from dymag_ode.integrate.footprint import check_bytes, solve_bytes
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.integrate.routes import RoutePlanner
from dymag_ode.integrate.solution import Solution
from dymag_ode.integrate.spectral import SpectralResponse
from dymag_ode.integrate.starts import start_sizes
from dymag_ode.integrate.whole import WholeSolve, reserve, spread_columns
from dymag_ode.kernels.simd import LANES


def evolve(
    graph: Graph, field: ODEFunc, u0: Tensor, v0: Tensor | None, options: SolveOptions, device: torch.device
) -> Solution:
    """`solve` from t = 0, for inputs that are already validated. It is checked every time."""
    return evolve_from(graph, field, InitialCondition(u0, v0, start_sizes(graph, field, u0, v0)), options, device)


def evolve_from(
    graph: Graph,
    field: ODEFunc,
    start: InitialCondition,
    options: SolveOptions,
    device: torch.device,
    clock: Clock = FROM_ZERO,
    generator: torch.Generator | None = None,
    may_train: bool = False,
) -> Solution:
    """The times of `options` have elapsed since the clock's start. With `may_train`, training skips some checks."""
    u0 = start.u0
    reserve(2 * options.num_times * u0.numel() * options.dtype.itemsize, u0, options.num_times, device)  # the least

    def sample() -> list[tuple[Graph, InitialCondition]]:
        some = (flat := start.side_by_side()).columns(spread_columns(flat.u0.shape[1]))
        reserve(check_bytes(planner_by_proxy, some.u0.numel()), u0, options.num_times, device)
        return [(graph, some)]

    planner = RoutePlanner(
        field,
        graph,
        options,
        device,
        sample,
        start.v0 is not None,
        start.needs_gradient,
        u0.is_complex(),
        clock=clock,
        may_train=may_train,
    )
    planner_by_proxy = weakref.proxy(planner)  # in a cycle with `sample`, it would keep the start in memory
    times = (planner.times() if clock == FROM_ZERO else clock.t0 + clock.direction * planner.times()).to(
        device, options.dtype
    )
    if not graph.num_nodes:
        return Solution(times.new_zeros(len(times), *u0.shape), times)
    whole = WholeSolve(planner, start, generator)
    if _suits_polynomial(planner, whole) and (polynomial := planner.polynomial(start)) is not None:
        u, state, last = _applied(planner, polynomial, start), None, _final_state(planner, start)
    else:
        u, state, _ = whole.run()
        is_checked = observes_state(field) and u.dtype.to_real() == options.dtype  # for being finite
        u, state = (map_tensors(each, lambda part: place(part, device, options.dtype)) for each in (u, state))
        last = partial(map_tensors, state, itemgetter(-1))
        if is_checked:
            return Solution(u, times, state, last)
    if not (unwrapped(u).sum().isfinite() or unwrapped(u).isfinite().all()):  # a sum is quicker, but can overflow
        raise SolverError(
            f"The snapshots are not finite in {options.dtype}. Scale u0 down, or pass dtype=torch.float64."
        )
    return Solution(u, times, state, last)


def _suits_polynomial(planner: RoutePlanner, whole: WholeSolve) -> bool:
    planner.require_possible_route()
    route = planner.options.route
    if route == "direct" or not planner.is_polynomial:
        return False
    if whole.start.state is not None or is_transformed():
        if route != "auto":
            given = "under a transform" if is_transformed() else "from this state0"
            raise SettingError(f"route={route!r} cannot be taken {given}. Use route='auto'.")
        return False
    traits = whole.traits
    is_plain = torch.float64 in traits.dtypes and not (traits.draws or traits.changes_buffers or traits.has_parts)
    return route != "auto" or (is_plain and not has_noise(planner.field))


def _applied(planner: RoutePlanner, polynomial: Polynomial, start: InitialCondition) -> Tensor:
    """The polynomial's snapshots of the start, with the axis of any batch after the first."""
    flat, options = start.side_by_side(), planner.options
    entries, at_once = flat.u0.numel(), len(flat.u0) * min(flat.u0.shape[1], LANES)
    reserve(solve_bytes(planner, polynomial, entries, entries, at_once), start.u0, options.num_times, planner.device)
    u = polynomial.evolve(planner.graph, flat, planner.device, options.dtype)
    return u if start.u0.ndim == 2 else u.unflatten(2, (len(start.u0), -1)).transpose(1, 2).contiguous()


def _final_state(planner: RoutePlanner, start: InitialCondition) -> Callable[[], Any] | None:
    """What computes the parts of the last state that no snapshot shows, if there are any, should they be asked for."""
    if observes_state(planner.field):
        return None
    # Copies, so that a later step of an optimiser does not change the answer.
    response: SpectralResponse = map_tensors(planner.response, Tensor.clone)
    start, recording = map_tensors(start, Tensor.clone), torch.is_grad_enabled()

    def find() -> Tensor:
        with plain_modes(), torch.set_grad_enabled(recording):
            polynomial, components = response.final_state()
            state = _applied(planner, polynomial, start).movedim(0, -3)
            return state.reshape(*start.u0.shape[:-2], *components, *start.u0.shape[-2:])

    return find
