"""Validate the values that users put on nodes: `u0`, a signal or a velocity."""

import cmath
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.probes import uses_velocity
from dymag_ode.errors import InputError, SettingError
from dymag_ode.graph.attributes import as_tensor
from dymag_ode.graph.derivatives import unwrapped
from dymag_ode.graph.graph import Graph


def node_values(graph: Graph, values: Any, what: str, allow_complex: bool = False, allow_batch: bool = False) -> Tensor:
    """A tensor or an attribute's name, as a finite floating-point `[nodes, columns]`, or a batch of those."""
    what = f"{what} {values!r}" if isinstance(values, str) else what
    tensor = graph.node[values] if isinstance(values, str) else as_tensor(values, what)
    one = tensor.shape[1:] if allow_batch and tensor.ndim == 3 and len(tensor) else tensor.shape
    if len(one) not in (1, 2) or one[0] != graph.num_nodes or not one[1:].numel():
        batch = f" A batch of starts is [batch, {graph.num_nodes}, columns]." * (allow_batch and tensor.ndim > 2)
        raise InputError(
            f"{what} has shape {list(tensor.shape)}, but it needs one row for each node: [{graph.num_nodes}] or "
            f"[{graph.num_nodes}, columns].{batch}"
        )
    if tensor.is_complex() and not allow_complex:
        raise InputError(f"{what} is complex. Give its real and imaginary parts as two columns.")
    tensor = tensor[:, None] if tensor.ndim == 1 else tensor
    if tensor.dtype not in (torch.float32, torch.float64) and not tensor.is_complex():
        tensor = tensor.double()
    values = unwrapped(tensor).detach()
    if not (cmath.isfinite(values.sum().item()) or values.isfinite().all()):  # a sum is quicker, but can overflow
        place = tuple((~values.isfinite()).nonzero()[0].tolist())
        raise InputError(
            f"{what} is {values[place].item()} at node {place[-2]}, column {place[-1]}. It must be finite."
        )
    return tensor


def with_velocity(graph: Graph, fields: Sequence[ODEFunc], u0: Tensor, velocity: Any) -> tuple[Tensor, Tensor]:
    """`u0` and the velocity, broadcast against each other."""
    v0 = node_values(graph, velocity, "The velocity", u0.is_complex(), u0.ndim == 3).to(u0.device)
    if u0.shape[-1] != v0.shape[-1] and 1 not in (u0.shape[-1], v0.shape[-1]):
        raise InputError(
            f"The signal has {u0.shape[-1]} columns and the velocity has {v0.shape[-1]}. They must be equal, or one."
        )
    if v0.ndim == 3 and len(v0) != len(u0):
        raise InputError(
            f"u0 is a batch of {len(u0)} starts, and the velocity a batch of {len(v0)}. They must be equal."
        )
    u0, v0 = torch.broadcast_tensors(u0, v0)
    if u0.numel() and not any(uses_velocity(field, u0.shape[-2:]) for field in fields):
        raise SettingError(
            f"A velocity was given, but {type(fields[0]).__name__} does not use one. Drop it, or use 'wave'."
        )
    return u0, v0
