"""What a prediction rests on, found by taking things away: each node in turn, and each snapshot.

A node is merged into a neighbour, and not just deleted: a graph in pieces is unlike any that the model was trained on,
and that change would drown the node's own part.
"""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import dijkstra

from dymag_ode.errors import InputError, LimitError, SettingError, suggest
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.predictor import Predictor, load
from dymag_ode.evaluation.cross_validation import Run
from dymag_ode.features.sources import edge_rows, picked_nodes
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index, Pattern
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.progress import Progress, silent

NEAREST = 200  # how many nodes around a node or an edge are tried
HEIRS = 4  # a node's effect is the mean over at most this many neighbours
MAX_WORK = 50_000_000  # nodes and arcs in all the copies of the graph
_AT_ONCE = 2**16


@dataclass(frozen=True)
class Explanation:
    """An effect is how much lower the output is without something: in the target's units, or in log-odds.

    Effects are found one at a time, so they need not add up to the output.

    Attributes:
        output: The class, label or target that is explained.
        estimate: Its probability or value.
        nodes: Each node's effect. NaN where it was not tried: the explained node or edge, and nodes far from it.
        times: Each snapshot's effect, by its time. Empty if the model reads no dynamics.

    Examples:
        >>> dm.Explanation("toxic", 0.9, np.array([0.1, 2.0, np.nan]), {1.0: 0.5})
        Explanation('toxic' = 0.9; largest effects: node 1 +2, node 0 +0.1; t = 1 +0.5)
    """

    output: str
    estimate: float
    nodes: np.ndarray
    times: dict[float, float]

    def __repr__(self) -> str:
        def largest(effects: dict[str, float]) -> str:
            names = sorted(effects, key=lambda name: -abs(effects[name]))[:3]
            return ", ".join(f"{name} {effects[name]:+.3g}" for name in names)

        nodes = largest({f"node {node}": self.nodes[node] for node in np.flatnonzero(~np.isnan(self.nodes))})
        times = largest({f"t = {time:g}": effect for time, effect in self.times.items()})
        effects = "; ".join(filter(None, [nodes, times]))
        return f"Explanation({self.output!r} = {self.estimate:.4g}; largest effects: {effects})"


@plain_modes()
def explain(
    model: Any, graph: Any, at: int | Sequence[int] = (), output: int | str | None = None, progress: Progress = silent
) -> Explanation:
    """Attribute a model's prediction for one graph to its nodes and to time scales.

    Args:
        model: What `run` or `load` returns, or a run's folder.
        graph: One graph, in any input form.
        at: For a model of nodes, the node; for one of edges, `[i, j]`.
        output: The class, label or target to explain. None is the likeliest class or label, or the first target.
        progress: Called with a stage's name, the work done and the total.

    Raises:
        SettingError: `at` does not suit the model's level, or there is no such `output`.
        LimitError: The graph is too large to be copied once for each node.

    Examples:
        >>> data = {"name": "er_probability", "num_graphs": 20, "num_nodes": 8}
        >>> run = dm.run({"data": data, "model": "density", "training": {"folds": 2}})
        >>> dm.explain(run, nx.star_graph(7)).nodes.shape
        (8,)
    """
    model = model.model if isinstance(model, Run) else model if isinstance(model, Predictor) else load(model)
    graph, at = model.graph(graph), np.atleast_1d(at).tolist()
    if graph.num_graphs != 1 or not graph.num_nodes:
        raise InputError(f"Explain one graph with nodes at a time; this is {graph}.")
    if len(at) != (wanted := ("graph", "node", "edge").index(model.level)):
        raise SettingError(
            f"This model predicts for {model.level}s, so name {('no node', 'a node', 'two nodes')[wanted]}."
        )
    ends = np.sort(picked_nodes(graph, at)[:, 0])
    tried = np.arange(graph.num_nodes)
    if len(ends):
        hops = dijkstra(graph.hops.to_scipy(), indices=ends, unweighted=True, min_only=True)
        tried = np.argsort(hops, kind="stable")[len(ends) : np.isfinite(hops).sum()][:NEAREST]
    removed, heirs = _merges(graph, tried)
    if len(removed) * (size := graph.num_nodes + graph.num_arcs) > MAX_WORK:
        raise LimitError(
            f"This needs {len(removed):,} copies of {size:,} nodes and arcs, and the limit is {MAX_WORK:,} for their "
            "product. Explain a smaller part of the graph."
        )
    graphs, row = GraphStore(graph), _rows(graph, ends[None])
    estimates = model.averaged(graphs, row)[0]
    names = [str(name) for name in model.target.classes or model.target.names]
    if output is not None and str(output) not in names:
        raise SettingError(f"The model has no output {output!r}. {suggest(output, names)}")
    column = 0 if model.target.task == "regression" else int(estimates.argmax())
    column = column if output is None else names.index(str(output))

    level, effects, count = _levels(model, graphs, row, column)[0], np.empty(len(removed)), max(_AT_ONCE // size, 1)
    for first in range(0, len(removed), count):
        some = slice(first, first + count)
        copies = _merged(graph, removed[some], heirs[some])
        moved = ends - (ends > removed[some, None]) + copies.ptr[:-1, None]
        effects[some] = level - _levels(model, GraphStore(copies), _rows(copies, moved), column)
        progress("Nodes", first + len(moved), len(removed))
    nodes = np.full(graph.num_nodes, np.nan)
    nodes[tried] = np.bincount(removed, effects)[tried] / np.bincount(removed)[tried]
    with closing(_muted(model)) as muted:
        times = {time: float(level - _levels(model, graphs, row, column)[0]) for time in muted}
    return Explanation(names[column], float(estimates[column]), nodes, times)


@torch.no_grad()
def _levels(model: Predictor, graphs: GraphStore, rows: Index, column: int) -> np.ndarray:
    """The folds' mean value or log-odds."""
    return np.mean([each.eval().log_odds_or_values(graphs, rows)[:, column] for each in model.models], 0)


def _rows(graph: Graph, ends: Index) -> Index:
    """The rows of the graphs, nodes or edges with these `ends` `[items, 0, 1 or 2]`."""
    if ends.shape[1] < 2:
        return ends[:, 0] if ends.shape[1] else np.arange(len(ends))
    if ((rows := edge_rows(graph, ends)) < 0).any():
        raise InputError("No edge joins those two nodes. Name the two ends of an edge.")
    return rows


def _merges(graph: Graph, tried: Index) -> tuple[Index, Index]:
    """Pairs of a node and the neighbour that takes over its edges. An isolated node is its own."""
    hops, pairs = graph.hops, []
    for node in tried.tolist():
        around = hops.src[hops.indptr[node] : hops.indptr[node + 1]].tolist() or [node]
        pairs += [(node, heir) for heir in around[:: -(-len(around) // HEIRS)]]
    removed, heirs = np.array(pairs, np.int64).reshape(-1, 2).T
    return removed, heirs


def _merged(graph: Graph, removed: Index, heirs: Index) -> Graph:
    """For each pair, a copy of the graph. Where the heir has an edge already, it keeps its own."""
    size, gone = graph.num_nodes - 1, removed[:, None]
    ends = np.stack([graph.pattern.dst, graph.pattern.src])[:, None]
    inherited, ends = (ends == gone).any(0), np.where(ends == gone, heirs[:, None], ends)
    copy, arcs = np.nonzero((ends[0] != ends[1]) | ~inherited)  # other nodes keep their self-loops
    dst, src = (ends - (ends > gone))[:, copy, arcs] + size * copy
    order = np.lexsort((inherited[copy, arcs], src, dst))
    order = order[np.unique(dst[order] << 32 | src[order], return_index=True)[1]]
    pattern = Pattern.from_sorted(dst[order], src[order], size * len(removed))
    nodes = np.nonzero(np.arange(graph.num_nodes) != gone)[1]
    return graph.rebuilt(pattern, size * np.arange(len(removed) + 1), nodes, arcs[order])


def _muted(model: Predictor) -> Generator[float]:
    """Each time in turn, while its snapshot is muted. Folds may have different times, if a search chose them."""
    for time in sorted({time for each in model.models for time in each.snapshot_times()}):
        with ExitStack() as muted:
            for each in model.models:
                muted.enter_context(each.muting(time))
            yield time
