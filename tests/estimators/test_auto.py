"""The default model: when it is chosen, what it blends, and how far its numbers can be trusted."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit

import dymag_ode as dm
from dymag_ode.config.resolving import with_model_name
from dymag_ode.datasets.dataset import Split
from dymag_ode.datasets.target import Target
from dymag_ode.estimators.core.blending import blend_weights, calibrated, fit_calibration
from dymag_ode.estimators.core.candidates import suitable_candidates
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.options import GraphOptions
from tests.estimators.test_waveform_kernel import marked_rings
from tests.helpers import chains, command, from_networkx, rings_and_stars

pytestmark = pytest.mark.usefixtures("empty_folder")
DATA = {"data": {"name": "MUTAG"}}
ALL = ["waveform_kernel", "waveform_net", "waveform_trees", "mlp"]


@pytest.mark.parametrize(
    ("settings", "is_auto"),
    [
        (DATA, True),
        (DATA | {"training": {"folds": 3}, "search": {"training.seed": [0, 1]}}, True),
        (DATA | {"features": None, "model": {}}, True),
        ({}, False),
        ({"training": {"folds": 3}}, False),
        (DATA | {"features": {"times": 3}}, False),
        (DATA | {"model": {"hidden": [8]}}, False),
        (DATA | {"search": {"features.times": [2, 3]}}, False),
        (DATA | {"search": {"model": {"dropout": [0, 0.1]}}}, False),
    ],
)
def test_a_config_that_speaks_of_features_or_a_model_keeps_the_mlp(settings, is_auto):
    assert with_model_name(settings) == (settings | {"model": {"name": "auto"}} if is_auto else settings)


def test_one_command_goes_from_a_table_of_molecules_to_predictions_with_intervals():
    pytest.importorskip("rdkit")
    rows = [(smiles, 0.5 * size + is_alcohol) for smiles, size, is_alcohol in chains()]
    pd.DataFrame(rows, columns=["smiles", "logP"]).to_csv("m.csv", index=False)
    shown = command("run m.csv --target logP --out run --set training.folds=3")
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert "Fold 3 of 3: MSE" in shown and "waveform_kernel 100%" in shown
    assert metrics["model"] == "auto" and metrics["mean"] < 0.02 * metrics["baseline"]
    assert metrics["scores"].keys() == {"mse", "rmse", "mae", "r2", "spearman"}
    assert len(dm.load("run").models) == 1
    Path("new.csv").write_text("smiles\nOCCCCC\nc1ccc2ccccc2c1Br\nnot a molecule\n")
    command("predict run new.csv -o out.csv")
    known, strange, failed = pd.read_csv("out.csv")[["low logP", "predicted logP", "high logP", "novelty"]].to_numpy()
    assert known[0] < known[1] < known[2] and known[0] < 3.5 < known[2]
    assert known[3] < 0.1 and strange[3] > 3
    assert np.isnan(failed).all()


def candidates(graphs, level, rows):
    numbers = np.arange(rows)
    split = Split(numbers[rows // 10 :], numbers[: rows // 10], numbers[:0])
    return set(suitable_candidates(as_graph(graphs, GraphOptions()), level, split))


def test_the_candidates_suit_the_size_and_the_level():
    kernel, net, trees, mlp = ALL
    assert candidates(rings_and_stars(80), "graph", 80) == {kernel, trees}
    assert candidates(rings_and_stars(100) * 30, "graph", 3000) == {*ALL}
    assert candidates(nx.grid_2d_graph(30, 30), "node", 900) == {kernel, trees, mlp}
    assert candidates(nx.grid_2d_graph(40, 40), "node", 1600) == {*ALL}
    assert candidates(nx.path_graph(50_000), "node", 1600) == {kernel, net, trees}


def test_a_blend_of_every_candidate_loads_and_explains_as_it_was():
    graphs, gaps = marked_rings(50)
    graphs = [each.update({"y": torch.tensor([gap])}) for each, gap in zip(graphs, gaps, strict=True)]
    config = {
        "data": {"task": "regression"},
        "model": {"name": "auto", "candidates": ALL},
        "training": {"folds": 1, "epochs": 5, "validation": 0.3},
    }
    run = dm.run(config, graphs=graphs, out="run")
    blend, loaded = run.metrics["blend"], dm.load("run")
    assert list(blend) == ALL and sum(blend.values()) == pytest.approx(1)
    assert blend["waveform_kernel"] > 3 * blend["mlp"]  # the moments of Diracs do not see the marks
    table = pd.read_csv("run/predictions.csv").dropna()
    np.testing.assert_allclose(loaded.predict(graphs)[table.index], table["predicted y"], atol=1e-4)
    assert max(map(abs, dm.explain(loaded, graphs[0]).times.values())) > 0.05
    still = dm.run(config | {"model": config["model"] | {"flow": False}}, graphs=graphs)
    assert "mlp" not in still.metrics["blend"]
    assert run.metrics["mean"] < 0.2 * still.metrics["mean"]


def test_a_study_compares_the_new_models_and_their_settings():
    search = {"model.name": ["auto", *ALL[:3]], "model.time_scale": {"low": 0.5, "high": 2.0}}
    config = {"data": {"name": "er_probability", "num_graphs": 30, "num_nodes": 8}, "search": search}
    study = dm.tune(config | {"training": {"epochs": 2, "inner_folds": 1}}, trials=4, out="study")
    assert all(trial.state.name == "COMPLETE" for trial in study.trials)
    assert len({trial.params["model.name"] for trial in study.trials}) > 1


def test_a_signed_network_flows_by_the_size_of_its_weights():
    graph = from_networkx(nx.planted_partition_graph(2, 30, 0.3, 0.02, seed=0), y=torch.arange(60) // 30)
    graph.x = graph.y[:, None] + torch.randn(60, 1, generator=torch.Generator().manual_seed(0))
    graph.edge_weight = 2.0 - 5 * (graph.edge_index.sum(0) % 2)
    run = dm.run({"model": "auto", "training": {"folds": 2}}, graphs=graph)
    assert run.metrics["mean"] > 0.9 > ((graph.x[:, 0] > 0.5) == graph.y).float().mean() + 0.1


def test_independent_errors_are_weighed_by_their_precision():
    random, target = np.random.default_rng(0), Target(task="regression", names=("y",))
    values = random.normal(size=(20_000, 1))
    estimates = values + random.normal(size=(3, 20_000, 1)) * np.reshape([1, 2, 30], (3, 1, 1))
    np.testing.assert_allclose(blend_weights(target, values, estimates, np.ones(3) / 3), [0.8, 0.2, 0], atol=0.02)
    few = blend_weights(target, values[:2], estimates[:2, :2], np.array([0.5, 0.5]))
    np.testing.assert_allclose(few, 0.5, atol=0.15)


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_calibration_undoes_overconfidence(task):
    random = np.random.default_rng(0)
    chances = random.uniform(0.05, 0.95, (5000, 1))
    values, sure = 1.0 * (random.random(chances.shape) < chances), expit(3 * logit(chances) + 1)
    if task == "classification":
        target, sure = Target(task=task, names=("y",), classes=("0", "1")), np.hstack([1 - sure, sure])
    else:
        target = Target(task=task, names=("y",))
    found = calibrated(target, sure, fit_calibration(target, values, sure))
    np.testing.assert_allclose(found[:, -1:], chances, atol=0.03)


@pytest.mark.parametrize("candidates", [[], ["auto"], ["waveform_kernal"]])
def test_candidates_must_be_other_models(candidates):
    with pytest.raises(dm.SettingError, match=r"candidates|waveform_kernel"):
        dm.run({"model": {"name": "auto", "candidates": candidates}}, graphs=rings_and_stars())
