"""Every kind of model through the whole pipeline, on tasks whose answers are known."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

import dymag_ode as dm
from dymag_ode.estimators.core import message_passing as passing
from dymag_ode.estimators.core.registry import MODELS
from tests.helpers import from_networkx, quick, rings_and_stars

LEARNERS = [name for name in MODELS.built_in if name not in ("trivial", "density")]


def config(name, model=None, **sections):
    small = {"hidden": [16], "dropout": 0, "width": 8, "depth": 2, "trees": 40}
    model = (
        {"name": name}
        | {key: value for key, value in small.items() if key in MODELS[name].Settings.model_fields}
        | (model or {})
    )
    return quick(**sections | {"training": {"folds": 1, "epochs": 25} | sections.get("training", {})}) | {
        "model": model
    }


@pytest.mark.parametrize("name", LEARNERS)
def test_a_model_tells_rings_from_stars_and_loads_as_it_was(name, tmp_path):
    run = dm.run(config(name, training={"batch_size": 8}), graphs=rings_and_stars(), out=tmp_path)
    assert run.metrics["mean"] == 1
    fresh = rings_and_stars(6, seed=1)
    np.testing.assert_allclose(dm.load(tmp_path).estimates(fresh), run.model.estimates(fresh), rtol=1e-5)


@pytest.mark.parametrize("name", ["mlp", "extra_trees", "gin", "grand_pp", "graph_net"])
@pytest.mark.parametrize("target", ["curvature", "edge_curvature"])
def test_nodes_and_edges_are_learned_from_other_graphs(name, target, tmp_path):
    pytest.importorskip("ot")
    graphs = [from_networkx(nx.random_labeled_tree(15, seed=seed)) for seed in range(20)]
    settings = config(name, data={"computed": target}, training={"metric": "r2", "batch_size": 30})
    run = dm.run(settings, graphs=graphs, out=tmp_path)
    assert run.metrics["split"] == "graphs"
    assert run.metrics["mean"] > 0.8
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert set(table.fold.notna().groupby(table.id.str.split(":").str[0]).mean()) == {0, 1}
    tested = table.fold.notna()
    np.testing.assert_allclose(run.predict(graphs)[tested], table["predicted curvature"][tested], atol=1e-4)


@pytest.mark.parametrize("name", ["gcn", "gat", "grand", "graph_net"])
def test_a_graph_gets_one_answer_whatever_its_numbering_and_company(name, tmp_path, monkeypatch):
    model = dm.run(config(name, training={"epochs": 2}), graphs=rings_and_stars(), out=tmp_path).model
    graphs = [nx.gnp_random_graph(size, 0.4, seed=size) for size in (9, 1, 12, 5)]
    together = model.estimates(graphs)
    backwards = [nx.to_scipy_sparse_array(graph, list(graph)[::-1]) for graph in graphs]
    np.testing.assert_allclose(np.vstack([model.estimates([each]) for each in backwards]), together, atol=1e-5)
    monkeypatch.setattr(passing, "_GROUP", 30)
    np.testing.assert_allclose(model.estimates(graphs), together, atol=1e-5)


@pytest.mark.parametrize("pooling", ["sum", "mean", "max"])
def test_a_graph_net_sees_structure_only_through_its_updates(pooling, tmp_path):
    """A ring and a star of one size have equal inputs, so their nodes differ only if messages pass."""
    graphs = [each.update({"x": torch.ones(each.num_nodes, 1)}) for each in rings_and_stars()]
    for graph in graphs:
        graph.x[0] = 2
    pair = [from_networkx(graph, x=torch.eye(6)[:, :1] + 1) for graph in (nx.path_graph(6), nx.star_graph(5))]
    for updates in ([], ["node"], ["edge"], ["global"]):
        model = {"updates": updates, "pooling": pooling, "inputs": "attributes"}
        run = dm.run(config("graph_net", model, training={"epochs": 1}), graphs=graphs, out=tmp_path, overwrite=True)
        first, second = run.model.estimates(pair)
        assert np.allclose(first, second, rtol=1e-6) == (updates in ([], ["global"]))


def test_dynamics_give_a_gin_what_message_passing_cannot_see(tmp_path):
    ring, two = nx.cycle_graph(12), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(9))
    graphs = [from_networkx((ring, two)[place % 2], y=torch.tensor([place % 2])) for place in range(40)]
    for inputs, accuracy in (("degree", 0.5), ("dynamics", 1), ("random_walk", 1)):
        assert (
            dm.run(config("gin", {"inputs": inputs}), graphs=graphs, out=tmp_path / inputs).metrics["mean"] == accuracy
        )


def test_the_trivial_models_are_the_mean_and_a_line_in_the_density(tmp_path):
    graphs = [nx.gnp_random_graph(12, 0.1 + seed / 50, seed=seed) for seed in range(30)]
    graphs = [from_networkx(graph, y=torch.tensor([3 * nx.density(graph) - 1])) for graph in graphs]
    trivial, line = (
        dm.run(config(name), graphs=graphs, out=tmp_path / name).metrics for name in ("trivial", "density")
    )
    assert trivial["mean"] == pytest.approx(trivial["baseline"], rel=1e-5)
    assert line["mean"] < 1e-10


@pytest.mark.parametrize("name", ["extra_trees", "gradient_boosting"])
def test_trees_take_missing_labels_and_one_that_never_varies(name, tmp_path):
    graphs = rings_and_stars(target=lambda kind, size: torch.tensor([[kind, 1, 1 - kind if size % 3 else np.nan]]))
    run = dm.run(config(name), graphs=graphs, out=tmp_path)
    assert run.predict([nx.cycle_graph(8), nx.star_graph(7)]).tolist() == [[0, 1, 1], [1, 1, 0]]


def test_a_search_over_models_draws_each_ones_own_settings(tmp_path):
    search = {"model.name": ["mlp", "extra_trees", "gin"], "model.trees": [5], "model.depth": [1]}
    search["features.dynamics"] = ["heat", ["heat", "wave"]]
    study = dm.tune(quick(search=search, training={"epochs": 2}), graphs=rings_and_stars(), trials=8, out=tmp_path)
    assert len({trial.params["model.name"] for trial in study.trials}) > 1
    for trial in study.trials:
        assert ("model.trees" in trial.params) == (trial.params["model.name"] == "extra_trees")
        assert ("model.depth" in trial.params) == (trial.params["model.name"] == "gin")
    assert dm.run(tmp_path / "best.yaml", graphs=rings_and_stars(), out=tmp_path / "best").metrics["items"] == 40


def test_a_column_of_an_edge_list_is_a_target_and_no_input(tmp_path):
    graph = nx.connected_caveman_graph(20, 4)
    rows = [(f"n{j}", f"n{i}", int(bool(set(graph[i]) & set(graph[j])))) for i, j in graph.edges]
    pd.DataFrame(rows, columns=["source", "target", "closed"]).to_csv(tmp_path / "edges.csv", index=False)
    settings = quick(data={"path": str(tmp_path / "edges.csv"), "edge_target": "closed"})
    assert dm.run(settings, out=tmp_path / "run").metrics["mean"] == 1
    table = pd.read_csv(tmp_path / "run" / "predictions.csv")
    truth = dict(zip(map(frozenset, table.id.str.split()), table["true closed"], strict=True))
    assert truth == {frozenset(row[:2]): row[2] for row in rows}
    with pytest.raises(dm.SettingError, match="also the edges' weight"):
        dm.run(settings, out=tmp_path / "leak", overrides=["features.weight=closed"])


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"model": {"name": "gni"}}, "'gin'"),
        ({"model": {"name": "mlp", "trees": 5}}, "is for extra_trees"),
        ({"model": {"name": "gin", "inputs": "attributes"}}, "no x"),
        ({"model": {"name": "gin"}, "features": {"learn": "diffusivity"}}, "needs the model mlp"),
        ({"features": {"dynamics": ["heat", {"name": "wave", "sped": 1}]}}, "'speed'"),
        ({"data": {"computed": "curvture"}}, "'curvature'"),
    ],
)
def test_a_mistake_is_named(sections, message, tmp_path):
    with pytest.raises(dm.SettingError, match=message):
        dm.run(sections, graphs=rings_and_stars(), out=tmp_path)
