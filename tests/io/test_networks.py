import networkx as nx
import pytest

import dymag_ode as dm

MTX = "%%MatrixMarket matrix coordinate {} symmetric\n% by D. Knuth, 1-2\n3 3 2\n2 1 {}\n3 2 2\n"
GML = 'graph [ node [ id 0 label "a" {} ] node [ id 1 label "b" ] edge [ source 0 target 1 {} ] ]'


@pytest.mark.parametrize(
    ("written", "weight"), [("1e-05", 1e-5), ("2E3", 2000), ("1.5e+2", 150), ("+3", 3), (".5", 0.5)]
)
def test_a_gml_weight_is_read_whole(read, edges_of, written, weight):
    assert edges_of(read(GML.format("", f"weight {written}"), "g.gml")[0]) == {("a", "b"): pytest.approx(weight)}


@pytest.mark.parametrize(
    "odd", ["score Inf", "score -inf", "kind hub", "day 2024-01-02", 'note "size 1e5 # multigraph 0"']
)
def test_an_odd_gml_value_does_not_stop_the_reading(read, edges_of, odd):
    assert edges_of(read('Creator "me" # a "quote\n' + GML.format(odd, odd), "g.gml")[0]) == {("a", "b"): 1}


@pytest.mark.parametrize(
    ("kind", "written", "weight"),
    [("real", "1.5D+02", 150), ("real", "2.0d-01", 0.2), ("real", "2.5-003", 0.0025), ("integer", "2.5", 2.5)],
)
def test_a_matrix_entry_is_read_whole(read, edges_of, kind, written, weight):
    assert edges_of(read(MTX.format(kind, written), "g.mtx")[0]) == {("1", "2"): pytest.approx(weight), ("2", "3"): 2}


@pytest.mark.parametrize("written", ["1,5", "3kg", "1/2"])
def test_a_matrix_entry_that_is_no_number_is_refused(read, written):
    with pytest.raises(dm.InputError, match=f"line 4, '2 1 {written}'"):
        read(MTX.format("real", written), "g.mtx")


@pytest.mark.parametrize("scope", ['for="all"', 'for="edge"', ""])
@pytest.mark.parametrize("folder", ["", 'yfiles.foldertype="group"', 'yfiles.foldertype="folder"'])
def test_nested_graphml_keeps_its_nodes_edges_and_default_weights(read, edges_of, scope, folder):
    text = f"""<graphml><key id="w" {scope} attr.name="weight" attr.type="double"><default>2</default></key>
    <graph edgedefault="undirected"><node id="a"/><node id="group" {folder}><graph edgedefault="undirected">
    <node id="b"/><node id="c"/><edge source="b" target="c"><data key="w">5</data></edge></graph></node>
    <edge source="a" target="b"/></graph></graphml>"""
    (graph,) = read(text, "g.graphml")
    assert (graph.node_id, edges_of(graph)) == (["a", "group", "b", "c"], {("a", "b"): 2, ("b", "c"): 5})
    assert graph.x is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n95000000 95000000 0\n"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n95000000 95000000 60000000\n"),
        ("g.s6", ":~~?DiXf?\n"),
        ("g.s6", nx.to_sparse6_bytes(nx.empty_graph(5000), header=False).decode() * 20_000),
    ],
    ids=["no entries", "absent entries", "one graph", "many graphs"],
)
def test_a_short_file_cannot_declare_millions_of_nodes(read, name, text):
    with pytest.raises(dm.LimitError, match="2,000,000 nodes without an edge"):
        read(text, name)
