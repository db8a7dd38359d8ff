"""Find the entries of a block that lie within K hops of their source, and sum their powers into moments.

Shell k of a source is the nodes at exactly k hops from it. The first shell also holds the source itself.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.blocks import SourceBlock
from dymag_ode.graph.pattern import Index, Pattern
from dymag_ode.graph.product import Matrix
from dymag_ode.kernels.shells import find_shells

MOMENT_COPIES = 8  # of a chunk's moments, alive at once while they are summed, checked and pooled


class Shells(NamedTuple):
    entries: Tensor  # [pairs]: flat positions in the block's [nodes, columns]
    pattern: Pattern  # [sources · K, pairs]: which pairs make up each shell
    hops: int

    @classmethod
    def find(cls, pattern: Pattern, block: SourceBlock, source_nodes: Index, hops: int, device: torch.device) -> Shells:
        """For the block whose members start at `source_nodes`. `pattern` is the whole graph's."""
        found, bounds = (
            np.empty(len(block.nodes) * block.width, np.int64),
            np.zeros(len(source_nodes) * hops + 1, np.int64),
        )
        scratch = np.zeros(pattern.num_rows, np.int64)
        find_shells(pattern.indptr, pattern.src, source_nodes, hops, scratch, found, bounds)
        scratch[block.nodes] = np.arange(len(block.nodes)) * block.width
        entries = scratch[found[: bounds[-1]]] + np.repeat(block.columns, np.diff(bounds[::hops]))
        return cls(torch.from_numpy(entries).to(device), Pattern(bounds, np.arange(len(entries)), len(entries)), hops)

    def moments(self, u: Tensor, count: int) -> Tensor:
        """From `u` `[T, pairs]` at the entries, the sums of |u|¹..|u|ᶜᵒᵘⁿᵗ: `[sources, T, K, M]` in float64."""
        size = u.abs().T.to(torch.float64, memory_format=torch.contiguous_format)
        return power_sums(self.pattern, size, count).unflatten(0, (-1, self.hops)).cumsum(1).transpose(1, 2)

    def snapshot_moments(self, u: Tensor, count: int) -> Tensor:
        """`moments`, from the block's whole snapshots `[T, nodes, columns]`."""
        return self.moments(u.flatten(1).index_select(1, self.entries), count)


def power_sums(groups: Pattern, values: Tensor, count: int, scale: Tensor | None = None) -> Tensor:
    """The sums of the powers 1..count of `values` `[items, ...]` over each group: `[groups, ..., count]`.

    `scale` has a factor for each entry of `groups`, which is applied before the powers are taken.
    """
    ones, power, sums = values.new_ones(len(groups.src)), values, []
    for order in range(count):
        power = power * values if order else values
        sums.append(Matrix(groups, ones if scale is None else scale ** (order + 1))(power))
    return torch.stack(sums, -1)
