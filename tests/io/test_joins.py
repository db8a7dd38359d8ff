import pickle

import numpy as np
import pytest

import dymag_ode as dm

EDGES = "source,target\n007,7\n7,NA\n"
MANY = "graph,source,target\ng1,a,b\ng2,a,b\ng2,b,c\ng3,a,b\n"


@pytest.mark.parametrize(
    "table",
    [
        "id,age,mass,kind\nNA,3,0.5,red\nlone,4,1,\n007,1,1.5,Red\n7,2,2.5,blue\n",
        "People\n\nKind;Mass;ID;Age\nblue;2,5;7;2\nred;1,5;007;1\n;1;lone;4\nred;0,5;NA;3\n",
    ],
)
def test_nodes_are_joined_by_id(read, write, table):
    (graph,) = read(EDGES, nodes=write("nodes.csv", table), target="kind")
    assert graph.node_id == ["007", "7", "NA", "lone"]
    assert graph.x.tolist() == [[1, 1.5], [2, 2.5], [3, 0.5], [4, 1]]
    assert [graph.classes[each].lower() for each in graph.y[:3]] == ["red", "blue", "red"]
    assert graph.y_mask.tolist() == [True, True, True, False]


def test_graphs_are_joined_by_id_and_a_missing_target_is_masked(read, write):
    graphs = read(MANY, graphs=write("y.csv", "graph,Log S\ng3,−1.5\nunknown,9\ng1,−2\n"), target="logS")
    np.testing.assert_array_equal([graph.y.item() for graph in graphs], [-2, np.nan, -1.5])
    assert [graph.y_mask.item() for graph in graphs] == [True, False, True]


def test_a_table_may_name_files_with_their_endings(write, tmp_path):
    write("set/a.csv", "1,2\n")
    write("set/b.csv", "1,2\n2,3\n")
    table = write("set/labels.csv", "file,y\nb.csv,5\na.csv,4\n")
    assert [graph.y.item() for graph in dm.read_graphs(tmp_path / "set", graphs=table, target="y")] == [4, 5]


def test_nodes_of_many_graphs_are_joined_by_both_ids(read, write):
    rows = "g3,b,7\ng3,a,6\ng2,c,5\ng2,b,4\ng2,a,3\ng1,b,2\ng1,a,1\n"
    graphs = read(MANY, nodes=write("nodes.csv", "graph,node,size\n" + rows))
    assert [graph.x[:, 0].tolist() for graph in graphs] == [[1, 2], [3, 4, 5], [6, 7]]
    with pytest.raises(dm.InputError, match="column named graph"):
        read(MANY, nodes=write("nodes.csv", "node,size\na,1\n"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,y\n7,1\n7,2\n", "line 3.*earlier row"),
        ("id,y\n07,1\n8,2\n", "No row"),
        ("id,y\n007,1\n7,2\nNA,about 3\n", "line 4.*'about 3'"),
        ("id,y\n007,1\n7,<0.5\nNA,<0.1\n", "line 3.*'<0.5'"),
        ("id,y\n007,1\n7,2\nTotal,3\n", "totals"),
        ("id,z\n007,1\n", "no such column"),
    ],
)
def test_a_bad_table_names_its_cause(read, write, table, message):
    with pytest.raises(dm.InputError, match=message):
        read(EDGES, nodes=write("nodes.csv", table), target="y")


def test_a_class_is_one_however_it_is_typed(read, write):
    typed = ["café", "café", "Café", "cafe\u0301", "café.", "ｃａｆé", "tea"]
    nodes = write("nodes.csv", "id,drink\n" + "".join(f"{node},{name}\n" for node, name in enumerate(typed)))
    (graph,) = read("source,target\n0,1\n", nodes=nodes, target="drink")
    assert (graph.classes, graph.y.tolist()) == (("café", "tea"), [0] * 6 + [1])


def test_row_numbers_are_not_taken_for_ids(read, write):
    edges, table = (
        "source,target\n0,1\n1,2\n2,3\n",
        write("nodes.csv", ",account,age\n0,3,31\n1,2,28\n2,1,52\n3,0,40\n"),
    )
    with pytest.raises(dm.InputError, match=r"row numbers.*`id` to 'account'"):
        read(edges, nodes=table)
    assert read(edges, nodes=table, id="account")[0].x.tolist() == [[40], [52], [28], [31]]
    table = write("nodes.csv", ",account,age\n0,3,31\n1,2,28\n2,1,52\n")
    assert read("source,target\n1,2\n2,3\n", nodes=table)[0].x.tolist() == [[52], [28], [31]]


def test_a_first_column_without_a_name_may_hold_the_ids(read, write):
    assert read("source,target\n0,1\n", nodes=write("nodes.csv", ",age\n1,31\n0,28\n"))[0].x.tolist() == [[28], [31]]


def test_a_wide_table_of_nodes_pickles_at_about_its_own_size(read, write):
    rows = [
        ["id", *(f"f{column}" for column in range(100))],
        *([node, *range(node, node + 100)] for node in range(500)),
    ]
    table = write("nodes.csv", "\n".join(",".join(map(str, row)) for row in rows))
    (graph,) = read("source,target\n0,1\n", nodes=table)
    assert len(pickle.dumps(graph)) < 3 * graph.x.nbytes
