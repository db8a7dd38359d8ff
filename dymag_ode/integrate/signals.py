"""Validate the values that users put on nodes: `u0`, a signal or a velocity."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.probes import uses_velocity
from dymag_ode.errors import InputError, SettingError
from dymag_ode.graph.attributes import as_tensor
from dymag_ode.graph.graph import Graph


def node_values(graph: Graph, values: Any, what: str, allow_complex: bool = False) -> Tensor:
    """A tensor or an attribute's name, as a finite floating-point `[nodes, columns]`."""
    what = f"{what} {values!r}" if isinstance(values, str) else what
    tensor = graph.node[values] if isinstance(values, str) else as_tensor(values, what)
    if tensor.ndim not in (1, 2) or len(tensor) != graph.num_nodes or not tensor.shape[1:].numel():
        raise InputError(
            f"{what} has shape {list(tensor.shape)}, but it needs one row for each node: [{graph.num_nodes}] or "
            f"[{graph.num_nodes}, columns]."
        )
    if tensor.is_complex() and not allow_complex:
        raise InputError(f"{what} is complex. Give its real and imaginary parts as two columns.")
    tensor = tensor[:, None] if tensor.ndim == 1 else tensor
    if tensor.dtype not in (torch.float32, torch.float64) and not tensor.is_complex():
        tensor = tensor.double()
    if not (finite := tensor.isfinite()).all():
        node, column = (~finite).nonzero()[0].tolist()
        raise InputError(f"{what} is {tensor[node, column].item()} at node {node}, column {column}. It must be finite.")
    return tensor


def with_velocity(graph: Graph, fields: Sequence[ODEFunc], u0: Tensor, velocity: Any) -> tuple[Tensor, Tensor]:
    """`u0` and the velocity, broadcast against each other."""
    v0 = node_values(graph, velocity, "The velocity", u0.is_complex()).to(u0.device)
    if u0.shape != v0.shape and 1 not in (u0.shape[1], v0.shape[1]):
        raise InputError(
            f"The signal has {u0.shape[1]} columns and the velocity has {v0.shape[1]}. They must be equal, or one."
        )
    u0, v0 = torch.broadcast_tensors(u0, v0)
    if len(u0) and not any(uses_velocity(field, u0 if field.mixes_columns else u0[:, :1]) for field in fields):
        raise SettingError(
            f"A velocity was given, but {type(fields[0]).__name__} does not use one. Drop it, or use 'wave'."
        )
    return u0, v0
