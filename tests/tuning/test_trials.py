"""How trials are drawn, stopped and scored."""

import numpy as np
import pytest
import torch

import dymag_ode as dm
from dymag_ode.config.loader import Loader
from dymag_ode.config.sections import Config
from dymag_ode.estimators.core.trainer import _squared_error
from dymag_ode.evaluation.folds import inner_splits, outer_splits
from dymag_ode.tuning import trials
from tests.helpers import rings_and_stars, tiny_study

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_a_small_space_is_used_up_before_any_sample_repeats():
    study = dm.tune(tiny_study({"features.times": [1, 2, 3], "model.dropout": [0, 0.1]}), trials=7)
    assert len({tuple(trial.params.values()) for trial in study.trials[:6]}) == 6
    assert "repeats" in study.trials[6].user_attrs


def test_the_rows_that_score_a_trial_do_not_stop_it():
    config, dataset, _ = Loader(graphs=rings_and_stars()).load(Config(training={"folds": 2, "inner_folds": 1}))
    outer = outer_splits(config, dataset)[0]
    (inner,) = inner_splits(config, dataset, outer)
    assert sorted(np.concatenate(inner)) == sorted(outer.seen)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"model": {"name": "gin"}, "search": {"features.times": [1, 2]}}, "reads no dynamics"),
        ({"model": {"name": "extra_trees"}}, "no use for 'learning_rate'"),
        ({"model": {"inputs": ["attributes"]}}, "no x"),
    ],
)
def test_a_search_that_cannot_work_stops_before_the_first_trial(sections, message, monkeypatch):
    monkeypatch.setattr(trials.Search, "run", None)
    with pytest.raises(dm.SettingError, match=message):
        dm.tune(tiny_study() | sections)


def test_one_confident_mistake_does_not_outweigh_many_right_answers():
    classes, unsure = torch.zeros(10, 1), torch.zeros(10, 2)
    better = torch.tensor([[30.0, 0]] * 9 + [[0, 30]])
    assert _squared_error(better, classes, "classification") == pytest.approx(0.1)
    assert _squared_error(unsure, classes, "classification") == pytest.approx(0.25)


def test_a_search_moves_away_from_where_trials_fail():
    search = {"features.solver.max_steps": {"low": 1, "high": 30}, "model.dropout": {"low": 0, "high": 0.5}}
    study = dm.tune(tiny_study(search, training={"epochs": 1}), trials=20)
    failed = [trial.state.name == "FAIL" for trial in study.trials]
    assert any(failed[:10])
    assert sum(failed[10:]) <= 3
