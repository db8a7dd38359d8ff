"""The kernel that sets up the optimal transport problem behind an edge's Ollivier–Ricci curvature."""

import numpy as np

from dymag_ode.kernels.jit import kernel


@kernel
def _lazy_step(indptr: np.ndarray, src: np.ndarray, node: int, idleness: float) -> tuple[np.ndarray, np.ndarray]:
    """Where one lazy step from the node may end, and with what probability."""
    support = np.append(src[indptr[node] : indptr[node + 1]], node)
    mass = np.full(len(support), (1 - idleness) / (len(support) - 1))
    mass[-1] = idleness
    return support, mass


@kernel
def transport_problem(
    indptr: np.ndarray, src: np.ndarray, i: int, j: int, idleness: float, distance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two measures of an edge and the hops between their supports. `distance` is scratch, and stays all 3."""
    first, supply = _lazy_step(indptr, src, i, idleness)
    second, demand = _lazy_step(indptr, src, j, idleness)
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
