"""A model reads what it read in training, and never its own target."""

import json
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import torch
from torch_geometric.data import Batch, Data, InMemoryDataset

import dymag_ode as dm
from dymag_ode.config.loader import Loader
from dymag_ode.config.sections import Config
from dymag_ode.datasets.labelled import labelled_graphs
from dymag_ode.dynamics import registry
from tests.helpers import chains, command, from_networkx, quick, rings_and_stars, sun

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
    assert "by name" in command("predict run m.smi -o p.csv --set columns=[N,C]", status=1)
    command(f"predict run m.smi -o p.csv --set columns=[{','.join(run.model.signals)}]")
    backwards = dm.read_graphs("m.smi", columns=run.model.signals[::-1])
    collated = InMemoryDataset()
    collated.data, collated.slices = collated.collate(backwards)
    for each in (graphs, backwards, collated, dict(enumerate(backwards)).values()):
        np.testing.assert_allclose(
            dm.load("run").predict(each), pd.read_csv("p.csv")["predicted aromatic_rings"], atol=1e-4
        )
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
    graphs = [each.update({"edge_weight": torch.full((each.num_edges,), 2.0)}) for each in rings_and_stars()]
    dm.run(quick(training={"epochs": 2}), graphs=graphs, out="run")
    Path("uneven.csv").write_text("source,target,weight\na,b,1\nb,a,2\n")
    assert "--set symmetrize=" in command("predict run uneven.csv -o p.csv", status=1)
    command("predict run uneven.csv -o p.csv --set symmetrize=mean")
    command("explain run uneven.csv --set weight=null")


def test_the_target_cannot_be_the_signal():
    with pytest.raises(dm.SettingError, match="also an input"):
        dm.run(quick(features={"signal": "y"}), graphs=rings_and_stars())


def people(name, teams=("cat", "dog"), header=("age", "income"), **options):
    """A path of 20 nodes, whose team is told by their age."""
    nx.to_pandas_edgelist(nx.path_graph(20)).to_csv("line.csv", index=False)
    table = pd.DataFrame(
        {"id": range(20), header[0]: [1, 9, 2, 8] * 5, header[1]: 5 - np.arange(20) / 9, "team": teams * 10}
    )
    table.to_csv(name, index=False)
    return dm.read_graphs("line.csv", nodes=name, target="team", quiet=True, **options)[0]


def test_graphs_that_were_read_apart_share_their_classes_and_columns_by_name():
    graphs = [people("a.csv"), people("b.csv", ("dog", "eel"), ("AGE", "Income"), columns=["income", "age"])]
    run = dm.run(quick(training={"epochs": 2}), graphs=graphs, out="run")
    assert pd.read_csv("run/predictions.csv")["true y"].tolist() == ["cat", "dog"] * 10 + ["dog", "eel"] * 10
    dataset = labelled_graphs(graphs, "both")
    assert torch.equal(dataset.graphs[1].x, graphs[0].x)
    unlabelled = [Data(**{key: each[key] for key in ("x", "x_columns", "edge_index")}) for each in graphs]
    with torch.autocast("cpu"):
        estimates = dm.load(run).estimates(Batch.from_data_list(unlabelled))
    np.testing.assert_allclose(estimates, np.tile(run.model.estimates(graphs[0]), (2, 1)), atol=1e-5)


def test_graphs_with_other_columns_are_refused_only_where_x_is_read():
    graphs = [people("a.csv", columns="age"), people("b.csv", ("Cat", "DOG"), columns="income")]
    for call in (lambda: dm.run(graphs=graphs), lambda: dm.node_features(graphs, signal="x")):
        with pytest.raises(dm.InputError, match=r"\['age'\], and another's \['income'\]"):
            call()
    run = dm.run(quick(features={"signal": None}, training={"epochs": 1}), graphs=graphs)
    assert run.model.target.classes == ("cat", "dog")
    replaced = [graph.update({"x": torch.ones(20, 3)}) for graph in graphs]
    assert dm.node_features(replaced, signal="x").shape[1] == 3


def test_the_transformer_finds_the_columns_that_it_was_fitted_on():
    graph, backwards = people("a.csv"), people("a.csv", columns=["income", "age"])
    transformer = dm.DymagTransformer(signal="x", times=1, hops=1, moments=1, orders=1).fit([graph])
    assert transformer.get_feature_names_out().tolist() == ["heat_age_t1_k1_m1_s1", "heat_income_t1_k1_m1_s1"]
    assert transformer.transform([backwards]).tolist() == transformer.transform([graph]).tolist()
    pytest.importorskip("rdkit")
    assert dm.DymagTransformer(times=1).fit([graph]).transform(["CCO"]).shape == (1, 60)


def test_targets_go_by_name_and_none_is_also_a_column_of_x():
    people("a.csv")
    read = partial(dm.read_graphs, "line.csv", nodes="a.csv")
    values = labelled_graphs(read(target=["age", "income"]) + read(target=["income", "age"]), "both").values
    assert values[:20].tolist() == values[20:].tolist()
    with pytest.raises(dm.InputError, match="'age' is also an input"):
        dm.run(graphs=read(target="age", columns=["age", "income"]))


@pytest.mark.parametrize("form", ["read", "headerless", "mtx"])
def test_weights_of_any_origin_can_be_the_target_and_are_then_no_input(form):
    table = nx.to_pandas_edgelist(nx.karate_club_graph()).assign(weight=np.random.default_rng(0).random(78) + 1)
    table.rename(columns={"weight": "score"}).to_csv("named.csv", index=False)
    table.to_csv("headerless.txt", index=False, header=False)
    scipy.io.mmwrite("mtx.txt.mtx", scipy.sparse.coo_array((table.weight, (table.source, table.target)), (34, 34)))
    if form == "read":
        loader, data = Loader(graphs=dm.read_graphs("named.csv", weight="score")), {"edge_target": "score"}
    else:
        loader, data = Loader(), {"path": next(Path().glob(f"{form}.*")), "edge_target": "edge_weight"}
    config, dataset, items = loader.load(Config(data=data))
    np.testing.assert_allclose(np.sort(dataset.values[:, 0]), np.sort(table.weight), rtol=1e-6)
    assert items.graph(config.features).weights is None
    assert not any("weight" in key for key in dm.read_graphs("headerless.txt", weight=None)[0].to_dict())


def test_a_target_that_was_changed_after_reading_is_taken_or_refused():
    graph = people("a.csv")
    with pytest.raises(dm.InputError, match="does not index its `classes`"):
        labelled_graphs(graph.clone().update({"y": torch.arange(20) % 3}), "changed")
    with pytest.raises(dm.InputError, match="y_mask"):
        labelled_graphs(graph.clone().update({"y": torch.zeros(20, 2)}), "changed")
    del graph.y_mask
    graph.y[:3] = -1
    dataset = labelled_graphs(graph, "changed")
    assert (dataset.target.classes, dataset.labelled.tolist()) == (("cat", "dog"), list(range(3, 20)))
    del graph.classes
    assert labelled_graphs(graph.update({"y": torch.arange(20).bfloat16()}), "changed").values.sum() == 190


@pytest.mark.parametrize(("factor", "reads_x"), [('g.node["x"][:, :1]', True), ("1", False)])
def test_columns_go_by_name_for_a_plug_in_that_reads_them(factor, reads_x, monkeypatch):
    monkeypatch.setattr(registry.FIELDS, "items", dict(registry.FIELDS.items))
    field = f"@dm.register('aged')\nclass F(dm.ODEFunc):\n  def rhs(self, t, u, g): return -u * {factor}"
    Path("f.py").write_text(f"import dymag_ode as dm\n{field}")
    people("a.csv")
    data, features = {"path": "line.csv", "nodes": "a.csv", "target": "team"}, {"dynamics": "aged", "signal": None}
    Path("c.yaml").write_text(json.dumps(quick(data=data, features=features, training={"epochs": 5})))
    command("run c.yaml --out run --plugin f.py")
    pd.read_csv("a.csv").assign(a=3).to_csv("more.csv", index=False)
    for name in ("a", "more"):
        command(f"predict run line.csv --nodes {name}.csv -o {name}-out.csv")
    assert Path("more-out.csv").read_text() == Path("a-out.csv").read_text()
    command("predict run line.csv -o bare.csv", status=int(reads_x))


def test_a_model_of_weighted_graphs_refuses_graphs_without_weights():
    table = nx.to_pandas_edgelist(nx.karate_club_graph())
    table.to_csv("weighted.csv", index=False)
    table.rename(columns={"weight": "strength"}).to_csv("renamed.csv", index=False)
    (graph,) = dm.read_graphs("weighted.csv")
    run = dm.run(quick(training={"epochs": 2}), graphs=graph.update({"y": torch.arange(34.0)}), out="run")
    with pytest.raises(dm.InputError, match="no weights"):
        dm.load("run").predict([graph, *dm.read_graphs("renamed.csv")])
    assert "--set weight=" in command("predict run renamed.csv -o p.csv", status=1)
    command("predict run renamed.csv -o p.csv --set weight=null")
    command("predict run renamed.csv -o p.csv --set weight=strength")
    np.testing.assert_allclose(pd.read_csv("p.csv")["predicted y"], run.predict(graph), rtol=1e-5)
    mixed = dm.run(quick(training={"epochs": 2}), graphs=[graph, from_networkx(sun(), y=torch.arange(40.0))])
    assert mixed.predict(sun()).shape == (40,)


def test_a_model_of_unweighted_graphs_ignores_weights():
    run, club = dm.run(quick(training={"epochs": 2}), graphs=rings_and_stars(), out="run"), nx.karate_club_graph()
    nx.to_pandas_edgelist(club).to_csv("weighted.csv", index=False)
    command("predict run weighted.csv -o p.csv")
    expected = run.model.estimates(from_networkx(club))
    for estimates in (dm.load("run").estimates(club), pd.read_csv("p.csv").filter(like="probability")):
        np.testing.assert_allclose(estimates, expected, atol=1e-5)


def test_a_users_own_attributes_are_not_taken_for_the_readers():
    own = {"x_columns": ["a", "b"], "y_columns": ["y"], "adj": torch.ones(2, 3).to_sparse()}
    own["parts"] = [torch.ones(2, requires_grad=True)]
    graphs = [each.update({"x": torch.ones(each.num_nodes, 2), **own}) for each in rings_and_stars()]
    run = dm.run(quick(features={"signal": "x"}, training={"epochs": 1}), graphs=graphs)
    assert (
        run.predict(Batch.from_data_list(graphs, exclude_keys=["adj", "parts"])).tolist()
        == run.predict(graphs).tolist()
    )
