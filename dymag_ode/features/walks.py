"""Compute the random-walk encoding of a large graph, a block of nodes at a time, on the part that they reach."""

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import LimitError
from dymag_ode.graph.blocks import ball, local_rank
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index, Pattern
from dymag_ode.graph.product import Matrix
from dymag_ode.kernels.simd import BLOCK

WALK_LENGTH = 20
_REACH = WALK_LENGTH // 2  # a walk that goes farther has no time to return
MAX_VISITS = 10**10  # the arcs within `_REACH` hops of a node, summed over the nodes
_SAMPLED_BLOCKS = 8


def _reached(hops: Pattern, starts: Index) -> Index:
    nodes = ball(hops, starts, _REACH, hops.num_rows // 2)
    return np.arange(hops.num_rows) if nodes is None else nodes


def _require_feasible(hops: Pattern, blocks: list[Index]) -> None:
    sample = blocks[:: max(len(blocks) // _SAMPLED_BLOCKS, 1)]
    arcs = np.mean([hops.counts[_reached(hops, starts)].sum() for starts in sample])
    if arcs * hops.num_rows > MAX_VISITS:
        raise LimitError(
            f"The input `random_walk` would follow about {arcs:,.0f} arcs from each of a graph's {hops.num_rows:,} "
            f"nodes; the limit is {MAX_VISITS:,} in all. Remove it from model.inputs, or choose another model."
        )


def return_chances(graph: Graph) -> Tensor:
    """The chance that a walk of 1..`WALK_LENGTH` steps returns, `[nodes, WALK_LENGTH]`.

    The powers of D⁻¹A have the same diagonal as those of the symmetric S = D^-½·A·D^-½, and Sᵃ⁺ᵇ[i, i] is the dot
    product of the columns Sᵃ[i] and Sᵇ[i]. So half the steps are enough.
    """
    hops = graph.hops
    blocks = np.split(np.argsort(local_rank(graph)), range(BLOCK, graph.num_nodes, BLOCK))
    _require_feasible(hops, blocks)
    whole = torch.from_numpy((hops.counts[hops.src] * hops.counts[hops.dst]) ** -0.5).float()
    chances = torch.empty(graph.num_nodes, WALK_LENGTH)
    for starts in blocks:
        nodes, pattern, values = _reached(hops, starts), hops, whole
        if len(nodes) < graph.num_nodes:
            pattern, entries = hops.restrict(nodes)
            values = whole[entries]
        column, sums = torch.zeros(len(nodes), len(starts)), []
        column[np.searchsorted(nodes, starts), np.arange(len(starts))] = 1
        for _ in range(_REACH):
            before, column = column, Matrix(pattern, values)(column)
            sums += [(before * column).sum(0), column.square().sum(0)]
        chances[starts] = torch.stack(sums, 1)
    return chances
