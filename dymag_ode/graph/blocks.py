"""Group sources into blocks that are evolved together. A source is where the dynamics start: a node or an edge.

Each source needs a column of the state. Sources in different components cannot reach each other, so they share one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse.csgraph import connected_components

from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index, Pattern, ranges
from dymag_ode.kernels.node_order import rank_by_locality
from dymag_ode.kernels.simd import LANES

# A graph is often asked for chunk after chunk of its nodes, and these cost a pass over all of it.
_COMPONENTS: WeakKeyDictionary[Pattern, Index] = WeakKeyDictionary()
_RANKS: WeakKeyDictionary[Pattern, Index] = WeakKeyDictionary()


def local_rank(graph: Graph) -> Index:
    """Each node's place in an order where nodes that are close in the order are close in the graph."""
    pattern, count = graph.hops, graph.num_nodes
    if pattern not in _RANKS:
        rank = np.full(count, -1)
        rank_by_locality(
            pattern.indptr, pattern.src, rank, np.empty_like(rank), np.empty_like(rank), np.zeros(count, bool)
        )
        _RANKS[pattern] = rank
    return _RANKS[pattern]


def components(graph: Graph) -> Index:
    """A label for each node's connected component."""
    if graph.pattern not in _COMPONENTS:
        _COMPONENTS[graph.pattern] = connected_components(graph.pattern.to_scipy(), directed=False)[1].astype(np.int64)
    return _COMPONENTS[graph.pattern]


def ball(pattern: Pattern, seeds: Index, radius: int, most: int) -> Index | None:
    """The sorted nodes within `radius` arcs of the seeds, or None if there are more than `most`."""
    seen = np.zeros(pattern.num_rows, bool)
    shells = [np.unique(seeds)]
    while len(shells[-1]) and len(shells) <= radius:
        seen[shells[-1]] = True
        reached = pattern.src[ranges(pattern.indptr[shells[-1]], pattern.counts[shells[-1]])]
        shells.append(np.unique(reached[~seen[reached]]))
        if sum(map(len, shells)) > most:
            return None
    return np.sort(np.concatenate(shells))


@dataclass(frozen=True)
class SourceBlock:
    """Sources that are evolved together. Two of them share a column only if they lie in different components."""

    graphs: Index  # sorted
    nodes: Index  # those graphs' nodes, sorted
    members: Index  # which sources
    columns: Index  # the column of each member

    @property
    def width(self) -> int:
        return int(self.columns.max()) + 1


def pack(graph: Graph, parts: Index, roots: Index, entries: int) -> Iterator[SourceBlock]:
    """Cover the sources at the nodes `roots` with blocks of about `entries` nodes × columns.

    A block holds whole graphs. Small graphs are grouped by size; a large one takes its sources in the order given.
    `parts` labels the nodes, as `components` does, so that sources with different labels may share a column.
    """
    if not len(roots):
        return
    label, owner = parts[roots], graph.membership[roots]
    by_label = np.argsort(label, kind="stable")
    column = np.empty_like(by_label)
    column[by_label] = np.arange(len(roots)) - np.searchsorted(label[by_label], label[by_label])
    order = np.lexsort((column, owner))
    graphs, starts, counts = np.unique(owner[order], return_index=True, return_counts=True)
    widths, sizes = column[order[starts + counts - 1]] + 1, graph.ptr[graphs + 1] - graph.ptr[graphs]
    for group in _groups(widths, sizes, entries):
        members, nodes = order[ranges(starts[group], counts[group])], graph.nodes_of(graphs[group])
        width = max(entries // len(nodes) // LANES, 1) * LANES
        if len(group) > 1:
            yield SourceBlock(graphs[group], nodes, members, column[members])
            continue
        for part in np.split(members, np.searchsorted(column[members], np.arange(width, widths[group[0]], width))):
            yield SourceBlock(graphs[group], nodes, part, column[part] % width)


def _groups(widths: Index, sizes: Index, entries: int) -> Iterator[Index]:
    """Runs of graphs of similar width that fit together, or a single graph that does not fit."""
    group: list[int] = []
    nodes = 0
    for each in np.argsort(widths, kind="stable").tolist():
        if group and (nodes + sizes[each]) * widths[each] > entries:
            yield np.sort(group)
            group, nodes = [], 0
        group.append(each)
        nodes += sizes[each]
    yield np.sort(group)
