"""Edge lists as pandas, R, Gephi and Cytoscape write them, and files that only look like edge lists."""

import numpy as np
import pandas as pd
import pytest

import dymag_ode as dm
from dymag_ode.io.reader import Reader

TRIANGLE = {("5", "6"): 1, ("6", "7"): 1, ("5", "7"): 1}


@pytest.fixture
def as_given(write):
    """A file's graph before the graph conventions, and its arcs."""

    def as_given(text, name="data.txt"):
        (graph,) = Reader(write(name, text)).graphs()
        return graph, sorted((graph.node_id[a], graph.node_id[b]) for a, b in graph.edge_index.T.tolist())

    return as_given


@pytest.mark.parametrize("separator", [",", "\t", ";", " "])
@pytest.mark.parametrize("names", [None, ["source", "target"], ["giver", "taker"]])
def test_pandas_row_numbers_are_not_nodes(read, edges_of, names, separator):
    text = pd.DataFrame([[5, 6], [6, 7], [7, 5]], columns=names).to_csv(sep=separator)
    (graph,) = read(text)
    assert edges_of(graph) == TRIANGLE
    assert "column 1" not in graph


def test_pandas_numbered_columns_keep_their_weights(read, edges_of):
    frame = pd.DataFrame([["a", "b", 0.5], ["b", "c", 2]])
    for index in (True, False):
        assert edges_of(read(frame.to_csv(index=index))[0]) == {("a", "b"): 0.5, ("b", "c"): 2}


@pytest.mark.parametrize(
    "text",
    [
        '"from" "to"\n"1" 5 6\n"2" 6 7\n"3" 7 5\n',
        '"V1"\t"V2"\n"2"\t5\t6\n"9"\t6\t7\n"4"\t7\t5\n',
        "from to\n1 5 6\n2 6 7\n3 7 5\n",
        "V1 V2\n1 5 6\n2 6 7\n3 7 5\n",
        '"","V1","V2"\n"1",5,6\n"2",6,7\n"3",7,5\n',
    ],
)
def test_the_row_names_of_r_are_not_nodes(read, edges_of, text):
    assert edges_of(read(text)[0]) == TRIANGLE


@pytest.mark.parametrize(
    ("text", "option", "value", "edges"),
    [
        ("0,1\n5,6\n6,7\n7,5\n", "header", True, TRIANGLE),
        ("0,1\n5,6\n", "header", False, {("0", "1"): 1, ("5", "6"): 1}),
        ("3 4\n0 1\n1 2\n2 0\n1 0\n", "header", True, {("0", "1"): 1, ("1", "2"): 1, ("0", "2"): 1}),
        ("5 6 1999\n6 7 2004\n7 5 2011\n", "weight", None, TRIANGLE),
        ("1385982020 5 6\n1385982040 6 7\n1385982060 7 5\n", "ends", [2, 3], TRIANGLE),
        ("wasp,fig\n1,1\n", "bipartite", True, {("fig:1", "wasp:1"): 1}),
        ("a pp b 2\nb pd c 3\n", "ends", [1, 3], {("a", "b"): 1, ("b", "c"): 1}),
    ],
)
def test_an_ambiguous_list_names_the_option_that_settles_it(read, edges_of, text, option, value, edges):
    with pytest.raises(dm.InputError, match=f"`{option}`"):
        read(text)
    assert edges_of(read(text, **{option: value})[0]) == edges


@pytest.mark.parametrize("start", [1082040961, 1082040961123, 1082040961.25, 20040415])
def test_times_are_not_weights(read, edges_of, start):
    text = "".join(f"{ends} {start + step}\n" for step, ends in enumerate(["5 6", "6 7", "5 6", "7 5"]))
    assert edges_of(read(text)[0]) == TRIANGLE
    assert edges_of(read(text, weight="3")[0])["6", "7"] == pytest.approx(start + 1)


def test_large_round_numbers_are_weights(read, edges_of):
    assert edges_of(read("a b 1000000000\nb c 2000000000\n")[0]) == {("a", "b"): 1e9, ("b", "c"): 2e9}


@pytest.mark.parametrize(
    ("header", "item", "rest"), [("user,item", "item", ""), ("userId,movieId,rating", "movie", ",4.5")]
)
def test_user_1_is_not_item_1(read, header, item, rest):
    text = header + "\n" + "".join(f"{row}{rest}\n" for row in ("1,1", "1,2", "2,1", "3,2"))
    (graph,) = read(text)
    assert set(graph.node_id) == {"user:1", "user:2", "user:3", f"{item}:1", f"{item}:2"}
    assert graph.num_edges == 8
    assert read(text, bipartite=False)[0].num_nodes == 3


@pytest.mark.parametrize(
    "text", ["user_id,friend_id\n1,1\n1,2\n2,3\n", "giver,taker\n1,2\n2,3\n", "user,item\n1,3\n2,3\n"]
)
def test_ids_keep_their_names_unless_two_kinds_share_them(read, text):
    assert read(text)[0].node_id == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("genes.txt", "A pp B\nB pd C\nC pp A D\n"),
        ("genes.sif", "A x B\nB y C\n\nC z A D\n"),
        ("genes.tsv", "A\tacts on\tB\nB\tacts on\tC\nC\tblocks\tA\nC\tblocks\tD\n"),
    ],
)
def test_relations_are_not_nodes(as_given, name, text):
    graph, arcs = as_given(text, name)
    assert (graph.node_id, graph.directed) == (list("ABCD"), True)
    assert arcs == [("A", "B"), ("B", "C"), ("C", "A"), ("C", "D")]


def test_a_sif_keeps_lone_nodes_and_spaces_in_names(as_given):
    graph, arcs = as_given("gene A\tpp\tgene B\ngene C\n", "genes.sif")
    assert (graph.node_id, arcs) == (["gene A", "gene B", "gene C"], [("gene A", "gene B")])


@pytest.mark.parametrize(
    ("text", "directed", "back"),
    [
        ("% asym unweighted\n1 2\n2 3\n", True, []),
        ("% sym unweighted\n1 2\n2 3\n", False, []),
        ("# Directed graph (each unordered pair of nodes is saved once): a.txt\n1\t2\n2\t3\n", True, []),
        ("# Undirected graph: a.txt\n1\t2\n2\t3\n", False, []),
        ("Source,Target,Type\n1,2,Directed\n2,3,Directed\n", True, []),
        ("Source,Target,Type\n1,2,Undirected\n2,3,Undirected\n", False, []),
        ("Source,Target,Type\n1,2,Directed\n2,3,Undirected\n", True, [("3", "2")]),
    ],
)
def test_a_declared_direction_is_kept(as_given, text, directed, back):
    graph, arcs = as_given(text)
    assert (getattr(graph, "directed", False), arcs) == (directed, [("1", "2"), ("2", "3"), *back])


@pytest.mark.parametrize("size", [3, 4, 5, 60])
@pytest.mark.parametrize("kind", ["weights", "0 and 1", "one-way", "counts"])
def test_a_matrix_is_refused_without_advice_that_reads_it_as_edges(read, size, kind):
    values = np.random.default_rng(size).random((size, size)).round(2)
    values = {
        "weights": values + values.T,
        "0 and 1": 1 - np.eye(size, dtype=int),
        "one-way": np.eye(size, k=1, dtype=int),
        "counts": (50 * (values + values.T)).astype(int),
    }[kind]
    names = [f"node{place + 1}" for place in range(size)]
    named, numbered = pd.DataFrame(values, names, names), pd.DataFrame(values)
    for text in (
        named.to_csv(),
        named.to_csv(index=False),
        named.to_csv(header=False),
        named.to_csv(sep=" ", index_label=False),
        numbered.to_csv(),
        numbered.to_csv(index=False),
        numbered.to_csv(index=False, header=False, sep=" "),
    ):
        with pytest.raises(dm.InputError, match=r"looks like a matrix.*\.mtx") as caught:
            read(text)
        assert "`" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("0 1\n1 2\n", 3),
        ("0,1\n", 2),
        ("0 1 0.5\n1 2 0.2\n2 0 0.9\n", 3),
        ("0 1 1\n1 2 1\n2 0 1\n", 3),
        ("1 2 3\n2 3 4\n3 4 5\n", 4),
        ("0 1 2\n1 2 1\n2 3 5\n3 0 1\n", 4),
        ("1 2 1 7\n2 3 1 8\n3 4 1 9\n4 1 1 9\n", 4),
        ("source,target,weight\n0,1,1\n1,0,1\n1,1,0\n", 2),
        ("a b friend\nb c enemy\nc a friend\n", 3),
        ("v a 1\nv b 2\nf a 3\n", 4),
        ("My network\n1 2 0.5\n2 3 0.7\n3 1 2\n", 3),
    ],
)
def test_a_small_edge_list_is_taken_for_nothing_else(read, text, nodes):
    assert read(text)[0].num_nodes == nodes


OTHER_FORMATS = {
    "OBJ": "# square\nv 0 0 0\nv 1 0 0\nv 0 1 0\nv 1 1 0\nf 1 2 3\nf 2 4 3\n",
    "mesh": "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n",
    "Pajek": '*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2\n',
    "Graphviz": "digraph G {\na -> b\nb -> c\n}\n",
    "DIMACS": "c a path\np edge 3 2\ne 1 2\ne 2 3\n",
    "XYZ": "2\nhydrogen\nH 0 0 0\nH 0 0 0.74\n",
    "JSON": "[[1, 2],\n[2, 3]]\n",
    "`format` to gml": "graph [\nnode [\nid 1\n]\n]\n",
    "adjacency list": "a b c\nb c\nc d\n",
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_no_other_format_passes_for_an_edge_list(read, name):
    with pytest.raises(dm.InputError, match=name):
        read(OTHER_FORMATS[name], "data.txt")


def test_a_mesh_is_refused_by_its_ending(read):
    with pytest.raises(dm.InputError, match=r"\.obj file"):
        read("v 0 0 0\nv 1 0 0\n", "line.obj")
