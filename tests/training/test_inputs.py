"""A model reads what it read in training, and never its own target."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import InMemoryDataset

import dymag_ode as dm
from tests.training.helpers import chains, command, quick, rings_and_stars

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize("place", [0, 7])
@pytest.mark.parametrize("name", ["x", "edge_attr"])
def test_an_attribute_that_one_graph_lacks_or_spoils_is_an_error(name, place):
    graphs = [
        each.update({"x": torch.ones(each.num_nodes, 2), "edge_attr": torch.ones(each.num_edges, 2)})
        for each in rings_and_stars()
    ]
    config = quick() | {"model": "graph_net"}
    graphs[place][name][0] = torch.nan
    with pytest.raises(dm.InputError, match="finite"):
        dm.run(config, graphs=graphs)
    del graphs[place][name]
    with pytest.raises(dm.InputError, match=f"Item {place}"):
        dm.run(config, graphs=graphs)


def test_columns_of_x_go_by_name_and_the_aromatic_flag_is_never_one():
    pytest.importorskip("rdkit")
    Path("m.smi").write_text("".join(f"{'c1ccccc1' * (size % 3)}{smiles}\n" for smiles, size, _ in chains()))
    graphs = dm.read_graphs("m.smi")
    config = quick(data={"computed": "aromatic_rings"}, training={"epochs": 2}) | {"model": "gin"}
    run = dm.run(config, graphs=graphs, out="run")
    assert "aromatic" not in run.model.signals
    command("predict run m.smi -o p.csv")
    backwards = dm.read_graphs("m.smi", columns=run.model.signals[::-1])
    collated = InMemoryDataset()
    collated.data, collated.slices = collated.collate(backwards)
    for each in (graphs, backwards, collated, dict(enumerate(backwards)).values()):
        np.testing.assert_allclose(dm.load("run").predict(each), pd.read_csv("p.csv").iloc[:, -1], atol=1e-4)
    with pytest.raises(dm.InputError, match="the column 'N'"):
        run.predict(dm.read_graphs("m.smi", columns="C"))
    for graph in graphs:
        del graph.x_columns
    with pytest.raises(dm.InputError, match="give the target away"):
        dm.run(config, graphs=graphs)


def test_a_model_that_had_no_attributes_ignores_them():
    model = dm.run(quick(training={"epochs": 2}) | {"model": "gin"}, graphs=rings_and_stars()).model
    graph = rings_and_stars(1)[0]
    assert (
        model.estimates([graph]).tolist()
        == model.estimates([graph.update({"x": torch.rand(graph.num_nodes, 3)})]).tolist()
    )
    assert model.estimates([]).shape == (0, 2)


def test_a_weight_that_is_the_target_is_no_input_in_training_or_afterwards():
    table = nx.to_pandas_edgelist(nx.karate_club_graph()).assign(weight=lambda table: table.weight - 3.5)
    table.to_csv("signed.csv", index=False)
    table.drop(columns="weight").to_csv("bare.csv", index=False)
    command("init signed.csv --set edge_target=Weight --set weight=null")
    dm.run(quick(data={"path": "signed.csv", "edge_target": "Weight"}, training={"epochs": 2}), out="run")
    assert sorted(pd.read_csv("run/predictions.csv")["true Weight"]) == sorted(table.weight)
    for name in ("signed", "bare"):
        command(f"predict run {name}.csv -o {name}-out.csv")
    assert Path("signed-out.csv").read_text() == Path("bare-out.csv").read_text()
    pd.concat([table, table[:1].assign(weight=99)]).to_csv("signed.csv", index=False)
    with pytest.raises(dm.InputError, match=r"\(0, 1\) is given twice"):
        dm.run("signed.yaml")


def test_predict_takes_the_settings_that_its_messages_name():
    dm.run(quick(training={"epochs": 2}), graphs=rings_and_stars(), out="run")
    Path("uneven.csv").write_text("source,target,weight\na,b,1\nb,a,2\n")
    assert "--set symmetrize=" in command("predict run uneven.csv -o p.csv", 1)
    command("predict run uneven.csv -o p.csv --set symmetrize=mean")
    command("explain run uneven.csv --set weight=null")


def test_the_target_cannot_be_the_signal():
    with pytest.raises(dm.SettingError, match="also an input"):
        dm.run(quick(features={"signal": "y"}), graphs=rings_and_stars())
