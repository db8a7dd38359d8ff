import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import dymag_ode as dm
from dymag_ode.datasets.labelled import labelled_graphs, without_target_copies
from dymag_ode.datasets.own import load_own
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.columns import with_columns
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.reader import Reader

SIZE = 60
random = np.random.default_rng(0)
AMOUNT, AGE, NOISE = random.normal(6, 1, SIZE), random.integers(20, 70, SIZE), random.normal(size=SIZE)
CLASS = random.integers(0, 3, SIZE)
TEAM = np.array(["red", "green", "blue"])[CLASS]


@pytest.fixture
def files(tmp_path):
    """The path of a chain's edges, and the keyword for a table of its nodes."""

    def files(numbered=False, **columns):
        size = len(columns["goal"])
        pd.DataFrame({"source": range(size - 1), "target": range(1, size)}).to_csv(tmp_path / "e.csv", index=False)
        pd.DataFrame({"id": range(size), "age": AGE[:size]} | columns).to_csv(tmp_path / "n.csv", index=numbered)
        return tmp_path / "e.csv", {"nodes": tmp_path / "n.csv", "target": "goal"}

    return files


@pytest.mark.parametrize(
    ("goal", "copy"),
    [
        (AMOUNT, AMOUNT),
        (AMOUNT, 32 - 1.8 * AMOUNT),
        (AMOUNT, (AMOUNT / 7).round(2)),
        (AMOUNT, 10 ** (9 - AMOUNT)),
        (np.where(NOISE > 1, np.nan, AMOUNT), np.where(NOISE < -1, np.nan, AMOUNT)),
        (TEAM, np.array([7, 2, 3])[CLASS]),
        (CLASS, np.array([7, 2, 3])[CLASS]),
    ],
)
def test_a_copy_of_the_target_is_left_out_until_it_is_named(files, capsys, goal, copy):
    path, options = files(goal=goal, other=copy)
    (graph,) = dm.read_graphs(path, **options)
    assert graph.x.tolist() == AGE[:, None].tolist()
    assert "Left out of x: other (a copy of the target)" in capsys.readouterr().err
    assert dm.read_graphs(path, columns=["other", "age"], **options)[0].x_columns == "other\tage"


def test_one_hot_classes_are_left_out_but_a_trait_of_one_class_stays(files):
    path, options = files(goal=TEAM, **{f"is{each}": 1 * (each == CLASS) for each in range(3)})
    assert dm.read_graphs(path, **options)[0].x_columns == "age"
    path, options = files(goal=TEAM, feathers=1 * (CLASS == 0))
    assert dm.read_graphs(path, **options)[0].x_columns == "age\tfeathers"


@pytest.mark.parametrize(
    ("goal", "honest"),
    [
        (AMOUNT, AMOUNT + 0.02 * NOISE),
        (2 * np.arange(SIZE) + 0.2 * NOISE, np.arange(SIZE)),
        (TEAM, CLASS + 0.01 * NOISE),
        (TEAM, np.append(CLASS[:-1], (CLASS[-1] + 1) % 3)),
        (TEAM, np.ones(SIZE)),
        (["a", "b", "a", "b"], [1, 0, 1, 0]),
        ([1.5, 2.5, 3.5], [1, 2, 3]),
    ],
)
def test_a_strong_predictor_and_a_fit_by_chance_stay(files, goal, honest):
    path, options = files(goal=goal, other=honest)
    assert dm.read_graphs(path, **options)[0].x_columns == "age\tother"


def test_a_node_column_that_repeats_its_graphs_target_is_left_out(tmp_path):
    for place, amount in enumerate(AMOUNT[:12]):
        graph = nx.path_graph(3)
        for node, record in graph.nodes.items():
            record.update(dose=100 * float(amount), near=float(amount) + node, batch_size=int(AGE[place]))
        nx.write_graphml(graph, tmp_path / f"g{place}.graphml")
    pd.DataFrame({"id": [f"g{place}" for place in range(12)], "goal": AMOUNT[:12]}).to_csv(tmp_path / "y.csv")
    reader = Reader(tmp_path, ReadOptions(graphs=tmp_path / "y.csv", target="goal"))
    assert (reader.signals, reader.withheld) == (["batch_size", "near"], ("dose",))


@pytest.mark.parametrize("name", [None, "Unnamed: 0", "index", "X", "...1"])
def test_row_numbers_are_no_input(files, name):
    path, options = files(numbered=name is None, goal=TEAM, **({name: np.arange(SIZE) + 1} if name else {}))
    assert dm.read_graphs(path, **options)[0].x_columns == "age"


def test_measurements_with_the_names_of_row_numbers_or_colours_stay(files):
    path, options = files(goal=TEAM, X=AGE + 1, b=AGE, g=AGE, r=AGE, **{"column 2": AGE})
    assert Reader(path, ReadOptions(**options)).withheld == ()


def test_every_column_gives_the_graphs_that_naming_them_all_gives(files):
    path, options = files(goal=AMOUNT, Copy=AMOUNT, zeal=NOISE)
    whole = load_own(path, ReadOptions(**options), GraphOptions(), every_column=True)
    named = load_own(path, ReadOptions(**options, columns=["age", "Copy", "zeal"]), GraphOptions())
    assert (whole.signals, whole.fingerprint()) == (named.signals, named.fingerprint())
    assert Reader(path, ReadOptions(**options), labelled=False).withheld == ("Copy",)


@pytest.mark.parametrize(("colours", "inputs"), [("rgb", "age"), ("rg", "age\tg\tr\tsize\tx\ty")])
def test_a_drawing_places_the_nodes_and_is_no_input(tmp_path, colours, inputs):
    graph = nx.path_graph(4)
    for node, record in graph.nodes.items():
        record.update(dict.fromkeys(colours, 200 * (node % 2)), x=1.5 * node, y=-2.0 * node, size=10.0)
        record.update(age=20 + node, team="ab"[node % 2])
    nx.write_graphml(graph, tmp_path / "g.graphml")
    (found,) = dm.read_graphs(tmp_path / "g.graphml", target="team")
    assert found.x_columns == inputs
    if colours == "rgb":
        assert torch.equal(found.pos, torch.arange(4.0)[:, None] * torch.tensor([1.5, -2]))


def test_a_copy_in_a_tensor_is_left_out_of_new_graphs_too():
    x = torch.tensor(np.stack([AGE, 3 * AMOUNT, NOISE], 1))
    graph = Data(x=x, y=torch.tensor(AMOUNT), num_nodes=SIZE)
    dataset = without_target_copies(labelled_graphs(graph, "graphs"))
    assert "column 1 of 3" in dataset.summary and graph.x is x
    for each in (dataset.graphs[0], graph, Data(x=x[:, [0, 2]])):
        assert torch.equal(with_columns(each, dataset.signals).x, x[:, [0, 2]])
    with pytest.raises(dm.InputError, match="column 0 of 3"):
        with_columns(Data(x=x.repeat(1, 2)), dataset.signals)
    with pytest.raises(dm.InputError, match="nothing but a copy"):
        without_target_copies(labelled_graphs(graph.update({"x": x[:, 1]}), "graphs"))
