"""Compute how the energy ‖u(t)‖² changes after one node is given the value 1 and the others 0."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.solve import solve

_VALUES = 2**24  # in the snapshots of one solve


@torch.no_grad()
def energies(graph: Graph, field: ODEFunc, sources: np.ndarray, times: np.ndarray, **options: Any) -> np.ndarray:
    """`[sources, T]`, for a unit Dirac at each of the nodes `sources`. Takes the keywords of `solve`."""
    owner = graph.membership[sources]
    column = pd.Series(owner).groupby(owner).cumcount().to_numpy()  # sources in different graphs share a column
    width, found = max(_VALUES // (len(times) * graph.num_nodes), 1), np.empty((len(sources), len(times)))
    for first in range(0, column.max() + 1, width):
        some = np.flatnonzero((first <= column) & (column < first + width))
        u0 = torch.zeros(graph.num_nodes, column[some].max() + 1 - first)
        u0[sources[some], column[some] - first] = 1
        squares = solve(graph, field, u0, times=times, **options).u.abs().square().cpu().double()
        sums = squares.new_zeros(len(times), graph.num_graphs, u0.shape[1])
        sums.index_add_(1, torch.from_numpy(graph.membership), squares)
        found[some] = sums.numpy()[:, owner[some], column[some] - first].T
    return found
