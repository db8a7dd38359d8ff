import networkx as nx
import numpy as np
import pytest

from dymag_ode.export import jobs
from tests import helpers


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run the command line in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    return helpers.command


@pytest.fixture
def mesh(tmp_path):
    """mesh.csv: a weighted grid whose nodes are shuffled. The graph has them in the order of the rows."""
    random = np.random.default_rng(0)
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(6, 7))
    graph, names = nx.empty_graph(42), random.permutation(42).tolist()
    graph.add_weighted_edges_from((names[a], names[b], random.integers(1, 9) / 4) for a, b in grid.edges)
    nx.write_weighted_edgelist(graph, tmp_path / "mesh.csv", delimiter=",")
    return graph


@pytest.fixture
def small_blocks(monkeypatch):
    """Nine nodes, or three graphs, to a block of default features."""
    monkeypatch.setattr(jobs, "BLOCK_VALUES", 1800)
