"""Waveforms of a non-linear field, which need a solve from every node. Only a block of them is held at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.features.accuracy import CHECKED_ENTRIES
from dymag_ode.features.engine import MomentEngine
from dymag_ode.features.options import FeatureOptions
from dymag_ode.features.sources import Sources
from dymag_ode.graph.attributes import place
from dymag_ode.graph.blocks import SourceBlock
from dymag_ode.graph.graph import Graph, largest_by_group
from dymag_ode.graph.memory import require_memory
from dymag_ode.graph.pattern import Index, ranges
from dymag_ode.integrate.footprint import solve_bytes
from dymag_ode.integrate.options import SolveOptions
from dymag_ode.integrate.routes import DirectPlan


@dataclass(frozen=True)
class _Carriers(Sources):
    """Unit Diracs, each of whose responses carries a row of the signal."""

    signal: Tensor = field(kw_only=True)  # [sources, C]

    def __getitem__(self, members: Index) -> _Carriers:
        return _Carriers(self.nodes[members], signal=self.signal[torch.from_numpy(members)])

    @property
    def needs_gradient(self) -> bool:
        return torch.is_grad_enabled() and self.signal.requires_grad


class _WaveformEngine(MomentEngine):
    """Solves and checks blocks as the features do. In place of moments, a block gives its share of the waveforms.

    A share has a row for each node of the block. Where the check sorts graphs out of a block, it picks rows by source,
    which is the same: those blocks hold every source of their graphs, in the order of the nodes.
    """

    sources: _Carriers

    @cached_property
    def _parts(self) -> Index:
        """Where a field does not rest at zero, a Dirac's response covers its whole graph, connected or not."""
        return self.graph.membership

    @cached_property
    def _entries(self) -> int:
        """Enough that no graph which is checked whole is split."""
        return max(super()._entries, 8 * CHECKED_ENTRIES)

    def moments(self, block: SourceBlock, u: Tensor) -> Tensor:
        return self._share(block, self.sources, u)

    def _reduction(self, block: SourceBlock, plan: DirectPlan, sources: Any) -> Callable[[Tensor], Tensor]:
        entries = len(block.nodes) * block.width
        self._reserve(block, solve_bytes(self.planner, plan, entries, entries, entries), entries)
        return partial(self._share, block, sources)

    def _share(self, block: SourceBlock, sources: _Carriers, u: Tensor) -> Tensor:
        """`[nodes, T, C]` from the responses `[T, nodes, width]`: one padded matrix product for each graph."""
        sizes = np.diff(self.graph.ptr)[block.graphs]
        graphs, longest = len(sizes), int(sizes.max())
        rows = torch.from_numpy(ranges(np.arange(graphs) * longest, sizes)).to(u.device)
        slots = torch.from_numpy(block.graphs.searchsorted(self.owners[block.members]) * block.width + block.columns)
        u, x = place(u, u.device, torch.float64).transpose(0, 1), sources[block.members].signal
        responses = u.new_zeros(graphs * longest, *u.shape[1:]).index_copy(0, rows, u)
        carried = u.new_zeros(graphs * block.width, x.shape[1]).index_copy(0, slots.to(u.device), x.to(u))
        share = responses.view(graphs, -1, block.width) @ carried.view(graphs, block.width, -1)
        return share.view(graphs * longest, -1, x.shape[1]).index_select(0, rows)

    def feature_errors(self, block: SourceBlock, h: Tensor, exact: Tensor) -> np.ndarray:
        """Each node's largest error, relative to the largest signal or waveform of that column and graph."""

        def largest(values: Tensor, owners: Index) -> Tensor:
            group = torch.from_numpy(block.graphs.searchsorted(owners)).to(exact.device)
            return largest_by_group(values.to(exact.device, torch.float64), group, len(block.graphs))

        owners = self.graph.membership[block.nodes]
        signal = largest(self.sources[block.members].signal.abs(), self.owners[block.members])
        size = torch.maximum(signal, largest(exact.abs().amax(1), owners))
        errors = (h - exact).abs().amax(1) / size[torch.from_numpy(block.graphs.searchsorted(owners))]
        return errors.nan_to_num(0).amax(1).numpy(force=True)


def dirac_convolution(graph: Graph, field: ODEFunc, x: Tensor, options: SolveOptions, device: torch.device) -> Tensor:
    """`[nodes, T, C]` in double precision, for a graph that has nodes."""
    shape = graph.num_nodes, options.num_times, x.shape[1]
    what = f"{shape[1]:,} snapshots of {shape[0]:,} nodes by {shape[2]:,} columns"
    require_memory(24 * shape[1] * x.numel(), what, "Ask for fewer times or columns at once.", device)
    sources = _Carriers(np.arange(graph.num_nodes)[:, None], signal=x)
    settings = FeatureOptions.model_construct(**dict(options), hops=1, moments=1)
    total = None
    for members, share in _WaveformEngine(graph, field, sources, settings, device, options.dtype).moment_chunks():
        nodes = torch.from_numpy(graph.nodes_of(np.unique(graph.membership[members]))).to(device)
        total = (share.new_zeros(shape) if total is None else total).index_put_((nodes,), share, accumulate=True)
    assert total is not None
    return total
