"""Ollivier–Ricci curvature, through POT."""

import numpy as np

from dymag_ode.datasets.targets.cache import cached
from dymag_ode.errors import import_extra
from dymag_ode.features.sources import edge_ends
from dymag_ode.graph.graph import Graph
from dymag_ode.kernels.transport import transport_problem

IDLENESS = 0.5


def edge_curvature(graph: Graph) -> np.ndarray:
    """κ(i, j) = 1 − W₁(μᵢ, μⱼ), `[edges]`, in the order of `edge_features`.

    μᵢ keeps `IDLENESS` at i and spreads the rest evenly over its neighbours. The transport is exact, and its cost is
    hops in the whole graph, so κ lies between −1 and 1.
    """
    return cached(("curvature", IDLENESS), graph.hops, lambda: _curvatures(graph))


def node_curvature(graph: Graph) -> np.ndarray:
    """The mean curvature of each node's edges, `[nodes]`. An isolated node has NaN."""
    degree = graph.hops.counts
    total = np.bincount(edge_ends(graph).ravel(), edge_curvature(graph).repeat(2), graph.num_nodes)
    return total / np.where(degree, degree, np.nan)


def _curvatures(graph: Graph) -> np.ndarray:
    ot, hops, edges = import_extra("ot", "experiments"), graph.hops, edge_ends(graph)
    swap = hops.counts[edges[:, 0]] > hops.counts[edges[:, 1]]  # the kernel searches from each node of its first side
    edges = np.where(swap[:, None], edges[:, ::-1], edges)
    distance, curvatures = np.full(graph.num_nodes, 3, np.int8), np.empty(len(edges))
    for edge, (i, j) in enumerate(edges.tolist()):
        supply, demand, cost = transport_problem(hops.indptr, hops.src, i, j, IDLENESS, distance)
        # POT's default step limit would return a plan that is not optimal between two hubs, with only a warning.
        plan = ot.emd(supply, demand, cost, numItermax=2**62, center_dual=False, check_marginals=False)
        curvatures[edge] = 1 - np.vdot(plan, cost)
    return curvatures
