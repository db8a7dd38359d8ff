"""What the library keeps of a validated graph: its arcs and weights, its Laplacian, and ways to take part of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import InputError
from dymag_ode.graph import laplacian as laplacians
from dymag_ode.graph.attributes import Attributes
from dymag_ode.graph.conventions import undirected
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.graph.order import ArcOrder
from dymag_ode.graph.pattern import Index, Pattern, ranges
from dymag_ode.graph.product import Operator


@dataclass(eq=False, repr=False)
class GraphStructure:
    """The data behind a `Graph`, which adds the operations that a field may call."""

    pattern: Pattern  # the arcs, sorted by destination
    weights: Tensor | None  # in the pattern's order, float64 on the host; None is all ones
    order: ArcOrder
    ptr: Index  # graph g holds the nodes ptr[g]:ptr[g + 1]
    node: Attributes
    arc_attributes: Attributes  # in the pattern's order
    kind: Laplacian  # which Laplacian `operator` is
    directed: bool
    device: torch.device
    dtype: torch.dtype = torch.float64
    symmetrize: Symmetrize | None = None
    has_loops: bool = False
    negative: str = ""  # names a negative weight, if there is one
    undeclared: str = ""  # names an arc that was mirrored, though a solve's caller may have meant it one way
    is_seen_by_plug_in: bool = False  # a user's field may hold a tensor in the order of the given arcs
    graph_ids: Index | None = None  # in a part of a batch, each graph's place in the whole
    prepared: dict[str, Tensor] = field(default_factory=dict)  # what the field's `prepare` returned
    cleaning: dict[str, int] = field(default_factory=dict)  # how many arcs each graph rule dropped, merged or added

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

    def with_laplacian(self, kind: Laplacian) -> Self:
        return self if kind == self.kind else replace(self, kind=kind)

    def to(self, device: torch.device, dtype: torch.dtype) -> Self:
        """A copy for a field to use in a solve on this device and in this precision."""
        node, arcs = self.node.to(device, dtype), self.arc_attributes.to(device, dtype)
        return replace(self, node=node, arc_attributes=arcs, device=device, dtype=dtype, prepared={})

    def representative(self) -> Self:
        """The largest graph of the union, by arcs and nodes, on which a field is tried out."""
        return self.select((np.diff(self.pattern.indptr[self.ptr]) + np.diff(self.ptr)).argmax(keepdims=True))

    def nodes_of(self, graphs: Index) -> Index:
        return ranges(self.ptr[graphs], self.ptr[graphs + 1] - self.ptr[graphs])

    def rebuilt(self, pattern: Pattern, ptr: Index, nodes: Index, arcs: Index, ids: Index | None = None) -> Self:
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

    def select(self, graphs: Index) -> Self:
        """Some whole graphs of the union, which must be sorted."""
        if len(graphs) == self.num_graphs:
            return self
        nodes = self.nodes_of(graphs)
        counts = self.pattern.counts[nodes]
        arcs, shift = ranges(self.pattern.indptr[nodes], counts), np.repeat(nodes - np.arange(len(nodes)), counts)
        pattern = Pattern(np.append(0, counts.cumsum()), self.pattern.src[arcs] - shift)
        ptr = np.append(0, np.cumsum(self.ptr[graphs + 1] - self.ptr[graphs]))
        return self.rebuilt(pattern, ptr, nodes, arcs, graphs if self.graph_ids is None else self.graph_ids[graphs])
