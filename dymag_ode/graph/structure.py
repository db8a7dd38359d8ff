"""What the library keeps of a validated graph: its arcs and weights, its Laplacian, and ways to take part of it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from hashlib import sha256
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import InputError
from dymag_ode.graph import laplacian as laplacians
from dymag_ode.graph.attributes import Attributes
from dymag_ode.graph.conventions import undirected
from dymag_ode.graph.derivatives import as_array, is_transformed
from dymag_ode.graph.filters import SpectralFilters
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.graph.order import ArcOrder
from dymag_ode.graph.pattern import Index, Pattern, ranges
from dymag_ode.graph.product import Operator


class Derived:
    """What has been computed from one graph's arcs and weights, for all of its copies to share."""

    def __init__(self) -> None:
        self.by_placement: dict[tuple[torch.device, torch.dtype] | None, dict[Hashable, Any]] = {}


def shared[Value](compute: Callable[[Any], Value], is_placed: bool = True) -> cached_property[Value]:
    """A cached property of a graph, which is computed once for all of its copies with the same device and precision."""

    @wraps(compute)
    def found(graph: GraphStructure) -> Value:
        if graph.needs_gradient:
            with torch.enable_grad():  # a later reader may need the gradient that this one does not
                return compute(graph)
        store = graph._store((graph.device, graph.dtype) if is_placed else None)
        if (name := compute.__name__) not in store:
            store[name] = compute(graph)
        return store[name]

    return cached_property(found)


def shared_on_host[Value](compute: Callable[[Any], Value]) -> cached_property[Value]:
    """The same, for what depends on no device or precision."""
    return shared(compute, is_placed=False)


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
    _derived: Derived = field(default_factory=Derived, init=False)  # `replace` starts it afresh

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

    @property
    def _simple(self) -> tuple[Pattern, Tensor | None]:
        """The graph without self-loops or directions."""
        return self._simplified if self.directed or self.has_loops else (self.pattern, self.weights)

    @shared_on_host
    def _simplified(self) -> tuple[Pattern, Tensor | None]:
        return undirected(*self._without_loops(), self.symmetrize) if self.directed else self._without_loops()

    @property
    def has_known_spectrum(self) -> bool:
        """Whether the Laplacian's eigenvalues are real and not negative, as a Chebyshev series needs."""
        return self.kind == "sym" or not (self.directed or self.negative)

    @shared_on_host
    def operator(self) -> Operator:
        """L in float64 on the host."""
        if self.negative and self.kind != "combinatorial":
            raise InputError(
                f"{self.negative} The {self.kind} Laplacian takes no negative weight. Pass laplacian='combinatorial', "
                "or use a field on graph.adjacency, such as Sprott; weight=None ignores weights."
            )
        arcs = self._without_loops() if self.directed and self.kind != "sym" else self._simple
        return laplacians.laplacian(*arcs, self.kind)

    @shared_on_host
    def filters(self) -> SpectralFilters:
        if not self.has_known_spectrum:
            raise InputError(
                f"graph.filter needs eigenvalues that are real and not negative, which the {self.kind} Laplacian of a "
                "directed graph, or of one with negative weights, lacks. Pass laplacian='sym' or directed=False."
            )
        return SpectralFilters(self.operator, self.kind, as_array(laplacians.degrees(*self._simple)))

    @shared_on_host
    def digest(self) -> Hashable:
        """Equal for graphs that have the same arcs, Laplacian and weights. Weights that are learned do not count."""
        weights = None if self.weights is None or self.needs_gradient else sha256(as_array(self.weights).tobytes())
        return self.pattern.digest, self.kind, self.num_graphs, weights and weights.digest()

    @property
    def derived(self) -> dict[Hashable, Any]:
        """A store for what follows from the arcs and weights, on this device and in this precision."""
        return self._store((self.device, self.dtype))

    def _store(self, placement: tuple[torch.device, torch.dtype] | None) -> dict[Hashable, Any]:
        """Nothing is kept for learned weights: a backward pass frees the history of what was derived from them."""
        return {} if self.needs_gradient else self._derived.by_placement.setdefault(placement, {})

    @shared_on_host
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
        return self.with_attributes(node, arcs, device=device, dtype=dtype, prepared={})

    def with_attributes(self, node: Attributes, arcs: Attributes, **placement: Any) -> Self:
        """A copy with the same arcs and weights. What was derived from them is shared."""
        copy = replace(self, node=node, arc_attributes=arcs, **placement)
        if not is_transformed():  # what is made under a transform must not outlive it
            copy._derived = self._derived
        return copy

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
