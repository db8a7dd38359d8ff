"""Turn what a caller starts a solve from, values or a whole state, into an `InitialCondition`."""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.layout import described, parts_of
from dymag_ode.dynamics.side_effects import untouched
from dymag_ode.dynamics.system import call
from dymag_ode.dynamics.tensors import map_tensors, placed
from dymag_ode.errors import FieldError, InputError
from dymag_ode.graph.attributes import as_tensor
from dymag_ode.graph.derivatives import is_transformed, unwrapped
from dymag_ode.graph.graph import Graph, largest_by_group
from dymag_ode.integrate.direct import InitialCondition


def start_sizes(graph: Graph, field: ODEFunc, u0: Tensor, v0: Tensor | None) -> Tensor:
    """For each entry, the largest value that its column starts with in its graph; one where that is zero."""
    size = u0.detach().abs() if v0 is None else torch.maximum(u0.detach().abs(), v0.detach().abs())
    if field.mixes_columns and graph.num_graphs == 1 and graph.num_nodes:
        largest = size.flatten(-2).amax(-1)[..., None, None]
    elif graph.num_graphs == 1 and graph.num_nodes:
        largest = size.amax(-2, keepdim=True)
    else:
        size = size.amax(-1, keepdim=True) if field.mixes_columns else size
        owner = torch.from_numpy(graph.membership).to(size.device)
        largest = largest_by_group(size.movedim(-2, 0), owner, graph.num_graphs)[owner].movedim(0, -2)
    return torch.where(largest > 0, largest, 1).expand(*largest.shape[:-1], u0.shape[-1])


def states_of(state0: Any, fields: Sequence[ODEFunc]) -> list[Any]:
    """The state of each field."""
    if len(fields) > 1 and not (isinstance(state0, tuple | list) and len(state0) == len(fields)):
        raise InputError(f"state0 must be a tuple with a state for each of the {len(fields)} fields, as `last` is.")
    return list(state0) if len(fields) > 1 else [state0]


def resumed(graph: Graph, field: ODEFunc, given: Any, device: torch.device, dtype: torch.dtype) -> InitialCondition:
    """The start of a solve that goes on from a state in the field's own structure, or from a batch of them."""
    is_tuple = isinstance(given, tuple | list) and len(given) > 0 and all(isinstance(each, Tensor) for each in given)
    state = (given if isinstance(given, tuple) else tuple(given)) if is_tuple else as_tensor(given, "state0")
    state = state[:, None] if isinstance(state, Tensor) and state.shape == (graph.num_nodes,) else state
    state = map_tensors(state, lambda part: part if part.is_floating_point() or part.is_complex() else part.double())
    if not all(unwrapped(part).isfinite().all() for part in parts_of(state)):
        raise InputError("state0 has a value that is not finite.")
    with torch.no_grad(), untouched(field):
        u0 = _snapshot(graph, field, state, device, dtype)
        if field.linear and isinstance(state, Tensor) and (start := _as_values(field, state, u0)) is not None:
            return start._replace(size=start_sizes(graph, field, start.u0, start.v0))
        others = None
        if isinstance(state, Tensor) and state.shape[-2:] == u0.shape[-2:]:
            others = state.abs().reshape(*u0.shape[:-2], -1, *u0.shape[-2:]).amax(-3).to(u0.device)
        return InitialCondition(u0, None, start_sizes(graph, field, u0, others), state)


def _snapshot(graph: Graph, field: ODEFunc, state: Any, device: torch.device, dtype: torch.dtype) -> Tensor:
    """What the field observes of the state, which also shows whether it is a batch."""

    def observed(one: Any) -> Tensor | None:
        for precision in dict.fromkeys([dtype, torch.float32, torch.float64]):
            with suppress(FieldError):
                u = call(placed(field, device, precision), "observe", placed(one, device, precision))
                return u if isinstance(u, Tensor) and u.ndim == 2 and len(u) == graph.num_nodes else None
        return None

    if (u := observed(state)) is not None:
        return u
    counts = {len(part) if part.ndim else 0 for part in parts_of(state)}
    starts = [observed(map_tensors(state, itemgetter(row))) for row in range(min(counts) if len(counts) == 1 else 0)]
    if not starts or any(each is None for each in starts):
        raise InputError(
            f"state0 is {described(state)}, which is no state of {type(field).__name__} on {graph.num_nodes} nodes, "
            "nor a batch of them. Pass the `last` of an earlier solve, or what the field's initial_state returns."
        )
    return torch.stack([each for each in starts if each is not None])


def _as_values(field: ODEFunc, state: Tensor, u: Tensor) -> InitialCondition | None:
    """A state that is just u0, or u0 and v0, can take any route."""
    axis = u.ndim - 2
    if state.is_complex() or is_transformed() or state.shape[-2:] != u.shape[-2:]:
        return None
    if state.ndim != u.ndim and state.shape[axis:-2] != (2,):
        return None
    with torch.enable_grad():
        u0, v0 = (state, None) if state.ndim == u.ndim else state.unbind(axis)
    one, velocity = torch.tensor([[[1.0]], [[2.0]]], dtype=torch.float64)
    with suppress(FieldError):
        made = call(placed(field, one.device, one.dtype), "initial_state", one, 0 * one if v0 is None else velocity)
        if (
            isinstance(made, Tensor)
            and not made.is_complex()
            and made.flatten().tolist() == [1, 2][: 1 + (v0 is not None)]
        ):
            return InitialCondition(u0, v0)
    return None
