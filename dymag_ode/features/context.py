"""Compute the `context` entries of the features: the whole signal is evolved at once, and read at each source.

A source's own response cannot see which values lie near it, or their sign. This can.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.features.engine import MAX_CHUNK_VALUES
from dymag_ode.features.options import FeatureOptions
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index
from dymag_ode.integrate.evolve import evolve

# A large graph is written out block after block with the same options, and every block needs this solve.
_SOLVED: WeakKeyDictionary[Graph, tuple[FeatureOptions, dict[ODEFunc, Tensor]]] = WeakKeyDictionary()


def evolved(
    graph: Graph, field: ODEFunc, u0: Tensor | None, v0: Tensor | None, options: FeatureOptions, device: torch.device
) -> Tensor:
    """The real part of the snapshots, `[T, nodes, R]`. Without a signal, every node starts at one."""
    if graph not in _SOLVED or _SOLVED[graph][0] is not options:
        _SOLVED[graph] = options, {}
    kept = {} if torch.is_grad_enabled() else _SOLVED[graph][1]
    if field not in kept:
        start = torch.ones(graph.num_nodes, 1) if u0 is None else u0
        kept[field] = evolve(graph, field, start, v0, options, device).u.real
    return kept[field]


def context_chunks(u: Tensor, source_nodes: Index, moments: int) -> Iterator[tuple[Index, Index, Tensor]]:
    """Chunks of rows, their columns, and u¹..uᴹ summed over each row's source nodes, `[items, T, 1, M]`."""
    times, _, channels = u.shape
    count = max(MAX_CHUNK_VALUES // (times * channels * moments), 1)
    for first in range(0, len(source_nodes), count):
        rows = np.arange(first, min(first + count, len(source_nodes)))
        values = u[:, torch.from_numpy(source_nodes[rows]).to(u.device)].double()
        powers = torch.stack([(values**moment).sum(2) for moment in range(1, moments + 1)], -1)
        chunk = powers.permute(1, 2, 0, 3).reshape(-1, times, 1, moments)
        yield rows.repeat(channels), np.tile(np.arange(channels), len(rows)), chunk
