"""Choose which nodes around a source are drawn, and where."""

from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import breadth_first_order, shortest_path
from sklearn.decomposition import PCA
from torch_geometric.data import Data

from dymag_ode.errors import import_extra
from dymag_ode.graph.graph import Graph
from dymag_ode.io.molecules.atoms import rdkit

MAX_LAID_OUT = 500  # a layout costs the square of this
MAX_PLACED = 20_000


class NodeLayout(NamedTuple):
    nodes: np.ndarray  # those that are drawn, the source first
    points: np.ndarray  # [nodes, 2]
    edges: np.ndarray  # [edges, 2], indexing `nodes`


def _flat(points: np.ndarray) -> np.ndarray:
    if points.shape[1] == 2 or len(points) < 3:
        return np.pad(points, [(0, 0), (0, 1)])[:, :2]
    return PCA(2, random_state=0).fit_transform(points)


def depiction(molecule: Data) -> np.ndarray:
    """Where a chemist would draw each atom, `[atoms, 2]`. The graph's order of atoms need not be that of its SMILES."""
    chem = rdkit()
    skeleton = chem.RWMol()
    for z in molecule.z.tolist():
        skeleton.AddAtom(chem.Atom(z))
    for first, second in molecule.edge_index.T.tolist():
        if first < second:
            skeleton.AddBond(first, second, chem.BondType.SINGLE)
    skeleton.UpdatePropertyCache(strict=False)
    import_extra("rdkit.Chem.rdDepictor", "chem").Compute2DCoords(skeleton)
    return skeleton.GetConformer().GetPositions()[:, :2]


def lay_out(graph: Graph, source: int, positions: np.ndarray | None = None, whole: bool = False) -> NodeLayout:
    """The nodes nearest to the source, at their own positions, or else so that distances follow hops.

    With `whole`, nodes that have positions are drawn even if no path leads to them.
    """
    matrix = graph.hops.to_scipy().astype(float)
    nodes = breadth_first_order(matrix, source, directed=False, return_predecessors=False)
    if whole and positions is not None:
        nodes = np.append(nodes, np.setdiff1d(np.arange(graph.num_nodes), nodes))
    is_placed = positions is not None and np.isfinite(positions[nodes]).all()
    nodes = nodes[: MAX_PLACED if is_placed else MAX_LAID_OUT]
    matrix = matrix[nodes][:, nodes]
    edges = np.stack(matrix.nonzero(), 1)
    edges = edges[edges[:, 0] < edges[:, 1]]
    if positions is not None and is_placed:
        return NodeLayout(nodes, _flat(positions[nodes]), edges)
    start = _flat(shortest_path(matrix, unweighted=True))
    # Nodes with the same neighbours would start, and stay, on one spot.
    start = start / (np.abs(start).max() or 1) + np.random.default_rng(0).normal(0, 0.01, start.shape)
    placed = nx.kamada_kawai_layout(nx.from_scipy_sparse_array(matrix), pos=dict(enumerate(start)), weight=None)
    return NodeLayout(nodes, _flat(np.array(list(placed.values()))), edges)
