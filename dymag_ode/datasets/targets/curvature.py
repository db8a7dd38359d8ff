"""Ollivier–Ricci curvature, through POT."""

import numpy as np

from dymag_ode.datasets.targets.cache import cached
from dymag_ode.errors import import_extra
from dymag_ode.features.sources import edge_ends
from dymag_ode.graph.graph import Graph
from dymag_ode.kernels.jit import kernel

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
    ot, hops, ends = import_extra("ot", "experiments"), graph.hops, edge_ends(graph)
    swap = hops.counts[ends[:, 0]] > hops.counts[ends[:, 1]]  # `_problem` searches from each node of its first side
    ends = np.where(swap[:, None], ends[:, ::-1], ends)
    distance, curvatures = np.full(graph.num_nodes, 3, np.int8), np.empty(len(ends))
    for edge, (i, j) in enumerate(ends.tolist()):
        supply, demand, cost = _problem(hops.indptr, hops.src, i, j, distance)
        # POT's default step limit would return a plan that is not optimal between two hubs, with only a warning.
        plan = ot.emd(supply, demand, cost, numItermax=2**62, center_dual=False, check_marginals=False)
        curvatures[edge] = 1 - np.vdot(plan, cost)
    return curvatures


@kernel
def _walk(indptr: np.ndarray, src: np.ndarray, node: int) -> tuple[np.ndarray, np.ndarray]:
    """Where one lazy step from the node may end, and with what probability."""
    support = np.append(src[indptr[node] : indptr[node + 1]], node)
    mass = np.full(len(support), (1 - IDLENESS) / (len(support) - 1))
    mass[-1] = IDLENESS
    return support, mass


@kernel
def _problem(
    indptr: np.ndarray, src: np.ndarray, i: int, j: int, distance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two measures of an edge and the hops between their supports. `distance` is scratch, and stays all 3."""
    first, supply = _walk(indptr, src, i)
    second, demand = _walk(indptr, src, j)
    cost = np.empty((len(first), len(second)))
    for row, a in enumerate(first):
        around = src[indptr[a] : indptr[a + 1]]
        distance[around] = 1
        distance[a] = 0
        for column, b in enumerate(second):
            hops = distance[b]  # at most 3, by way of i and j
            if hops == 3:
                for between in src[indptr[b] : indptr[b + 1]]:
                    if distance[between] == 1:
                        hops = 2
                        break
            cost[row, column] = hops
        distance[around] = 3
        distance[a] = 3
    return supply, demand, cost
