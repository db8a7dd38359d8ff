"""Random graphs, written by other libraries and read back."""

import csv
import gzip
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

import dymag_ode as dm

quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)
NAMES = st.text("abXY019 é名_.,;'\"-", min_size=1, max_size=6).map(str.strip).filter(bool)


@st.composite
def networks(draw, names=None):
    """Connected, with weights that float32 holds exactly."""
    size, seed = draw(st.integers(3, 12)), draw(st.integers(0, 1000))
    graph = nx.compose(nx.path_graph(size), nx.gnp_random_graph(size, 0.3, seed))
    for _, _, record in graph.edges(data=True):
        record["weight"] = draw(st.integers(1, 400)) / 4
    labels = (
        map(str, range(1, size + 1))
        if names is None
        else draw(st.lists(names, min_size=size, max_size=size, unique=True))
    )
    return nx.relabel_nodes(graph, dict(enumerate(labels)))


def table(separator):
    def write(graph, path):
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = csv.writer(file, delimiter=separator)
            rows.writerows([("source", "target", "weight"), *graph.edges(data="weight")])

    return write


def commented(comment):
    def write(graph, path):
        path.write_text(comment + "".join(f"{a}\t{b}\t{weight}\n" for a, b, weight in graph.edges(data="weight")))

    return write


FORMATS = {
    "g.csv": (table(","), NAMES),
    "semicolons.csv": (table(";"), NAMES),
    "g.tsv": (table("\t"), NAMES),
    "g.graphml": (nx.write_graphml, NAMES),
    "g.gml": (nx.write_gml, NAMES),
    "g.edges": (nx.write_weighted_edgelist, None),
    "snap.txt": (commented("# Undirected graph\n# Nodes: 3 Edges: 2\n"), None),
    "out.konect": (commented("% sym posweighted\n% 2 3 3\n"), None),
    "g.mtx": (lambda graph, path: scipy.io.mmwrite(path, nx.to_scipy_sparse_array(graph)), None),
}


@pytest.mark.parametrize("name", FORMATS)
@quick
@given(data=st.data(), zipped=st.booleans())
def test_a_network_comes_back(edges_of, name, data, zipped):
    write, names = FORMATS[name]
    graph = data.draw(networks(names))
    with tempfile.TemporaryDirectory() as folder:
        write(graph, path := Path(folder, name))
        if zipped:
            content, path = gzip.compress(path.read_bytes()), Path(folder, f"{name}.gz")
            path.write_bytes(content)
        (found,) = dm.read_graphs(path, quiet=True)
    assert sorted(found.node_id) == sorted(graph)
    assert edges_of(found) == {tuple(sorted((a, b))): weight for a, b, weight in graph.edges(data="weight")}


@quick
@given(st.lists(st.tuples(st.integers(1, 70), st.integers(0, 99)), min_size=1, max_size=4), st.booleans())
def test_graph6_comes_back(shapes, sparse):
    graphs = [nx.gnp_random_graph(size, 0.1, seed) for size, seed in shapes]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "many.g6")
        path.write_bytes(b"".join(map(nx.to_sparse6_bytes if sparse else nx.to_graph6_bytes, graphs)))
        found = dm.read_graphs(path, quiet=True)
    for graph, data in zip(graphs, found, strict=True):
        assert data.num_nodes == len(graph)
        assert sorted(map(tuple, data.edge_index.T.tolist())) == sorted(graph.to_directed().edges)


@quick
@given(st.lists(networks(), min_size=2, max_size=4))
def test_a_tu_folder_comes_back(graphs):
    whole = nx.disjoint_union_all(graphs).to_directed()
    labels = np.arange(len(whole)) % 3
    parts = {
        "A": np.array(whole.edges) + 1,
        "graph_indicator": np.repeat(np.arange(len(graphs)) + 1, [len(graph) for graph in graphs]),
        "node_labels": labels,
        "graph_labels": np.arange(len(graphs)) % 2 * 2 - 1,
    }
    with tempfile.TemporaryDirectory() as folder:
        for part, values in parts.items():
            np.savetxt(Path(folder, f"TOY_{part}.txt"), values, "%d", ", ")
        found = dm.read_graphs(folder, quiet=True)
    assert [data.classes[data.y] for data in found] == list(map(str, parts["graph_labels"]))
    assert np.concatenate([data.x.argmax(1) for data in found]).tolist() == labels.tolist()
    for graph, data in zip(graphs, found, strict=True):
        expected = nx.convert_node_labels_to_integers(graph).to_directed().edges
        assert sorted(map(tuple, data.edge_index.T.tolist())) == sorted(expected)


def test_gml_keeps_isolated_nodes_repeated_edges_and_accents(read):
    nodes = 'node [ id 1 label "José" ] node [ id 2 label "b" ] node [ id 3 label "c" ]'
    (graph,) = read(f"graph [ {nodes} edge [ source 1 target 2 ] edge [ source 2 target 1 ] ]", "g.gml")
    assert (graph.node_id, graph.num_edges) == (["José", "b", "c"], 2)


@pytest.mark.parametrize("name", ["g.graphml", "g.gml", "g.mtx", "g.g6", "g.pdb", "g.cif"])
def test_a_file_of_another_kind_is_an_input_error(read, name):
    with pytest.raises(dm.InputError, match=name):
        read("this is (not) a graph\n", name)


def test_a_tu_folder_may_write_whole_numbers_as_numpy_does(write, edges_of, tmp_path):
    write("T_graph_indicator.txt", "1.0\n1.0\n1.0\n")
    write("T_A.txt", "1.000e+00 3.000e+00\n")
    assert edges_of(dm.read_graphs(tmp_path)[0]) == {("1", "3"): 1}
    write("T_A.txt", "1, 2.5\n")
    with pytest.raises(dm.InputError, match=r"2\.5 is not a whole number"):
        dm.read_graphs(tmp_path)
