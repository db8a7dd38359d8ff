"""Compute what a model may read beside the dynamics, such as degrees: `[nodes, columns]`, ignoring weights."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np
import torch
from scipy.sparse.csgraph import shortest_path
from scipy.sparse.linalg import ArpackNoConvergence
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import AddLaplacianEigenvectorPE, AddRandomWalkPE
from torch_geometric.utils import scatter, to_scipy_sparse_matrix

from dymag_ode.errors import LimitError
from dymag_ode.features.sources import edge_ends
from dymag_ode.features.walks import WALK_LENGTH, return_chances
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.signals import node_values
from dymag_ode.seeds import Seeded

EIGENVECTORS, MAX_EIGENVECTOR_NODES = 8, 500_000
_EIGENVECTOR_WORK = 10**10  # restarts of the eigensolver, times the entries that each one visits
_REMEDY = "Remove it from model.inputs, or use `dynamics` in its place."
_DENSE_WALK_NODES = 2000  # beyond this, PyG takes sparse powers of the whole matrix, which fill in


def _attributes(graph: Graph) -> Tensor:
    return node_values(graph, "x", "The attribute") if "x" in graph.node else torch.empty(graph.num_nodes, 0)


def _degree(graph: Graph) -> Tensor:
    degree = torch.from_numpy(graph.hops.counts).float()
    return torch.stack([degree, degree.log1p()], 1)


def _density(graph: Graph) -> Tensor:
    sizes = np.diff(graph.ptr)
    share = np.diff(graph.hops.indptr[graph.ptr]) / np.maximum(sizes * (sizes - 1), 1)
    return torch.from_numpy(share[graph.membership, None])


def _each(graph: Graph) -> Iterator[Data]:
    hops = graph.hops
    for first, last in pairwise(graph.ptr.tolist()):
        arcs = slice(hops.indptr[first], hops.indptr[last])
        if last > first:
            index = np.stack([hops.dst[arcs], hops.src[arcs]]) - first
            yield Data(edge_index=torch.from_numpy(index), num_nodes=last - first)


def _random_walk(graph: Graph) -> Tensor:
    """The chance that a walk of 1..`WALK_LENGTH` steps returns."""
    add, sizes = AddRandomWalkPE(WALK_LENGTH), np.diff(graph.ptr)
    parts = [
        add(data).random_walk_pe
        if data.num_nodes <= _DENSE_WALK_NODES
        else return_chances(graph.select(np.array([place])))
        for place, data in zip(np.flatnonzero(sizes), _each(graph), strict=True)
    ]
    return torch.cat([torch.empty(0, WALK_LENGTH), *parts])


def _eigenvectors(data: Data, count: int) -> Tensor:
    nodes, restarts = data.num_nodes, _EIGENVECTOR_WORK // (20 * data.num_nodes + data.num_edges)
    # The eigensolver takes about one restart for each hop across the graph.
    if restarts >= nodes or _hops_across(data) <= restarts:
        start = np.random.default_rng(0).random(nodes)
        add = AddLaplacianEigenvectorPE(count, is_undirected=True, v0=start, maxiter=min(restarts, 10 * nodes))
        with suppress(ArpackNoConvergence), Seeded(0):  # PyG draws the signs
            return add(data).laplacian_eigenvector_pe
    raise LimitError(
        f"The input `laplacian` is past the eigensolver's limit on a graph of {nodes:,} nodes, whose smallest "
        f"eigenvalues lie too close together. {_REMEDY}"
    )


def _hops_across(data: Data) -> float:
    """From the first node to the farthest that it reaches."""
    hops = shortest_path(to_scipy_sparse_matrix(data.edge_index, None, data.num_nodes).tocsr(), indices=0)
    return hops[np.isfinite(hops)].max()


def _laplacian(graph: Graph) -> Tensor:
    """The first eigenvectors, with zeros where a graph has too few."""
    if (nodes := np.diff(graph.ptr).max(initial=0)) > MAX_EIGENVECTOR_NODES:
        raise LimitError(
            f"The input `laplacian` is limited to {MAX_EIGENVECTOR_NODES:,} nodes, but a graph has {nodes:,}. {_REMEDY}"
        )
    parts = [torch.empty(0, EIGENVECTORS)]
    for data in _each(graph):
        parts.append(torch.zeros(data.num_nodes, EIGENVECTORS))
        if (count := min(EIGENVECTORS, data.num_nodes - 1)) and data.num_edges:
            parts[-1][:, :count] = _eigenvectors(data, count)
    return torch.cat(parts)


ENCODINGS: dict[str, Callable[[Graph], Tensor]] = {
    "attributes": _attributes,
    "degree": _degree,
    "density": _density,
    "random_walk": _random_walk,
    "laplacian": _laplacian,
}


def encoding(name: str, graph: Graph, level: str) -> Tensor:
    """A row for each node; for each edge, of both its nodes; or for each graph, statistics of its nodes."""
    x = ENCODINGS[name](graph).detach().to("cpu", torch.float32)
    if level == "node":
        return x
    if level == "edge":
        return torch.cat(x[torch.from_numpy(edge_ends(graph))].aminmax(dim=1), 1)

    def pooled(values: Tensor, reduce: str) -> Tensor:
        return scatter(values, torch.from_numpy(graph.membership), 0, graph.num_graphs, reduce)

    if name == "density":
        return pooled(x, "max")
    spread = pooled((x - pooled(x, "mean")[graph.membership]).square(), "mean").sqrt()
    return torch.cat([pooled(x, "sum"), pooled(x, "mean"), pooled(x, "max"), spread], 1)
