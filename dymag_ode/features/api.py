"""The feature functions."""

from typing import Any, get_args

import torch
from torch import Tensor

from dymag_ode.dynamics.registry import Dynamics, as_fields
from dymag_ode.errors import SettingError, suggest
from dymag_ode.features.options import FeatureOptions, Level, SourceKind
from dymag_ode.features.results import pooled, stacked
from dymag_ode.features.rows import FeatureRows, ProgressFn
from dymag_ode.features.sources import edge_ends, picked_nodes
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.derivatives import refuse_transforms, with_first_derivatives
from dymag_ode.integrate.modes import plain_modes


def node_features(
    graph: Any, dynamics: Dynamics = "heat", *, nodes: Any = None, progress: ProgressFn | None = None, **options: Any
) -> Tensor:
    """h[i, r, t, k, m] = Σ |u(j, t)|ᵐ over the nodes j within k hops of i, where u starts as signal[i, r] at node i.

    Args:
        graph: A graph in any input form, or many, whose nodes are concatenated.
        dynamics: A field or its name. A list of them is concatenated along R.
        nodes: The rows to compute, in this order, or a mask. None is all.
        progress: Called with the work done and the total.
        **options: `times`, `hops`, `moments`, `signal`, `velocity`, `context`, `solver`, `route`, `check`, `dtype`,
            `device`, `laplacian`, `weight`, `directed`, `symmetrize` and `self_loops`.

    Returns:
        `[nodes, R, T, K, M]`
    """
    return level_features(graph, dynamics, "node", FeatureOptions(**options), nodes, progress=progress)


def edge_features(
    graph: Any, dynamics: Dynamics = "heat", *, edges: Any = None, progress: ProgressFn | None = None, **options: Any
) -> Tensor:
    """As `node_features`, for a source at both ends of each edge, with hops counted from the nearer end.

    Returns:
        `[edges, R, T, K, M]`, a row for each undirected edge (i, j) with i < j, sorted. `edges` picks rows.
    """
    return level_features(graph, dynamics, "edge", FeatureOptions(**options), edges, progress=progress)


def graph_features(
    graph: Any,
    dynamics: Dynamics = "heat",
    *,
    sources: SourceKind = "nodes",
    progress: ProgressFn | None = None,
    **options: Any,
) -> Tensor:
    """w[g, r, t, k, m, s] = Σ hˢ over the rows of graph g in `node_features`, or in `edge_features`.

    Takes the keywords of `node_features`, and `orders`.

    Returns:
        `[graphs, R, T, K, M, S]`, always in float64: a signal enters to the power M·S.
    """
    return level_features(graph, dynamics, "graph", FeatureOptions(**options), sources=sources, progress=progress)


@plain_modes()
def level_features(
    graph: Any,
    dynamics: Dynamics,
    level: Level,
    options: FeatureOptions,
    picked: Any = None,
    sources: SourceKind = "nodes",
    progress: ProgressFn | None = None,
) -> Tensor:
    """Any of the three, for validated settings. `picked` are nodes or edges, and `sources` what a graph pools."""
    if sources not in get_args(SourceKind):
        raise SettingError(f"sources cannot be {sources!r}. {suggest(sources, get_args(SourceKind))}")
    refuse_transforms()
    graph, fields = as_graph(graph, options), as_fields(dynamics)
    if level == "graph":
        source_nodes = edge_ends(graph) if sources == "edges" else picked_nodes(graph)
        features = pooled(FeatureRows(graph, fields, source_nodes, options, torch.float64, progress))
    else:
        source_nodes = edge_ends(graph, picked) if level == "edge" else picked_nodes(graph, picked)
        features = stacked(FeatureRows(graph, fields, source_nodes, options, options.dtype, progress))
    # Sources of zero are skipped, and so is the second derivative that they would add.
    return with_first_derivatives("the features", features)
