from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import dymag_ode as dm
from dymag_ode.datasets.target import encode_target
from dymag_ode.export.parts import work_folder
from dymag_ode.export.predictions import write_predictions
from dymag_ode.io.reader import Reader

QUICK = "features: {times: 2, hops: 2, moments: 2}\ntraining: {folds: 2, epochs: 30}\n"


@pytest.fixture
def train(command):
    def train(data):
        Path("config.yaml").write_text(f"data: {data}\n{QUICK}")
        command("run config.yaml --out run")

    return train


def test_new_molecules_get_values_in_the_targets_units(command, train):
    pytest.importorskip("rdkit")
    rows = [f"{'C' * size}{end},{1000 + 10.5 * size}\n" for size in range(1, 21) for end in "ON"]
    Path("known.csv").write_text("chain,=mass\n" + "".join(rows))
    train("{path: known.csv, target: '=mass', smiles: chain, columns: [O, C]}")
    Path("new.csv").write_text("Name;SMILES\nshort;CCCO\n=bad;C1CC\nlong;CCCCCCCCCCCCCCCCN\n")
    assert "new.csv, line 3" in command("predict run new.csv -o out.csv")
    table = pd.read_csv("out.csv")
    assert table["id"].tolist() == ["short", "'=bad", "long"]
    assert table["status"].str.startswith("failed").tolist() == [False, True, False]
    expected = dm.load("run").predict(dm.read_graphs("new.csv", columns=["O", "C"]))
    np.testing.assert_allclose(table["predicted =mass"], expected, rtol=1e-5)
    assert 950 < expected[0] < expected[2] < 1300


def test_nodes_get_class_names_whatever_the_order_of_the_columns(command, train):
    graph = nx.karate_club_graph()
    nx.write_edgelist(graph, "club.txt", data=False)
    nodes = pd.DataFrame({"id": list(graph), "club": [club for _, club in graph.nodes(data="club")], "b": 1.0})
    nodes["a"] = (nodes["club"] == "Officer") * 2.0
    nodes.to_csv("known.csv", index=False)
    train("{path: club.txt, nodes: known.csv, target: club, columns: [a, b]}")
    nodes.assign(extra=5)[["extra", "a", "id", "b"]][::-1].to_csv("new.csv", index=False)
    command("predict run club.txt --nodes new.csv -o out.npz")
    with np.load("out.npz") as file:
        assert file["ids"].tolist() == list(map(str, graph))
        assert file["predicted club"].tolist() == nodes["club"].tolist()
        np.testing.assert_allclose(file["probability Officer"] + file["probability Mr. Hi"], 1, rtol=1e-5)
    assert "--set nodes=" in command("predict run club.txt -o out.npz", status=1)


def write_degrees(source, output):
    """Predict, for each edge, its two ends' degrees as the digits of one number."""

    class Degrees(dm.Predictor):
        def columns(self, graph):
            ends = np.unique(np.sort(np.stack([graph.src, graph.dst], 1)), axis=0)
            return (np.bincount(ends.ravel())[ends] @ [[10], [1]]).astype(float)

    target, _ = encode_target(np.array([[0.5], [1.5]]), ("degrees",), "regression", ())
    return write_predictions(Reader(source), Degrees("edge", target, []), output, {}, lambda *_: None).rows


def test_edges_are_written_with_the_ids_of_their_ends(tmp_path):
    (tmp_path / "two.csv").write_text("graph,source,target\ng,a,b\ng,c,b\nh,z,y\nh,x,z\nh,z,w\n")
    assert write_degrees(tmp_path / "two.csv", tmp_path / "out.csv") == 5
    rows = pd.read_csv(tmp_path / "out.csv")[["graph", "source", "target", "predicted degrees"]].to_numpy().tolist()
    assert rows == [["g", "a", "b", 12], ["g", "b", "c", 21], *(["h", "z", end, 31] for end in "yxw")]


def test_two_commands_cannot_share_an_output(tmp_path):
    (tmp_path / "one.csv").write_text("source,target\na,b\n")
    with work_folder(tmp_path / "out.csv"), pytest.raises(dm.DymagError, match="Another command"):
        write_degrees(tmp_path / "one.csv", tmp_path / "out.csv")
