"""The public functions that compute features of nodes, edges and graphs."""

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
from dymag_ode.graph.options import Laplacian, Symmetrize
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.integrate.options import CHECK, NodeValues, Route, Times
from dymag_ode.integrate.solver import DEFAULT_SOLVER, Solver
from dymag_ode.settings import given_settings, takes_settings


@takes_settings
def node_features(
    graph: Any,
    dynamics: Dynamics = "heat",
    *,
    nodes: Any = None,
    times: Times = 10,
    horizon: float | None = None,
    hops: int = 5,
    moments: int = 4,
    orders: int = 3,
    signal: NodeValues | None = None,
    velocity: NodeValues | None = None,
    context: bool = False,
    solver: Solver | dict[str, Any] = DEFAULT_SOLVER,
    route: Route = "auto",
    check: float | None = CHECK,
    dtype: torch.dtype | str = torch.float32,
    device: torch.device | str | int | None = None,
    laplacian: Laplacian = "sym",
    weight: str | None = "auto",
    directed: bool | None = None,
    symmetrize: Symmetrize | None = None,
    self_loops: bool = True,
    progress: ProgressFn | None = None,
) -> Tensor:
    """Describe each node by how a unit placed on it alone (a Dirac) spreads under a field.

    With u(j, t) the value at node j and time t, for a start of signal[i, r] at node i and zero elsewhere,
    h[i, r, t, k, m] = Σ |u(j, t)|ᵐ over the nodes j within k hops of i.

    Args:
        graph: A PyG `Data` or `Batch`, a NetworkX graph or a sparse matrix; or many, whose nodes are concatenated.
        dynamics: A field or its name. The features of a list of them are concatenated along R.
        nodes: The nodes to compute, as indices in the order wanted or as a mask. None is all.
        times: An int T for t = 1..T, or increasing positive times.
        horizon: With an int T for `times`, the last time: the snapshots are at k·horizon/T for k = 1..T.
        hops: K. Moments are summed within 1..K hops of the node.
        moments: M. The powers 1..M of |u| are summed.
        orders: S, which only `graph_features` uses. One set of keywords thus serves all three functions.
        signal: What scales each Dirac: `[nodes]`, `[nodes, R]` or a node attribute's name. None is one.
        velocity: A wave's initial velocity, in the forms of `signal`.
        context: Also evolve the whole signal at once. Its signed powers are one more entry along K.
        solver: The method and its tolerances, as a `Solver` or a dict of its settings.
        route: How the snapshots are computed. `"auto"` takes the fastest way that suits the field.
        check: The largest error allowed against a reference solution. `math.inf` only measures it; None skips it.
        dtype: The precision of the result, float32 or float64.
        device: Where to compute. None is where the graph lies.
        laplacian: `"sym"` is I − D^-½·A·D^-½, `"combinatorial"` is D − A, and `"rw"` is I − D⁻¹A.
        weight: The edge attribute that holds weights. `"auto"` looks for the usual names, and None ignores weights.
        directed: True follows the arcs as given. Otherwise each is mirrored.
        symmetrize: How to combine the weights of an edge that is given in both directions. None requires them equal.
        self_loops: False drops every arc from a node to itself.
        progress: Called with the work done and the total.

    Returns:
        `[nodes, R, T, K, M]`

    Raises:
        InputError: The graph, the signal or `nodes` is malformed.
        SettingError: A keyword is unknown, or its value is not allowed.
        FieldError: The field breaks the contract of `ODEFunc`, or mixes columns.
        SolverError: The solve diverged or, as a `CheckError`, was not accurate enough.
        LimitError: The result would not fit in memory.

    Examples:
        >>> h = dm.node_features(nx.path_graph(6), "heat", times=3, hops=2)
        >>> h.shape
        torch.Size([6, 1, 3, 2, 4])
        >>> torch.allclose(h[0], h[5])  # the two tips of the path are alike
        True
    """
    return level_features(graph, dynamics, "node", given_settings(FeatureOptions), nodes, progress=progress)


@takes_settings
def edge_features(
    graph: Any,
    dynamics: Dynamics = "heat",
    *,
    edges: Any = None,
    times: Times = 10,
    horizon: float | None = None,
    hops: int = 5,
    moments: int = 4,
    orders: int = 3,
    signal: NodeValues | None = None,
    velocity: NodeValues | None = None,
    context: bool = False,
    solver: Solver | dict[str, Any] = DEFAULT_SOLVER,
    route: Route = "auto",
    check: float | None = CHECK,
    dtype: torch.dtype | str = torch.float32,
    device: torch.device | str | int | None = None,
    laplacian: Laplacian = "sym",
    weight: str | None = "auto",
    directed: bool | None = None,
    symmetrize: Symmetrize | None = None,
    self_loops: bool = True,
    progress: ProgressFn | None = None,
) -> Tensor:
    """Describe each edge by how a unit placed on both of its nodes spreads under a field.

    Hops count from the nearer of the two nodes. The other arguments and the errors are those of `node_features`.

    Args:
        graph: A graph in any input form, or many.
        dynamics: A field or its name, or a list of them.
        edges: The rows to compute, as indices in the order wanted or as a mask. None is all.

    Returns:
        `[edges, R, T, K, M]`, with a row for each undirected edge (i, j) with i < j, in sorted order.

    Examples:
        >>> dm.edge_features(nx.path_graph(6), "wave", times=3).shape
        torch.Size([5, 1, 3, 5, 4])
    """
    return level_features(graph, dynamics, "edge", given_settings(FeatureOptions), edges, progress=progress)


@takes_settings
def graph_features(
    graph: Any,
    dynamics: Dynamics = "heat",
    *,
    sources: SourceKind = "nodes",
    times: Times = 10,
    horizon: float | None = None,
    hops: int = 5,
    moments: int = 4,
    orders: int = 3,
    signal: NodeValues | None = None,
    velocity: NodeValues | None = None,
    context: bool = False,
    solver: Solver | dict[str, Any] = DEFAULT_SOLVER,
    route: Route = "auto",
    check: float | None = CHECK,
    dtype: torch.dtype | str = torch.float32,
    device: torch.device | str | int | None = None,
    laplacian: Laplacian = "sym",
    weight: str | None = "auto",
    directed: bool | None = None,
    symmetrize: Symmetrize | None = None,
    self_loops: bool = True,
    progress: ProgressFn | None = None,
) -> Tensor:
    """Describe each graph by power sums of its nodes' features: w[g, r, t, k, m, s] = Σᵢ h[i, r, t, k, m]ˢ.

    The other arguments and the errors are those of `node_features`.

    Args:
        graph: A graph in any input form, or many.
        dynamics: A field or its name, or a list of them.
        sources: `"edges"` sums the rows of `edge_features` instead of those of `node_features`.
        orders: S. The powers 1..S of h are summed.

    Returns:
        `[graphs, R, T, K, M, S]`, always in float64, since a signal enters to the power M·S.

    Examples:
        >>> dm.graph_features([nx.path_graph(6), nx.cycle_graph(4)], "heat", times=3).shape
        torch.Size([2, 1, 3, 5, 4, 3])
    """
    return level_features(graph, dynamics, "graph", given_settings(FeatureOptions), sources=sources, progress=progress)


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
    """Node, edge or graph features, for settings that are already validated.

    `picked` selects nodes or edges. `sources` says which of the two a graph's features are summed over.
    """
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
