"""Compute extended persistence images of each node's neighbourhood, through GUDHI."""

from hashlib import sha256
from typing import Literal

import networkx as nx
import numpy as np
from scipy.special import ndtr

from dymag_ode.datasets.targets.cache import cached
from dymag_ode.errors import import_extra
from dymag_ode.graph.blocks import ball
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Pattern

Filtration = Literal["degree", "clustering"]
HOPS, RESOLUTION = 5, 5
SPREAD = 1 / RESOLUTION
PIXELS = tuple(f"birth{i}_persistence{j}" for i in range(RESOLUTION) for j in range(RESOLUTION))


def images(graph: Graph, filtration: Filtration) -> np.ndarray:
    """The image of the subgraph that is induced within `HOPS` of each node, `[nodes, len(PIXELS)]`.

    The paper leaves these choices open:

    - A node's degree, or clustering coefficient, is the one that it has in the whole graph. Degrees are divided by the
      largest in the neighbourhood, so that both filters lie in [0, 1].
    - The diagram holds every extended pair: ascending and descending branches, the component and the loops.
    - A pair is the point (birth, |death − birth|). It adds a Gaussian of deviation `SPREAD`, one pixel, whose mass is
      its persistence. A pixel is the integral over its part of the unit square (Adams et al. 2017).
    - The sum is not normalised, so an image grows with the number of loops.
    """
    settings = ("persistence", filtration, HOPS, RESOLUTION, SPREAD)
    return cached(settings, graph.hops, lambda: _images(graph.hops, filtration))


def _images(edges: Pattern, filtration: Filtration) -> np.ndarray:
    values = edges.counts if filtration == "degree" else _clustering(edges)
    result = np.zeros((edges.num_rows, len(PIXELS)))
    first: dict[bytes, int] = {}  # in a small world, most neighbourhoods are the whole component
    for node in np.flatnonzero(edges.counts).tolist():
        nodes = ball(edges, np.array([node]), HOPS, edges.num_rows)
        assert nodes is not None
        twin = first.setdefault(sha256(nodes.tobytes()).digest(), node)
        if twin != node:
            result[node] = result[twin]
        elif np.ptp(heights := values[nodes]):  # on a level graph, nothing persists
            heights = heights / heights.max() if filtration == "degree" else heights
            result[node] = _image(_diagram(edges.restrict(nodes)[0], heights))
    return result


def _clustering(edges: Pattern) -> np.ndarray:
    graph = nx.empty_graph(edges.num_rows)
    graph.add_edges_from(zip(edges.src.tolist(), edges.dst.tolist(), strict=True))
    return np.fromiter(nx.clustering(graph).values(), float)


def _diagram(edges: Pattern, heights: np.ndarray) -> np.ndarray:
    """Births and deaths, `[pairs, 2]`."""
    tree = import_extra("gudhi", "experiments").SimplexTree()
    ends = edges.upper.T
    tree.insert_batch(np.arange(len(heights))[None], heights)
    tree.insert_batch(ends, heights[ends].max(0))
    tree.extend_filtration()
    parts = tree.extended_persistence(homology_coeff_field=2, min_persistence=0)
    return np.array([pair for part in parts for _, pair in part]).reshape(-1, 2)


def _image(diagram: np.ndarray) -> np.ndarray:
    birth, persistence = diagram[:, :1], abs(diagram[:, 1:] - diagram[:, :1])
    borders = np.linspace(0, 1, RESOLUTION + 1)
    rows, columns = (np.diff(ndtr((borders - centre) / SPREAD)) for centre in (birth, persistence))
    return (rows.T @ (persistence * columns)).ravel()
