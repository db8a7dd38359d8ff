"""Work out from the graph where a field's Jacobian has entries, for an implicit method to estimate and factorise.

A coupling that is missed, such as a mean field's, only slows Newton's iteration: the step's error is still controlled.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee

from dymag_ode.dynamics.inspection import random_like
from dymag_ode.dynamics.system import System
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.memory import require_memory
from dymag_ode.graph.pattern import Index
from dymag_ode.integrate.steppers.base import Stepper

_DENSE_ENTRIES = 64, 1500  # a state this small has a dense Jacobian: always, and if distant nodes act on each other
_MOST_HOPS = 3
_CHEAP_OPERATIONS, _CHEAP_ROW = 1e9, 500


@dataclass(eq=False)
class Sparsity:
    """Entries of the state act on each other if they are in the same lane, and their nodes are near."""

    near: sp.csr_array | None  # nodes by nodes; None if every entry acts on every other
    nodes: Index  # of each entry, or −1 for one that belongs to no node
    lanes: Index  # of each entry: its start in a batch and, if columns do not mix, its column

    @cached_property
    def _values_at_a_node(self) -> float:
        assert self.near is not None
        return len(self.nodes) / (self.near.shape[0] * (self.lanes.max() + 1))

    @property
    def is_cheap(self) -> bool:
        """Whether it takes few evaluations to estimate, and few operations to factorise within its band."""
        if self.near is None:
            return len(self.nodes) <= _CHEAP_ROW
        order = reverse_cuthill_mckee(self.near, symmetric_mode=True)
        banded = self.near[order][:, order]
        widths = np.arange(1.0, len(order) + 1) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])
        operations = (self.lanes.max() + 1) * self._values_at_a_node**3 * (widths**2).sum()
        return (
            operations <= _CHEAP_OPERATIONS and np.diff(self.near.indptr).max() * self._values_at_a_node <= _CHEAP_ROW
        )

    def matrix(self) -> sp.csr_array | None:
        """Entries by entries, as SciPy takes it."""
        if self.near is None:
            return None
        lanes, count = int(self.lanes.max()) + 1, self.near.shape[0]
        size = int(200 * lanes * self.near.nnz * self._values_at_a_node**2)
        require_memory(size, f"The Jacobian of a state of {len(self.nodes):,} numbers", "Use Solver(method='rkc').")
        placed = np.flatnonzero(self.nodes >= 0)
        where = placed, (self.lanes * count + self.nodes)[placed]
        owner = sp.csr_array((np.ones(len(placed)), where), shape=(len(self.nodes), lanes * count))
        return sp.csr_array(owner @ sp.kron(sp.eye_array(lanes), self.near) @ owner.T + sp.eye_array(len(self.nodes)))


@torch.no_grad()
def jacobian_sparsity(stepper: Stepper) -> Sparsity:
    """Nudge a few entries of the state, to see whether columns mix and over how many hops nodes act."""
    system, y = stepper.equation.system, stepper.y
    if system is None:
        return Sparsity(None, np.zeros(y.numel(), int), np.zeros(y.numel(), int))
    nodes, columns, starts = _places(system, y.numel())
    if y.numel() <= _DENSE_ENTRIES[0] or not isinstance(system.graph, Graph):
        return Sparsity(None, nodes, starts)
    nudges = 1e-3 * (y.abs().max() + 1e-6) * random_like(y, 0)
    base = stepper.evaluate(stepper.t, y + nudges)  # zeros in the state could hide a coupling

    def reached(chosen: np.ndarray) -> np.ndarray:
        moved = stepper.evaluate(stepper.t, y + nudges * torch.from_numpy(1 + chosen).to(y).view(y.shape))
        return ((moved - base).abs() > 1e-12 * base.abs()).numpy(force=True).ravel()

    count, arcs = system.graph.num_nodes, system.graph.hops.to_scipy()
    mixes = any((columns[reached(columns == column)] != column).any() for column in {0, columns.max()})
    lanes = starts if mixes else starts * (columns.max() + 1) + columns
    hops = 0.0
    for node in {0, count // 2, int(system.graph.hops.counts.argmax())}:
        moved = nodes[reached(nodes == node) & (nodes >= 0)]
        hops = max(hops, dijkstra(arcs, indices=node, unweighted=True, limit=_MOST_HOPS)[moved].max(initial=0))
    if (hops > _MOST_HOPS or nodes.min() < 0) and y.numel() <= _DENSE_ENTRIES[1]:
        return Sparsity(None, nodes, lanes)
    near = step = sp.csr_array(arcs + sp.eye_array(count, dtype=bool))
    for _ in range(1, int(hops) if hops <= _MOST_HOPS else 1):
        if (near @ np.diff(step.indptr)).sum() <= 100 * step.nnz:  # beyond a hub, two hops reach most of the graph
            near = near @ step
    return Sparsity(near, nodes, lanes)


def _places(system: System, size: int) -> tuple[Index, Index, Index]:
    """The node, the column and the start of each entry of the state."""
    count, nodes, columns = system.graph.num_nodes if isinstance(system.graph, Graph) else -1, [], []
    for shape, is_complex in zip(system.layout.shapes, system.layout.complex_parts, strict=True):
        index = np.indices(shape or (1,)).reshape(len(shape) or 1, -1).repeat(1 + is_complex, 1)
        axis = len(shape) - 2 if shape[-2:-1] == (count,) else 0 if shape[:1] == (count,) else None
        nodes.append(np.full(index.shape[1], -1) if axis is None else index[axis])
        columns.append(index[-1] * (axis == len(shape) - 2))
    starts = size // sum(map(len, nodes))
    return (
        np.tile(np.concatenate(nodes), starts),
        np.tile(np.concatenate(columns), starts),
        np.arange(size) // (size // starts),
    )
