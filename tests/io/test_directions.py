"""Self-loops and declared directions, in every network format."""

import networkx as nx
import numpy as np
import pytest
import scipy.io
import torch
from torch_geometric.data import Batch

import dymag_ode as dm
from dymag_ode.datasets.derived import with_computed_target, with_edge_target
from dymag_ode.datasets.own import load_own
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.options import ReadOptions

ARCS = [(2, 0, 3.0), (0, 1, 2.0), (1, 1, 5.0)]
WRITERS = {
    "g.graphml": nx.write_graphml,
    "g.gml": nx.write_gml,
    "g.mtx": lambda graph, path: scipy.io.mmwrite(path, nx.to_scipy_sparse_array(graph), symmetry="general"),
}


@pytest.fixture(params=WRITERS)
def save(request, tmp_path):
    def save(kind, arcs=ARCS, stem=""):
        graph = nx.empty_graph(3, kind)
        graph.add_weighted_edges_from(arcs)
        WRITERS[request.param](graph, path := tmp_path / f"{stem}{request.param}")
        return path

    return save


def arcs_of(graph):
    return [
        (*ends, weight) for ends, weight in zip(graph.edge_index.T.tolist(), graph.edge_weight.tolist(), strict=True)
    ]


def features(graph, **options):
    return dm.node_features(graph, dm.Heat(), times=2, moments=2, **options)


def test_a_directed_file_keeps_its_arcs_and_loops(save, capsys):
    (graph,) = dm.read_graphs(save(nx.DiGraph))
    assert (graph.directed, arcs_of(graph)) == (True, ARCS)
    report = capsys.readouterr().err
    assert "3 directed edges" in report and "Kept 1 self-loops" in report


@pytest.mark.parametrize(("kind", "directed"), [(nx.Graph, None), (nx.Graph, True), (nx.DiGraph, False)])
def test_an_undirected_edge_is_two_arcs_and_a_loop_is_one(save, capsys, kind, directed):
    (graph,) = dm.read_graphs(save(kind), directed=directed)
    assert arcs_of(graph) == [(1, 0, 2), (2, 0, 3), (0, 1, 2), (1, 1, 5), (0, 2, 3)]
    assert getattr(graph, "directed", False) == bool(directed)
    assert ("5 directed edges" if directed else "3 undirected edges") in capsys.readouterr().err


def test_features_mirror_a_directed_file(save):
    (plain,) = dm.read_graphs(save(nx.DiGraph), directed=False, self_loops=False)
    assert arcs_of(plain) == [(1, 0, 2), (2, 0, 3), (0, 1, 2), (0, 2, 3)]
    torch.testing.assert_close(features(dm.read_graphs(save(nx.DiGraph))[0]), features(plain))


def test_unequal_directions_need_symmetrize_only_when_they_are_mirrored(save):
    path = save(nx.DiGraph, [(0, 1, 1.0), (1, 0, 3.0), (1, 2, 1.0)])
    with pytest.raises(dm.InputError, match="symmetrize"):
        features(dm.read_graphs(path)[0])
    (summed,) = dm.read_graphs(path, symmetrize="sum")
    assert "directed" not in summed and arcs_of(summed) == [(1, 0, 4), (0, 1, 4), (2, 1, 1), (1, 2, 1)]


def test_a_folder_of_both_kinds_collates(save, tmp_path, capsys):
    save(nx.Graph, stem="a"), save(nx.DiGraph, stem="b")
    batch = Batch.from_data_list(dm.read_graphs(tmp_path))
    assert (batch.directed.tolist(), batch.num_edges) == ([False, True], 8)
    assert "6 directed or undirected edges" in capsys.readouterr().err
    torch.testing.assert_close(*features(batch).chunk(2))


def test_a_data_set_declares_a_direction_only_where_no_keyword_does(save):
    for directed in (None, False, True):
        dataset = load_own(save(nx.DiGraph), ReadOptions(), GraphOptions(directed=directed), needs_target=False)
        assert ("directed" in dataset.graphs[0]) == (directed is None)


def test_targets_of_edges_ignore_loops_and_directions(tmp_path):
    pytest.importorskip("ot")
    graph = nx.DiGraph([(0, 1, {"flow": 0.5}), (1, 1, {"flow": 9.5}), (2, 1, {"flow": 1.5})])
    nx.write_gml(graph, tmp_path / "g.gml")
    dataset = load_own(tmp_path / "g.gml", ReadOptions(), GraphOptions(), needs_target=False)
    assert with_edge_target(dataset, "flow", GraphOptions(), None).values.tolist() == [[0.5], [1.5]]
    np.testing.assert_allclose(
        with_computed_target(dataset, "edge_curvature", GraphOptions(), None).values, [[0.5]] * 2
    )
