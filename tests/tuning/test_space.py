import math

import optuna
import pytest

import dymag_ode as dm
from dymag_ode.tuning.space import Space


def samples(search, count=40, **sections):
    space, study = Space({"search": search, **sections}), optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    trials = [study.ask() for _ in range(count)]
    return [(space.sample(trial), trial.params) for trial in trials]


def test_a_setting_is_sampled_only_where_it_applies():
    search = {
        "features.solver.rtol": {"low": 1e-7, "high": 1e-2, "log": True},
        "features.solver.step_size": {"low": 0.01, "high": 1, "log": True},
        "features.dynamics.speed": {"low": 1, "high": 3},
        "features.times": {"low": 2, "high": 40},
        "features.dynamics.name": ["heat", "wave"],
        "features.solver.method": ["dopri5", "rk4"],
        "model.hidden": [[8], [8, 4]],
    }
    drawn = samples(search)
    for config, params in drawn:
        features = config.features
        assert ("features.dynamics.speed" in params) == (features.dynamics.name == "wave")
        assert ("features.solver.step_size" in params) == (features.solver.method == "rk4")
        assert ("features.solver.rtol" in params) == (features.solver.method == "dopri5")
        assert (features.route, features.check, type(features.times)) == ("direct", math.inf, int)
    assert {config.model.hidden for config, _ in drawn} == {(8,), (8, 4)}
    assert any(params.get("features.dynamics.speed", 0) % 1 for _, params in drawn)


def test_a_base_setting_follows_the_choice_that_it_belongs_to():
    base = {
        "dynamics": {"name": "wave", "speed": 2},
        "solver": {"method": "rk4", "step_size": 0.1},
        "route": "spectral",
    }
    search = {"features.dynamics.name": ["heat", "wave"], "features.solver.method": ["dopri5", "rk4"]}
    for config, _ in samples(search, features=base):
        field, solver = config.features.dynamics.model_dump(), config.features.solver
        assert field in ({"name": "wave", "speed": 2}, {"name": "heat", "diffusivity": 1})
        assert (solver.method, solver.step_size) in (("rk4", 0.1), ("dopri5", None))
        assert config.features.route == "spectral"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": {"features.tims": [2, 3]}}, "Did you mean 'times'"),
        ({"search": {"features.times": {"low": 0, "high": 3}}}, "0 snapshots"),
        ({"search": {"features.times": {"low": 2, "hgih": 3}}}, "Did you mean 'high'"),
        ({"search": {"features.times": {"low": 5, "high": 3}}}, "Swap"),
        ({"search": {"features.times": 3}}, "list of choices"),
        ({"search": {"model.dropout": {"low": 0, "high": 0.5, "log": True}}}, "positive low"),
        ({"search": {"features.solver.method": ["dopri5", "rk4"]}}, "needs a step_size"),
        ({"search": {"features.solver.step_size": [0.1]}}, "applies to no trial"),
        ({"search": {"features.dynamics.difusivity": [1]}}, "Did you mean 'diffusivity'"),
        ({"search": {"features.dynamics.name": ["heat", "wave"]}, "features": {"dynamics": {"sped": 1}}}, "sped"),
        ({"search": {"training.metric": ["mse", "mae"]}}, "cannot vary"),
        ({"search": {"features.times": [2]}, "objectives": ["scor"]}, "Did you mean 'score'"),
        ({"serach": {"features.times": [2]}}, "Did you mean 'search'"),
        ({}, "needs a `search`"),
    ],
)
def test_a_mistake_is_found_before_any_trial(settings, message):
    with pytest.raises(dm.SettingError, match=message):
        Space(settings)
