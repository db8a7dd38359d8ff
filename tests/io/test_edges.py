import gzip

import pytest
from torch_geometric.data import Batch

import dymag_ode as dm
from dymag_ode.io import text

EDGES = {("a", "b"): 1.5, ("b", "c"): 2, ("a", "c"): 0.25}
SAVED = {
    "plain": "source,target,weight\na,b,1.5\nb,c,2\nc,a,0.25\n",
    "no header": "a,b,1.5\nb,c,2\nc,a,0.25",
    "spaces": "a  b 1.5\n b\tc 2 \nc a 0.25\n",
    "one space": "a b 1.5\nb c 2\n\nc a 0.25\n",
    "decimal commas": "Source;Target;Weight\na;b;1,5\nb;c;2\nc;a;0,25\n",
    "spaces and decimal commas": "a b 1,5\nb c 2,0\nc a 0,25\n",
    "mark and CRLF": "\ufeffFROM\tTO\tWEIGHT\r\na\tb\t1.5\r\nb\tc\t2\r\nc\ta\t0.25\r\n",
    "title and empty rows": "My network, 2024\n\nsource,target,weight\na,b,1.5\n,,\nb,c,2\n\nc,a,0.25\n,,\n",
    "title and no header": "My network\na,b,1.5\nb,c,2\nc,a,0.25\n",
    "other order": "weight,note,target,source\n1.5,x,b,a\n2,y,c,b\n0.25,z,a,c\n",
    "other names": "giver,taker,weight\na,b,1.5\nb,c,2\nc,a,0.25\n",
    "quotes and padding": '"source", "target", "weight"\n"a", b , 1.5\nb,"c",2\nc,a,0.25\n',
    "comments": "# A graph\n# FromNodeId\tToNodeId\tWeight\na\tb\t1.5\n# more\nb\tc\t2\nc\ta\t0.25\n",
    "joined files": "source,target,weight\na,b,1.5\nsource,target,weight\nb,c,2\nc,a,0.25\n",
    "full-width digits": "source,target,weight\na,b,１．５\nb,c,2\nc,a,0.25\n",
    "NetworkX": "a b {'weight': 1.5}\nb c {'weight': 2}\nc a {'weight': 0.25}\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_list_is_saved_changes_nothing(read, edges_of, way):
    (graph,) = read(SAVED[way])
    assert edges_of(graph) == EDGES
    assert graph.num_edges == 6


def test_ids_are_text(read, capsys):
    ids = ["007", "7", "NA", "12345678901234567", "12345678901234568", "null", "1e3", "#tag", "two words", "José"]
    (graph,) = read("source,target\n" + "".join(f"hub, {each} \n" for each in ids))
    assert graph.node_id == ["hub", *ids]
    assert "'007' and '7' are two nodes" in capsys.readouterr().err


def test_an_accent_is_one_letter_however_it_is_encoded(read):
    assert read("source,target\nJos\u00e9,a\nJose\u0301,b\n")[0].num_nodes == 3


def test_the_summary_says_what_was_dropped_and_merged(read, edges_of, capsys):
    (graph,) = read("source,target,weight,year\n1,2,1,1990\n1,2,2,1991\n3,3,1,1992\n2,3,0,1993\n")
    assert edges_of(graph) == {("1", "2"): 3}
    report = capsys.readouterr().err
    for fact in (
        "1 graph, 3 nodes, 2 undirected",
        "weights: weight",
        "Kept 1 self-loops",
        "1 zero",
        "merged 1",
        "year",
    ):
        assert fact in report


def test_options_settle_what_a_file_leaves_open(read, edges_of):
    thousands = "source;target;weight\na;b;1,234\n"
    assert edges_of(read(thousands, decimal=".")[0]) == {("a", "b"): 1234}
    assert edges_of(read(thousands, decimal=",")[0]) == {("a", "b"): pytest.approx(1.234)}
    assert edges_of(read("p,q,r,s\nx,a,b,3\n", ends=["Q", 3], header=True, weight="s")[0]) == {("a", "b"): 3}
    assert [read("x,y\na,b\nb,c\n", header=header)[0].num_nodes for header in (True, False)] == [3, 5]
    assert edges_of(read("a,b,1\nb,a,3\n", symmetrize="mean")[0]) == {("a", "b"): 2}
    assert read("a,b,-1\nb,c,3\n", directed=True)[0].edge_index.tolist() == [[0, 1], [1, 2]]
    assert read("source,target\nJosé,b\n".encode("cp1252"), encoding="cp1252")[0].node_id == ["José", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source;target;weight\na;b;1,234\n", "line 2.*`decimal`"),
        ("x,y\na,b\nb,c\n", "header or an edge"),
        ("source,target,weight\na,b,1\n\nb,c,heavy\n", "line 4.*'heavy'"),
        ('source,target,weight\n"a\nz",b,1\nb,c,\n', "line 4.*no weight"),
        ("source,target\na,b\nc\n", "line 3.*empty"),
        (",2\n2,3\n3,4\n", "line 1.*empty"),
        ("1,2\n#REF!,3\n3,4\n", "line 2.*spreadsheet"),
        ("source,target\na,b\nb,c,d\n", "line 3.*more cells"),
        ("source,target\n1,2,5\n2,3,6\n", "line 2.*more cells"),
        ('source,target\na,"b\nb,c\n', "never closed"),
        ("source,target\n", "no edges"),
        (" \n", "empty"),
        ("id,label\n1,a\n2,b\n", "table of nodes"),
        ("source,target\nJosé,b\n".encode("cp1252"), "`encoding`"),
    ],
)
def test_a_bad_or_ambiguous_list_names_its_cause(read, content, message):
    with pytest.raises(dm.InputError, match=message):
        read(content)


def test_the_sides_of_a_bipartite_konect_graph_stay_apart(read, edges_of):
    (graph,) = read("% bip unweighted\n1 1\n1 2\n", "out.ratings")
    assert set(edges_of(graph)) == {("left:1", "right:1"), ("left:1", "right:2")}


def test_a_folder_of_weighted_and_unweighted_lists_collates(write, edges_of, tmp_path):
    write("b.txt.gz", gzip.compress(b"1 2\n1 2\n2 3\n"))
    write("deep/a.csv", "1,2,0.5\n")
    write("README.txt", "Two graphs.")
    graphs = dm.read_graphs(tmp_path)
    assert [graph.graph_id for graph in graphs] == ["b", "deep/a"]
    assert edges_of(graphs[0]) == {("1", "2"): 1, ("2", "3"): 1}
    assert Batch.from_data_list(graphs).edge_weight.tolist() == [1, 1, 1, 1, 0.5, 0.5]


def test_sizes_past_the_limits_are_refused(read, monkeypatch):
    with pytest.raises(dm.LimitError, match="2,000,000,000 nodes"):
        read("%%MatrixMarket matrix coordinate pattern general\n2000000000 2000000000 1\n1 2\n", "huge.mtx")
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    with pytest.raises(dm.LimitError, match="limit"):
        read(gzip.compress(b"1 2\n" * 1000), "small.txt.gz")


def test_a_cut_off_download_is_not_read_as_whole(read):
    with pytest.raises(dm.InputError, match="not a whole gzip"):
        read(gzip.compress(b"1 2\n2 3\n")[:-6], "cut.txt.gz")


@pytest.mark.parametrize(
    ("last", "note"),
    [("3.0", "'3' and '3.0' are two"), ("３", "'3' and '３' are two"), ("NaN", "'NaN' is a node"), ("4", None)],
)
def test_an_id_that_looks_like_a_slip_is_pointed_out(read, capsys, last, note):
    assert read(f"source,target\n1,2\n2,3\n1,{last}\n")[0].node_id == ["1", "2", "3", last]
    report = capsys.readouterr().err
    assert note in report if note else "Ids are text" not in report


@pytest.mark.parametrize("name", ["long.txt.gz", "long.sdf.gz"])
def test_an_endless_line_is_refused_before_it_is_read_whole(read, name):
    with pytest.raises(dm.LimitError, match="characters, which is the limit"):
        read(gzip.compress(b"C" * 10**7) * 12 + b"a broken end, which is never reached", name)
