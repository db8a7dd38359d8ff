"""The one validated graph type, which is also what a field's `rhs` receives."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import FieldError, SettingError
from dymag_ode.graph import laplacian as laplacians
from dymag_ode.graph.attributes import Attributes
from dymag_ode.graph.options import Laplacian
from dymag_ode.graph.pattern import Index, Pattern, ranges
from dymag_ode.graph.product import Operator, product


@dataclass(eq=False, repr=False)
class Graph:
    """One graph, or the disjoint union of many. An undirected edge is two arcs.

    A field may use `laplacian`, `adjacency`, `aggregate`, `softmax`, `num_nodes`, `batch`, `src`, `dst`, `weight`,
    `degree`, `node`, `edge` and `prepared`. They are on the solve's device and in its precision.
    """

    pattern: Pattern
    weights: Tensor | None  # [arcs], float64 on the host; None is all ones
    ptr: Index  # graph g holds the nodes ptr[g]:ptr[g + 1]
    node: Attributes
    edge: Attributes
    kind: Laplacian
    directed: bool
    device: torch.device
    dtype: torch.dtype = torch.float64
    graph_ids: Index | None = None  # in a part of a batch, each graph's place in the whole
    prepared: dict[str, Tensor] = field(default_factory=dict)
    cleaning: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Graph(graphs={self.num_graphs}, nodes={self.num_nodes}, arcs={self.num_arcs})"

    @property
    def num_nodes(self) -> int:
        return self.pattern.num_rows

    @property
    def num_arcs(self) -> int:
        return len(self.pattern.src)

    @property
    def num_graphs(self) -> int:
        return len(self.ptr) - 1

    @property
    def src(self) -> Tensor:
        """`[arcs]`"""
        return self.pattern.tensor("src", self.device)

    @property
    def dst(self) -> Tensor:
        """`[arcs]`, in increasing order."""
        return self.pattern.tensor("dst", self.device)

    @cached_property
    def batch(self) -> Tensor:
        """Each node's graph, `[nodes]`."""
        ids = self.membership if self.graph_ids is None else self.graph_ids[self.membership]
        return torch.from_numpy(ids).to(self.device)

    @cached_property
    @torch.enable_grad()
    def weight(self) -> Tensor:
        """`[arcs, 1]`"""
        weights = torch.ones(self.num_arcs) if self.weights is None else self.weights
        return weights.to(self.device, self.dtype)[:, None]

    @cached_property
    @torch.enable_grad()
    def degree(self) -> Tensor:
        """The summed weight into each node, `[nodes, 1]`."""
        return laplacians.degrees(self.pattern, self.weights).to(self.device, self.dtype)[:, None]

    def laplacian(self, u: Tensor) -> Tensor:
        """Lu, for `u` `[nodes, columns]`."""
        return self._placed_operator(self._rows(u, self.num_nodes, "laplacian"))

    def adjacency(self, u: Tensor, weight: Tensor | None = None) -> Tensor:
        """Σⱼ wⱼ→ᵢ uⱼ, for `u` `[nodes, columns]`. `weight` `[arcs, 1]` or `[arcs, columns]` replaces the graph's."""
        u = self._rows(u, self.num_nodes, "adjacency")
        weight = self.weight if weight is None else self._rows(weight, self.num_arcs, "adjacency's weight")
        if weight.numel() == self.num_arcs and not weight.is_complex():
            return product(self.pattern, weight.reshape(-1), u)
        return self.aggregate((weight[:, None] if weight.ndim < u.ndim else weight) * u[self.src])

    def aggregate(self, messages: Tensor) -> Tensor:
        """The sum over the arcs into each node: `[arcs, ...]` to `[nodes, ...]`."""
        return product(self.pattern.incidence, self._ones, self._rows(messages, self.num_arcs, "aggregate"))

    def softmax(self, scores: Tensor) -> Tensor:
        """The softmax of `scores` `[arcs, ...]` over the arcs into each node."""
        from torch_geometric.utils import softmax

        return softmax(self._rows(scores, self.num_arcs, "softmax"), self.dst, num_nodes=self.num_nodes)

    @staticmethod
    def _rows(tensor: Tensor, count: int, method: str) -> Tensor:
        if tensor.shape[:1] != (count,):
            raise FieldError(
                f"graph.{method} needs a tensor of shape [{count}, ...], but got {list(tensor.shape)}. "
                "Pass one component of the state at a time."
            )
        return tensor

    @cached_property
    def _ones(self) -> Tensor:
        return torch.ones(self.num_arcs, dtype=self.dtype, device=self.device)

    @cached_property
    def operator(self) -> Operator:
        """L in float64 on the host."""
        if self.directed:
            raise SettingError(
                "This field uses the Laplacian, which is not defined for directed=True. Drop that keyword (with "
                "symmetrize='mean' if the two directions differ), or use a field on graph.adjacency, such as Sprott."
            )
        with torch.enable_grad():
            return laplacians.laplacian(self.pattern, self.weights, self.kind)

    @cached_property
    @torch.enable_grad()
    def _placed_operator(self) -> Operator:
        return self.operator.to(self.device, self.dtype)

    @cached_property
    def membership(self) -> Index:
        """Each node's graph, counted within this `Graph`."""
        return np.repeat(np.arange(self.num_graphs), np.diff(self.ptr))

    @cached_property
    def hops(self) -> Pattern:
        """The symmetric pattern that hops follow: no directions, and no arcs of zero weight."""
        live = None if self.weights is None else self.weights.detach().numpy() != 0
        if not self.directed and (live is None or live.all()):
            return self.pattern
        matrix = self.pattern.to_scipy(live)
        matrix = matrix + matrix.T  # SciPy's sum stores no zeros
        return Pattern(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64))

    @property
    def needs_gradient(self) -> bool:
        return self.weights is not None and self.weights.requires_grad

    @cached_property
    def is_weighted_throughout(self) -> bool:
        """Whether each graph that has arcs has a weight other than one, so that none could have come without them."""
        if self.weights is None or not self.num_arcs:
            return False
        owners = self.membership[self.pattern.dst]
        return bool(np.array_equal(np.unique(owners), np.unique(owners[self.weights.detach().numpy() != 1])))

    def with_laplacian(self, kind: Laplacian) -> "Graph":
        return self if kind == self.kind else replace(self, kind=kind)

    def to(self, device: torch.device, dtype: torch.dtype) -> "Graph":
        """The view that a field sees in a solve on this device and in this precision."""
        node, edge = self.node.to(device, dtype), self.edge.to(device, dtype)
        return replace(self, node=node, edge=edge, device=device, dtype=dtype, prepared={})

    def representative(self) -> "Graph":
        """The graph of the union that has the most arcs and nodes."""
        return self.select((np.diff(self.pattern.indptr[self.ptr]) + np.diff(self.ptr)).argmax(keepdims=True))

    def nodes_of(self, graphs: Index) -> Index:
        return ranges(self.ptr[graphs], self.ptr[graphs + 1] - self.ptr[graphs])

    def select(self, graphs: Index) -> "Graph":
        """Some whole graphs of the union, which must be sorted."""
        if len(graphs) == self.num_graphs:
            return self
        nodes = self.nodes_of(graphs)
        counts = self.pattern.counts[nodes]
        arcs, shift = ranges(self.pattern.indptr[nodes], counts), np.repeat(nodes - np.arange(len(nodes)), counts)
        pattern = Pattern(np.append(0, counts.cumsum()), self.pattern.src[arcs] - shift)
        return replace(
            self,
            pattern=pattern,
            weights=None if self.weights is None else self.weights[torch.from_numpy(arcs)],
            ptr=np.append(0, np.cumsum(self.ptr[graphs + 1] - self.ptr[graphs])),
            node=self.node.select(nodes),
            edge=self.edge.select(arcs),
            graph_ids=graphs if self.graph_ids is None else self.graph_ids[graphs],
        )
