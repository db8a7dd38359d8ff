"""Gather the chunks of features into one tensor, with a row for each source or summed over each graph."""

import math

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.tensors import tensors_in
from dymag_ode.errors import SolverError
from dymag_ode.features.engine import MAX_CHUNK_VALUES
from dymag_ode.features.rows import FeatureChunk, FeatureRows
from dymag_ode.features.shells import MOMENT_COPIES, power_sums
from dymag_ode.graph.derivatives import as_array
from dymag_ode.graph.inputs import CPU
from dymag_ode.graph.memory import require_memory
from dymag_ode.graph.pattern import Index, Pattern


def _peak_bytes(shape: tuple[int, ...], rows: FeatureRows) -> int:
    """The memory of the result and of one chunk; with gradients, also what the backward pass keeps of every value."""
    size, values = math.prod(shape) * rows.dtype.itemsize, len(rows.source_nodes) * math.prod(rows.shape)
    is_pooled = len(shape) > 1 + len(rows.shape)
    in_flight = 8 * (MOMENT_COPIES + 2 * rows.options.orders * is_pooled) * min(values, MAX_CHUNK_VALUES)
    if values < MAX_CHUNK_VALUES or not _needs_gradient(rows):
        return size + in_flight
    return 2 * size + in_flight + values * rows.dtype.itemsize * (rows.options.orders if is_pooled else 1)


def _needs_gradient(rows: FeatureRows) -> bool:
    held = [rows.signal, rows.velocity, rows.options.times, rows.graph.weights, *tensors_in(rows.fields)]
    return torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in held)


def _zeros(shape: tuple[int, ...], rows: FeatureRows) -> Tensor:
    """Room for the result, with its first two axes as one."""
    what = f"Features of shape {list(shape)}"
    remedy = "Ask for fewer times, hops or signal columns, or for some of the nodes or graphs at a time."
    require_memory(_peak_bytes(shape, rows), what, remedy, rows.device)
    shape = (shape[0] * shape[1], *shape[2:])
    if rows.device != CPU:
        return torch.zeros(shape, dtype=rows.dtype, device=rows.device)
    # NumPy asks the system for large pages that are already zero; torch would write to each small one.
    return torch.from_numpy(np.zeros(shape, np.float32 if rows.dtype == torch.float32 else np.float64))


def _finite(h: Tensor) -> Tensor:
    if not (np.isfinite(as_array(h)).all() if h.is_cpu else h.isfinite().all()):  # NumPy's is much faster
        remedy = "Scale the signal down" + ", or pass dtype=torch.float64" * (h.dtype == torch.float32)
        raise SolverError(f"The features overflow {h.dtype}, since they are powers of the response. {remedy}.")
    return h


def _part(out: Tensor, hops: slice | None) -> Tensor:
    """Some of the K axis, or all. All is no view, since autograd copies a tensor for each write to a view of it."""
    return out if hops is None else out[:, :, hops]


def stacked(rows: FeatureRows) -> Tensor:
    """The features with a row for each source, `[rows, R, T, K, M]`."""
    out = _zeros((len(rows.source_nodes), *rows.shape), rows)
    for hops, chunk in rows.chunks():
        h = chunk.moments()
        h = _finite(h if h.dtype == rows.dtype else h.to(rows.dtype))
        if h.shape == out.shape and rows.shape[0] == 1 and not np.count_nonzero(chunk.rows[1:] < chunk.rows[:-1]):
            out = h.contiguous()  # the only chunk, as for one small graph
            continue
        part, index = _part(out, hops), torch.from_numpy(chunk.rows * rows.shape[0] + chunk.columns).to(rows.device)
        # The backward pass of a copy would clone the whole gradient for each chunk.
        (part.index_add_ if h.requires_grad or out.requires_grad else part.index_copy_)(0, index, h)
    return out.view(len(rows.source_nodes), *rows.shape)


def pooled(rows: FeatureRows) -> Tensor:
    """The power sums of the features over each graph, `[graphs, R, T, K, M, S]`, added up chunk by chunk."""
    graph, orders = rows.graph, rows.options.orders
    out = _zeros((graph.num_graphs, *rows.shape, orders), rows)
    for hops, chunk in rows.chunks():
        owners = graph.membership[rows.source_nodes[chunk.rows, 0]] * rows.shape[0] + chunk.columns
        order = np.argsort(owners, kind="stable")
        groups, starts = np.unique(owners[order], return_index=True)
        sums = _summed(chunk, order, np.append(starts, len(order)), orders)
        _part(out, hops).index_add_(0, torch.from_numpy(groups).to(rows.device), _finite(sums))
    return out.view(graph.num_graphs, *rows.shape, orders)


def _summed(chunk: FeatureChunk, order: Index, bounds: Index, orders: int) -> Tensor:
    """The power sums of each run of the chunk's items, taken in `order`. A scaling weights the sums, to save memory."""
    if chunk.scaling is None:
        return power_sums(Pattern(bounds, order, len(order)), chunk.h, orders)
    groups = Pattern(bounds, chunk.scaling.units[order], len(chunk.h))
    scales = chunk.scaling.factors[torch.from_numpy(order)].unbind(1)
    by_moment = zip(chunk.h.unbind(-1), scales, strict=True)
    return torch.stack([power_sums(groups, h.contiguous(), orders, scale) for h, scale in by_moment], -2)
