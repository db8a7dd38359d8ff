"""The public `Graph`, with the operations that a field's `rhs` may call on it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import FieldError, InputError
from dymag_ode.graph import laplacian as laplacians
from dymag_ode.graph.attributes import Attributes
from dymag_ode.graph.pattern import Pattern
from dymag_ode.graph.product import Matrix, Operator
from dymag_ode.graph.structure import GraphStructure, shared
from dymag_ode.graph.traced_product import prepare_for_tracing


@dataclass(eq=False, repr=False)
class Graph(GraphStructure):
    """The graph that a field's `rhs` receives: one graph, or the disjoint union of many. The library builds it.

    An arc is an edge in one direction, so an undirected edge is two arcs, and a self-loop is one. The arcs that were
    given keep their order, and those that were added by mirroring follow them.

    A field may use `laplacian`, `filter`, `adjacency`, `aggregate`, `softmax`, `pool`, `num_nodes`, `batch`, `src`,
    `dst`, `weight`, `degree`, `node`, `edge` and `prepared`. They are on the solve's device and in its precision. A
    method that is given a tensor with the wrong number of rows raises a `FieldError`.

    Examples:
        >>> class Consensus(dm.ODEFunc):
        ...     def rhs(self, t, state, graph: dm.Graph):
        ...         return graph.aggregate(graph.weight * (state[graph.src] - state[graph.dst]))
        >>> dm.solve(nx.path_graph(2), Consensus(), [1.0, 0.0]).u[-1, :, 0].round(decimals=2)
        tensor([0.5000, 0.5000])
    """

    @property
    def src(self) -> Tensor:
        """Where each arc starts, `[arcs]`."""
        self._warn_if_arcs_were_lost()
        return self._own_edge_index[0]

    @property
    def dst(self) -> Tensor:
        """Where each arc ends, `[arcs]`."""
        self._warn_if_arcs_were_lost()
        return self._own_edge_index[1]

    @cached_property
    def batch(self) -> Tensor:
        """Each node's graph, `[nodes]`."""
        return torch.from_numpy(self.input_numbers[self.membership]).to(self.device)

    @cached_property
    def weight(self) -> Tensor:
        """Each arc's weight, `[arcs, 1]`."""
        return _own(self._weight)

    @cached_property
    def edge(self) -> Attributes:
        """`edge[name]` is the input's attribute, with a row for each arc."""
        self._require_known_direction()
        return self.arc_attributes.select(self.order.entries)

    @cached_property
    def degree(self) -> Tensor:
        """The summed weight into each node, a self-loop's included, `[nodes, 1]`."""
        return _own(self._degree)

    def laplacian(self, u: Tensor) -> Tensor:
        """Lu, for `u` `[nodes, columns]`. Self-loops play no part."""
        return self._placed_operator(self._rows(u, self.num_nodes, "laplacian"), exact=True)

    def filter(self, u: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """f(L)u, for `u` `[nodes, columns]` and a function f from eigenvalues `[Q]` to values `[Q]`.

        For example, `graph.filter(u, torch.sqrt)` is √L·u. Gradients reach the tensors that the function uses.
        """
        columns = self._rows(u, self.num_nodes, "filter").reshape(self.num_nodes, -1)
        return self.filters.apply(function, columns, self._placed_operator).view(u.shape)

    def adjacency(self, u: Tensor, weight: Tensor | None = None) -> Tensor:
        """Σⱼ wⱼ→ᵢ uⱼ, for `u` `[nodes, columns]`. `weight` `[arcs, 1]` or `[arcs, columns]` replaces the graph's."""
        u = self._rows(u, self.num_nodes, "adjacency")
        if weight is None:
            return self._adjacency(u, exact=True)
        self._require_known_direction()
        self._warn_if_arcs_were_lost()
        weight = self._rows(weight, self.num_arcs, "adjacency's weight")
        if weight.numel() == self.num_arcs and not weight.is_complex():
            values = weight.reshape(-1).index_select(0, self._arc_of_entry)
            return Matrix(self._adjacency.pattern, values)(u, exact=True)
        return self.aggregate((weight[:, None] if weight.ndim < u.ndim else weight) * u[self._edge_index[0]])

    def aggregate(self, messages: Tensor) -> Tensor:
        """The sum over the arcs into each node: `[arcs, ...]` to `[nodes, ...]`."""
        return self._incidence(self._rows(messages, self.num_arcs, "aggregate"), exact=True)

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
        u = self._rows(u, self.num_nodes, "pool")
        if reduce == "max":
            return largest_by_group(u, self._owner, self.num_graphs).index_select(0, self._owner)
        return (self._means if reduce == "mean" else self._sums)(u, exact=True).index_select(0, self._owner)

    @property
    def was_pooled(self) -> bool:
        """Whether a field has called `pool` on this object."""
        return "_owner" in vars(self)

    def prepare_for_tracing(self) -> None:
        """Let `torch.compile` follow the products that a field has used on this object so far."""
        for each in list(vars(self).values()):
            if isinstance(each, Matrix):
                prepare_for_tracing(each.pattern, each.values.device)

    @staticmethod
    def _rows(tensor: Tensor, count: int, method: str) -> Tensor:
        if not tensor.ndim or tensor.shape[0] != count:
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

    @shared
    def _edge_index(self) -> Tensor:
        self._require_known_direction()
        return torch.from_numpy(np.stack([self.pattern.src, self.pattern.dst]).take(self.order.entries, 1)).to(
            self.device
        )

    @cached_property
    def _own_edge_index(self) -> Tensor:
        return _own(self._edge_index)

    @shared
    def _weight(self) -> Tensor:
        entries = torch.from_numpy(self.order.entries).to(self.device)
        return self._adjacency.values.index_select(0, entries)[:, None]

    @shared
    def _degree(self) -> Tensor:
        self._require_known_direction()
        return laplacians.degrees(self.pattern, self.weights).to(self.device, self.dtype)[:, None]

    @shared
    def _adjacency(self) -> Matrix:
        self._require_known_direction()
        weights = self._ones(self.num_arcs) if self.weights is None else self.weights.to(self.device, self.dtype)
        return Matrix(self.pattern, weights)

    @shared
    def _incidence(self) -> Matrix:
        self._require_known_direction()
        return Matrix(self.order.incidence, self._ones(self.num_arcs))

    @shared
    def _arc_of_entry(self) -> Tensor:
        return self.order.incidence.tensor("src", self.device)

    def _ones(self, count: int) -> Tensor:
        return torch.ones(count, dtype=self.dtype, device=self.device)

    @shared
    def _owner(self) -> Tensor:
        return torch.from_numpy(self.membership).to(self.device)

    @shared
    def _sums(self) -> Matrix:
        """Graphs by nodes."""
        return Matrix(Pattern(self.ptr, np.arange(self.num_nodes), self.num_nodes), self._ones(self.num_nodes))

    @shared
    def _means(self) -> Matrix:
        sizes = self._sums.pattern.tensor("counts", self.device).to(self.dtype)
        return Matrix(self._sums.pattern, (1 / sizes).index_select(0, self._owner))

    @shared
    def _placed_operator(self) -> Operator:
        return self.operator.to(self.device, self.dtype)


@torch.enable_grad()  # a later reader may need the gradient that this one does not
def _own(tensor: Tensor) -> Tensor:
    """A copy for one solve, so that a field that changes it in place cannot change the next solve on this graph."""
    return tensor.clone()


def largest_by_group(values: Tensor, group: Tensor, count: int) -> Tensor:
    """The largest of the rows of `values` in each of `count` groups."""
    index = group.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    return values.new_full((count, *values.shape[1:]), -torch.inf).scatter_reduce(0, index, values, "amax")
