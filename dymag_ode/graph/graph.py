"""The one validated graph type, which is also what a field's `rhs` receives."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import FieldError, InputError
from dymag_ode.graph import laplacian as laplacians
from dymag_ode.graph.attributes import Attributes
from dymag_ode.graph.conventions import undirected
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.graph.order import ArcOrder
from dymag_ode.graph.pattern import Index, Pattern, ranges
from dymag_ode.graph.product import Operator, product


@dataclass(eq=False, repr=False)
class Graph:
    """The graph that a field's `rhs` receives: one graph, or the disjoint union of many. The library builds it.

    An arc is an edge in one direction, so an undirected edge is two arcs, and a self-loop is one. The arcs that were
    given keep their order, and those that were added by mirroring follow them.

    A field may use `laplacian`, `adjacency`, `aggregate`, `softmax`, `pool`, `num_nodes`, `batch`, `src`, `dst`,
    `weight`, `degree`, `node`, `edge` and `prepared`. They are on the solve's device and in its precision. A method
    that is given a tensor with the wrong number of rows raises a `FieldError`.

    Examples:
        >>> class Consensus(dm.ODEFunc):
        ...     def rhs(self, t, state, graph: dm.Graph):
        ...         return graph.aggregate(graph.weight * (state[graph.src] - state[graph.dst]))
        >>> dm.solve(nx.path_graph(2), Consensus(), [1.0, 0.0]).u[-1, :, 0].round(decimals=2)
        tensor([0.5000, 0.5000])
    """

    pattern: Pattern  # the arcs, sorted by destination
    weights: Tensor | None  # in the pattern's order, float64 on the host; None is all ones
    order: ArcOrder
    ptr: Index  # graph g holds the nodes ptr[g]:ptr[g + 1]
    node: Attributes
    arc_attributes: Attributes  # in the pattern's order
    kind: Laplacian
    directed: bool
    device: torch.device
    dtype: torch.dtype = torch.float64
    symmetrize: Symmetrize | None = None
    has_loops: bool = False
    negative: str = ""  # names a negative weight, if there is one
    undeclared: str = ""  # names an arc that was mirrored, though a solve's caller may have meant it one way
    is_seen_by_plug_in: bool = False  # a user's field may hold a tensor in the order of the given arcs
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
        """Where each arc starts, `[arcs]`."""
        self._warn_if_arcs_were_lost()
        return self._edge_index[0]

    @property
    def dst(self) -> Tensor:
        """Where each arc ends, `[arcs]`."""
        self._warn_if_arcs_were_lost()
        return self._edge_index[1]

    @cached_property
    def batch(self) -> Tensor:
        """Each node's graph, `[nodes]`."""
        return torch.from_numpy(self.input_numbers[self.membership]).to(self.device)

    @cached_property
    @torch.enable_grad()
    def weight(self) -> Tensor:
        """`[arcs, 1]`"""
        entries = torch.from_numpy(self.order.entries).to(self.device)
        return self._sorted_weight.index_select(0, entries)[:, None]

    @cached_property
    def edge(self) -> Attributes:
        """`edge[name]` is the input's attribute, with a row for each arc."""
        self._require_known_direction()
        return self.arc_attributes.select(self.order.entries)

    @cached_property
    @torch.enable_grad()
    def degree(self) -> Tensor:
        """The summed weight into each node, a self-loop's included, `[nodes, 1]`."""
        self._require_known_direction()
        return laplacians.degrees(self.pattern, self.weights).to(self.device, self.dtype)[:, None]

    def laplacian(self, u: Tensor) -> Tensor:
        """Lu, for `u` `[nodes, columns]`. Self-loops play no part."""
        return self._placed_operator(self._rows(u, self.num_nodes, "laplacian"), exact=True)

    def adjacency(self, u: Tensor, weight: Tensor | None = None) -> Tensor:
        """Σⱼ wⱼ→ᵢ uⱼ, for `u` `[nodes, columns]`. `weight` `[arcs, 1]` or `[arcs, columns]` replaces the graph's."""
        u = self._rows(u, self.num_nodes, "adjacency")
        if weight is None:
            return product(self.pattern, self._sorted_weight, u, exact=True)
        self._require_known_direction()
        self._warn_if_arcs_were_lost()
        weight = self._rows(weight, self.num_arcs, "adjacency's weight")
        if weight.numel() == self.num_arcs and not weight.is_complex():
            values = weight.reshape(-1).index_select(0, self.order.incidence.tensor("src", weight.device))
            return product(self.pattern, values, u, exact=True)
        return self.aggregate((weight[:, None] if weight.ndim < u.ndim else weight) * u[self._edge_index[0]])

    def aggregate(self, messages: Tensor) -> Tensor:
        """The sum over the arcs into each node: `[arcs, ...]` to `[nodes, ...]`."""
        self._require_known_direction()
        return product(self.order.incidence, self._ones, self._rows(messages, self.num_arcs, "aggregate"), exact=True)

    def softmax(self, scores: Tensor) -> Tensor:
        """The softmax of `scores` `[arcs, ...]` over the arcs into each node."""
        dst = self._edge_index[1]
        largest = largest_by_group(self._rows(scores, self.num_arcs, "softmax").detach(), dst, self.num_nodes)
        shares = (scores - largest.index_select(0, dst)).exp()
        return shares / self.aggregate(shares).index_select(0, dst)

    def pool(self, u: Tensor, reduce: Literal["mean", "sum", "max"] = "mean") -> Tensor:
        """For each node, the mean, sum or maximum of `u` `[nodes, ...]` over its own graph, in the shape of `u`."""
        if reduce not in ("mean", "sum", "max"):
            raise FieldError(f"graph.pool cannot reduce by {reduce!r}. Choose from: mean, sum, max.")
        u, owner = self._rows(u, self.num_nodes, "pool"), self._members.tensor("dst", self.device)
        if reduce == "max":
            return largest_by_group(u, owner, self.num_graphs).index_select(0, owner)
        sizes = self._members.tensor("counts", self.device).to(self.dtype)
        shares = (1 / sizes if reduce == "mean" else torch.ones_like(sizes)).index_select(0, owner)
        return product(self._members, shares, u, exact=True).index_select(0, owner)

    @property
    def was_pooled(self) -> bool:
        """Whether a field has called `pool` on this view."""
        return "_members" in vars(self)

    @staticmethod
    def _rows(tensor: Tensor, count: int, method: str) -> Tensor:
        if tensor.shape[:1] != (count,):
            raise FieldError(
                f"graph.{method} needs a tensor of shape [{count}, ...], but got {list(tensor.shape)}. "
                "Pass one component of the state at a time."
            )
        return tensor

    def _require_known_direction(self) -> None:
        if self.undeclared:
            raise InputError(
                f"This field reads the arcs, and {self.undeclared} is given one way only, in a graph that does not say "
                "whether it is directed. Pass directed=True to follow the arcs, or directed=False to mirror them."
            )

    def _warn_if_arcs_were_lost(self) -> None:
        if not self.is_seen_by_plug_in:
            return
        self.is_seen_by_plug_in = False  # once is enough
        if lost := sum(count for rule, count in self.cleaning.items() if rule != "mirrored"):
            warnings.warn(
                f"{lost:,} of the given arcs were merged or dropped, as repeats, zero weights or self-loops, so "
                "graph.src and graph.dst do not line up with edge_index. If the field holds a value for each given "
                "arc, make it an attribute of the graph, and read graph.edge[name].",
                stacklevel=3,
            )

    @cached_property
    def _edge_index(self) -> Tensor:
        self._require_known_direction()
        return torch.from_numpy(np.stack([self.pattern.src, self.pattern.dst]).take(self.order.entries, 1)).to(
            self.device
        )

    @cached_property
    @torch.enable_grad()
    def _sorted_weight(self) -> Tensor:
        self._require_known_direction()
        return self._ones if self.weights is None else self.weights.to(self.device, self.dtype)

    @cached_property
    def _ones(self) -> Tensor:
        return torch.ones(self.num_arcs, dtype=self.dtype, device=self.device)

    @cached_property
    def _members(self) -> Pattern:
        """Graphs by nodes."""
        return Pattern(self.ptr, np.arange(self.num_nodes), self.num_nodes)

    def _without_loops(self) -> tuple[Pattern, Tensor | None]:
        if not self.has_loops:
            return self.pattern, self.weights
        src, dst = self.pattern.src, self.pattern.dst
        pattern = Pattern.from_sorted(dst[src != dst], src[src != dst], self.num_nodes)
        return pattern, None if self.weights is None else self.weights[torch.from_numpy(src != dst)]

    @cached_property
    def _simple(self) -> tuple[Pattern, Tensor | None]:
        """The graph without self-loops or directions."""
        if not (self.directed or self.has_loops):
            return self.pattern, self.weights
        with torch.enable_grad():
            return undirected(*self._without_loops(), self.symmetrize) if self.directed else self._without_loops()

    @property
    def has_known_spectrum(self) -> bool:
        """Whether the Laplacian's eigenvalues are real and not negative, as a Chebyshev series needs."""
        return self.kind == "sym" or not (self.directed or self.negative)

    @cached_property
    def operator(self) -> Operator:
        """L in float64 on the host."""
        if self.negative and self.kind != "combinatorial":
            raise InputError(
                f"{self.negative} The {self.kind} Laplacian takes no negative weight. Pass laplacian='combinatorial', "
                "or use a field on graph.adjacency, such as Sprott; weight=None ignores weights."
            )
        with torch.enable_grad():
            arcs = self._without_loops() if self.directed and self.kind != "sym" else self._simple
            return laplacians.laplacian(*arcs, self.kind)

    @cached_property
    @torch.enable_grad()
    def _placed_operator(self) -> Operator:
        return self.operator.to(self.device, self.dtype)

    @cached_property
    def membership(self) -> Index:
        """Each node's graph, counted within this `Graph`."""
        return np.repeat(np.arange(self.num_graphs), np.diff(self.ptr))

    @property
    def input_numbers(self) -> Index:
        """Each graph's place in the input that it came from."""
        return np.arange(self.num_graphs) if self.graph_ids is None else self.graph_ids

    @cached_property
    def hops(self) -> Pattern:
        """The symmetric pattern that hops follow: no directions, no self-loops, and no arcs of zero weight."""
        if self.weights is None or (live := self.weights.detach().numpy() != 0).all():
            return self._simple[0]
        matrix = self.pattern.to_scipy(live & (self.pattern.src != self.pattern.dst))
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
        node, arcs = self.node.to(device, dtype), self.arc_attributes.to(device, dtype)
        return replace(self, node=node, arc_attributes=arcs, device=device, dtype=dtype, prepared={})

    def representative(self) -> "Graph":
        """The graph of the union that has the most arcs and nodes."""
        return self.select((np.diff(self.pattern.indptr[self.ptr]) + np.diff(self.ptr)).argmax(keepdims=True))

    def nodes_of(self, graphs: Index) -> Index:
        return ranges(self.ptr[graphs], self.ptr[graphs + 1] - self.ptr[graphs])

    def rebuilt(self, pattern: Pattern, ptr: Index, nodes: Index, arcs: Index, ids: Index | None = None) -> "Graph":
        """Another graph, whose nodes and arcs take their attributes from these `nodes` and entries `arcs`."""
        return replace(
            self,
            pattern=pattern,
            weights=None if self.weights is None else self.weights[torch.from_numpy(arcs)],
            order=self.order.select(pattern, arcs),
            ptr=ptr,
            node=self.node.select(nodes),
            arc_attributes=self.arc_attributes.select(arcs),
            graph_ids=ids,
        )

    def select(self, graphs: Index) -> "Graph":
        """Some whole graphs of the union, which must be sorted."""
        if len(graphs) == self.num_graphs:
            return self
        nodes = self.nodes_of(graphs)
        counts = self.pattern.counts[nodes]
        arcs, shift = ranges(self.pattern.indptr[nodes], counts), np.repeat(nodes - np.arange(len(nodes)), counts)
        pattern = Pattern(np.append(0, counts.cumsum()), self.pattern.src[arcs] - shift)
        ptr = np.append(0, np.cumsum(self.ptr[graphs + 1] - self.ptr[graphs]))
        return self.rebuilt(pattern, ptr, nodes, arcs, graphs if self.graph_ids is None else self.graph_ids[graphs])


def largest_by_group(values: Tensor, group: Tensor, count: int) -> Tensor:
    """The largest of the rows of `values` in each of `count` groups."""
    index = group.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    return values.new_full((count, *values.shape[1:]), -torch.inf).scatter_reduce(0, index, values, "amax")
