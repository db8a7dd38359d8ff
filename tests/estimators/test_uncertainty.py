"""Intervals hold nine new rows in ten, and novelty rises away from the training data."""

import networkx as nx
import numpy as np
import pytest
import torch

import dymag_ode as dm
from dymag_ode.estimators.core.uncertainty import half_widths
from tests.helpers import from_networkx, quick, rings_and_stars

pytestmark = pytest.mark.usefixtures("empty_folder")


def noisy_graphs(count, seed):
    """Two targets in different units: the number of edges with heavy-tailed noise, and noise alone."""
    random = np.random.default_rng(seed)
    graphs = [nx.gnp_random_graph(7, random.uniform(0.2, 0.8), seed=random) for _ in range(count)]
    values = np.c_[[len(each.edges) for each in graphs] + random.standard_t(3, count), random.normal(0, 100, count)]
    return [from_networkx(each, y=torch.tensor(y)[None]) for each, y in zip(graphs, values, strict=True)], values


@pytest.mark.parametrize(("model", "folds"), [("auto", 1), ("waveform_trees", 1), ("density", 1), ("density", 3)])
def test_intervals_cover_nine_in_ten_new_rows(model, folds):
    (graphs, _), (fresh, values) = noisy_graphs(500, 0), noisy_graphs(1000, 1)
    training = {"folds": folds, "holdout": 0.5 if model == "density" else 0.05, "validation": 0.05}
    run = dm.run({"model": model, "training": training}, graphs=graphs)
    low, high = dm.load(run).intervals(fresh).transpose(2, 0, 1)
    np.testing.assert_allclose(((low <= values) & (values <= high)).mean(0), 0.9, atol=0.04)


@pytest.mark.parametrize("count", [9, 14, 50])
def test_the_coverage_holds_on_average_for_few_rows(count):
    errors = np.random.default_rng(count).exponential(size=(count + 1, 20_000))
    covered = (errors[-1] <= half_widths(errors[:-1], 0 * errors[:-1])).mean()
    assert 0.895 < covered < 0.905 + 1 / (count + 1)


def test_too_few_errors_promise_nothing():
    assert half_widths(np.ones((8, 1)), np.zeros((8, 1))) == [np.inf]


@pytest.mark.parametrize("model", ["mlp", "gin", "auto"])
def test_a_graph_unlike_the_training_ones_is_novel(model):
    predictor = dm.run(quick(training={"epochs": 3}) | {"model": model}, graphs=rings_and_stars()).model
    graphs = [nx.cycle_graph(8), nx.complete_graph(20)]
    usual, strange = predictor.novelty(graphs)
    assert usual < 0.1 and strange > 2
    assert predictor.novelty(graphs[1:]) == pytest.approx(strange, rel=1e-3)
    assert len(predictor.embed(graphs)) == 2
    with pytest.raises(dm.SettingError, match="Intervals are for regression"):
        predictor.intervals(graphs)
