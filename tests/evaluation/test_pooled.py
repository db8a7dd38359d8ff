"""Scores that a fold alone cannot have are taken from the pooled out-of-fold predictions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dymag_ode as dm
from dymag_ode.evaluation import cross_validation as run_module
from dymag_ode.tuning import trials
from tests.helpers import chains, command, quick, rings_and_stars

pytestmark = pytest.mark.usefixtures("empty_folder")


def labelled(targets):
    graphs = rings_and_stars(len(targets))
    for graph, y in zip(graphs, targets, strict=True):
        graph.y = torch.tensor([y])
    return graphs


def rare(count, of=30):
    return labelled([1] * count + [0] * (of - count))


def config(**training):
    return quick(training={"folds": 5, "metric": "roc_auc"} | training) | {"model": {"name": "extra_trees", "trees": 5}}


def auc(is_positive, estimates):
    """The share of pairs that are ranked rightly."""
    return (np.sign(np.subtract.outer(*(estimates[is_positive == kind].values for kind in (1, 0)))).mean() + 1) / 2


def saved(run):
    metrics = json.loads((run.folder / "metrics.json").read_text(), parse_constant=pytest.fail)
    return metrics, pd.read_csv(run.folder / "predictions.csv")


def test_a_class_rarer_than_the_folds_is_scored_on_the_pooled_predictions():
    run = dm.run(config(), graphs=rare(3))
    metrics, table = saved(run)
    assert metrics["pooled"] and metrics["folds"].count(None) == 2 and "pooled" in repr(run)
    assert metrics["mean"] == pytest.approx(auc(table["true y"], table["probability 1"]))
    assert metrics["baseline"] == 0.5


def test_folds_that_hold_every_class_are_averaged():
    metrics, table = saved(dm.run(config(), graphs=rare(5)))
    folds = [auc(rows["true y"], rows["probability 1"]) for _, rows in table.groupby("fold")]
    assert not metrics["pooled"] and metrics["mean"] == pytest.approx(np.mean(folds))


def test_one_rare_class_of_three_counts_as_much_as_the_others():
    metrics, table = saved(dm.run(config(), graphs=labelled([2, 2] + [0, 1] * 14)))
    scores = [auc(table["true y"] == kind, table[f"probability {kind}"]) for kind in range(3)]
    assert metrics["pooled"] and metrics["mean"] == pytest.approx(np.mean(scores))


def test_one_rare_label_counts_as_much_as_the_others():
    metrics, table = saved(dm.run(config(), graphs=labelled([[row % 2, row < 2] for row in range(30)])))
    scores = [auc(table[f"true {name}"], table[f"probability {name}"]) for name in ("y0", "y1")]
    assert metrics["pooled"] and metrics["mean"] == pytest.approx(np.mean(scores))


def test_r2_is_pooled_over_folds_of_one_row():
    metrics, table = saved(dm.run(config(folds=8, metric="r2"), graphs=labelled([row / 2 for row in range(8)])))
    truth, errors = table["true y"], table["true y"] - table["predicted y"]
    assert metrics["folds"] == [None] * 8
    assert metrics["mean"] == pytest.approx(1 - (errors**2).mean() / truth.var(ddof=0))
    assert metrics["baseline"] == pytest.approx(1 - (8 / 7) ** 2)  # the mean of the other seven


def test_the_command_says_that_it_pooled():
    smiles = [each for each, _, _ in chains()]
    pd.DataFrame({"smiles": smiles, "y": [1] * 3 + [0] * (len(smiles) - 3)}).to_csv("rare.csv", index=False)
    Path("rare.yaml").write_text(json.dumps(config() | {"data": {"path": "rare.csv", "target": "y"}}))
    assert "pooled out-of-fold predictions" in command("run rare.yaml")
    assert "pooled" in command("tune rare.yaml --trials 1 --set search.model.leaf=[1,2] --set training.inner_folds=4")


SEARCH = {"search": {"model.leaf": [1, 2]}}


def test_a_study_pools_its_inner_folds_and_outlives_a_test_part_of_one_class(monkeypatch):
    folds, train_fold = [], trials.train_fold
    monkeypatch.setattr(trials, "train_fold", lambda *given: folds.append(train_fold(*given)) or folds[-1])
    winner = dm.tune(config() | SEARCH, graphs=rare(2), trials=1).user_attrs["winner"]
    rows, estimates = (
        np.concatenate(each) for each in zip(*((f.split.test, f.estimates) for f in folds[:3]), strict=True)
    )
    assert winner["pooled"] and winner["validation"] == pytest.approx(auc(rows < 2, pd.Series(estimates[:, 1])))
    assert winner["held_out"] is winner["baseline"] is None


@pytest.mark.parametrize("split", ["stratified", "graphs"])
def test_a_search_inside_each_fold_takes_a_rare_class(split):
    metrics, _ = saved(dm.run(config(trials=2, split=split) | SEARCH, graphs=rare(3)))
    assert metrics["pooled"] and 0 <= metrics["validation"] <= 1


def test_a_network_is_tuned_though_the_rows_that_stop_it_have_one_class():
    training = {"metric": "roc_auc", "inner_folds": 3, "epochs": 10}
    study = dm.tune(quick(training=training, search={"features.hops": [1, 2]}), graphs=rare(2), trials=1)
    assert 0 <= study.best_value <= 1


@pytest.mark.parametrize(
    ("settings", "count", "remedy"),
    [(config(folds=1), 1, "more training.folds"), (config() | SEARCH, 1, "score a trial")],
)
def test_rows_that_have_no_score_even_together_are_refused_before_training(settings, count, remedy, monkeypatch):
    monkeypatch.setattr(run_module, "train_fold", None)
    monkeypatch.setattr(trials, "train_fold", None)
    with pytest.raises(dm.InputError, match=remedy):
        dm.run(settings, graphs=rare(count))
