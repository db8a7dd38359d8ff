import os
import subprocess
import sys
import time
from uuid import uuid4

import numpy as np
import optuna
import pandas as pd
import pytest
import torch
from optuna.trial import TrialState

import dymag_ode as dm
from dymag_ode.config.loader import Loader
from dymag_ode.config.overrides import format_yaml, parse_yaml
from dymag_ode.config.sections import Config
from dymag_ode.features.api import level_features
from dymag_ode.registry import load_plugin
from dymag_ode.tuning import trials as trials_module
from dymag_ode.tuning.charts import pareto_front
from tests.helpers import rings_and_stars, tiny_study

# A field that says which processes ran its trials, and holds each at a gate until the test lets it pass.
GATED = """
import os, pathlib, time
import dymag_ode as dm

@dm.register("gated_{name}")
class Gated(dm.ODEFunc):
    def __init__(self, rate=1.0):
        super().__init__()
        self.rate = rate

    def rhs(self, t, state, graph):
        if t > 1.5:
            folder, end = pathlib.Path({folder!r}), time.time() + 120
            (folder / f"{{os.getpid()}}-{{self.rate}}.mark").touch()
            marks = lambda: [mark.name.split("-")[0] for mark in folder.glob("*.mark")]
            while {closed} and time.time() < end:
                time.sleep(0.05)
        return -self.rate * graph.laplacian(state)
"""


def gated(folder, closed):
    name = uuid4().hex[:8]
    (folder / "fields.py").write_text(GATED.format(name=name, folder=str(folder), closed=closed))
    load_plugin(folder / "fields.py")
    search = {"features.dynamics.rate": {"low": 0.5, "high": 2}}
    return tiny_study(search, features={"dynamics": f"gated_{name}"})


@pytest.fixture
def solves(monkeypatch):
    """The T of each featurisation."""
    calls = []

    def counted(graph, field, level, options, *others):
        calls.append(options.times)
        return level_features(graph, field, level, options, *others)

    monkeypatch.setattr("dymag_ode.estimators.core.graph_store.level_features", counted)
    return calls


@pytest.fixture
def fits(monkeypatch):
    """The split of each model that a study trained."""
    calls, train = [], trials_module.train_fold
    monkeypatch.setattr(trials_module, "train_fold", lambda *given: calls.append(given[3]) or train(*given))
    return calls


def test_a_study_over_t_solves_once_and_its_best_config_runs(tmp_path, solves):
    config = tiny_study({"features.times": {"low": 2, "high": 9}, "model.hidden": [[4], [8, 4]]})
    dm.tune(config, trials=3, out=tmp_path)
    study = dm.tune(config, trials=6, out=tmp_path)
    assert solves == [9] and isinstance(study, optuna.Study) and len(study.trials) == 6
    assert all(trial.user_attrs["seconds"] > 0 and trial.user_attrs["error"] < 1e-3 for trial in study.trials)
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 6
    assert optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/study.db").best_params == study.best_params
    page = (tmp_path / "report.html").read_text()
    assert "that no trial saw" in page and "Pareto front" in page and "<script src" not in page
    run = dm.run(tmp_path / "best.yaml", out=tmp_path / "run")
    assert run.config.features.times == study.best_params["features.times"]


def test_the_report_shows_a_users_text_as_text(tmp_path, own_registries):
    text = "</script><b id=mine>R&D"

    @dm.register(text)
    class Tagged(dm.ODEFunc):
        def rhs(self, t, state, graph):
            return -graph.laplacian(state)

    config = tiny_study({"features.dynamics.name": [text], "features.times": [1, 2]}, data={"name": text})
    dm.tune(config, graphs=rings_and_stars(), trials=2, out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<b id=mine>" not in page
    assert page.count("&lt;/script&gt;&lt;b id=mine&gt;R&amp;D") == 5  # the title, heading, winner and two trials


def test_what_a_model_remembers_serves_every_trial_and_fold(tmp_path, own_registries):
    computed = []

    @dm.register_model("remembering")
    class Remembering(dm.Estimator):
        class Settings(dm.ModelSettings):
            level: float = 0.0

        def fit(self, data):
            data.graphs.remember("work", lambda: computed.append(1))

        def estimate(self, graphs, rows):
            return np.full((len(rows), 1), self.settings.level)

    config = tiny_study({"model.level": [0.1, 0.2]}, training={"inner_folds": 2}) | {"model": {"name": "remembering"}}
    assert len(dm.tune(config, trials=2, out=tmp_path).trials) == 2 and computed == [1]


def test_a_slice_equals_the_features_of_that_size():
    config = Config(features={"dynamics": "wave", "times": 3, "hops": 2, "moments": 3, "orders": 2})
    sliced, plain = Loader(graphs=rings_and_stars(6)), Loader(graphs=rings_and_stars(6))
    sliced.sharing.largest_sizes = {"times": 7, "hops": 4, "moments": 4, "orders": 3}
    features = [each.load(config)[2].features(config.features, dm.Wave(), "graph")[0] for each in (sliced, plain)]
    torch.testing.assert_close(*features, atol=1e-4, rtol=1e-3)


def test_a_cost_objective_gets_each_t_its_own_solve_and_no_trial_is_trained_twice(tmp_path, solves, fits):
    config = tiny_study({"features.times": [2, 30]}, objectives=["score", "nfe"])
    study = dm.tune(config, trials=8, out=tmp_path)
    cost = {trial.params["features.times"]: trial.values[1] for trial in study.trials}
    assert sorted(solves) == [2, 30] and 0 < cost[2] < cost[30] and len(fits) == 3


def test_a_t_too_long_for_the_solver_fails_alone(tmp_path):
    solver = {"method": "rk4", "step_size": 0.1, "max_steps": 50}
    study = dm.tune(tiny_study({"features.times": [2, 30]}, features={"solver": solver}), trials=8, out=tmp_path)
    states = {(trial.params["features.times"], trial.state) for trial in study.trials}
    assert states == {(2, TrialState.COMPLETE), (30, TrialState.FAIL)}
    assert all("max_steps" in trial.user_attrs["reason"] for trial in study.get_trials(states=[TrialState.FAIL]))


def test_a_solver_search_measures_real_cost_and_error(tmp_path):
    search = {"features.solver.method": ["euler"], "features.solver.step_size": [0.5, 0.05]}
    study = dm.tune(tiny_study(search, objectives=["error", "nfe"]), trials=6, out=tmp_path)
    values = {trial.params["features.solver.step_size"]: trial.values for trial in study.trials}
    assert values[0.5][0] > 5 * values[0.05][0] > 5e-3 and values[0.05][1] > 8 * values[0.5][1]
    best = parse_yaml((tmp_path / "best.yaml").read_text(), "best")["features"]
    assert (best["solver"]["step_size"], best["route"], best["check"]) == (0.05, "direct", np.inf)


@pytest.mark.parametrize("inner_folds", [1, 3])
def test_weak_trials_are_pruned(tmp_path, inner_folds):
    search = {"training.learning_rate": {"low": 1e-5, "high": 0.05, "log": True}}
    study = dm.tune(tiny_study(search, training={"inner_folds": inner_folds, "epochs": 11}), trials=11, out=tmp_path)
    assert study.get_trials(states=[TrialState.PRUNED])
    assert all({"nfe", "seconds", "error"} <= trial.user_attrs.keys() for trial in study.trials)


def test_held_out_rows_are_scored_once_and_seen_by_no_trial(tmp_path, fits):
    config = tiny_study(training={"inner_folds": 2})
    for _ in range(2):
        figures = dm.tune(config, trials=2, out=tmp_path).user_attrs["winner"]
    *inner, outer = fits
    assert len(inner) == 4 and len(outer.test) == figures["held_out_rows"] == 6 and figures["looks"] == 1
    assert not set(outer.test) & set(np.concatenate([*map(np.concatenate, inner), outer.seen]))


def test_a_run_with_a_search_tunes_inside_each_fold(tmp_path, fits, solves):
    config = tiny_study({"features.times": [2, 3, 4], "model.dropout": {"low": 0, "high": 0.5}}, training={"trials": 2})
    run = dm.run(config, out=tmp_path / "first")
    assert len(fits) == 6 and len(run.metrics["chosen"]) == 2 and solves == [4]
    for *inner, outer in (fits[:3], fits[3:]):
        assert not set(outer.test) & set(np.concatenate([*map(np.concatenate, inner)]))
    assert dm.run(run.folder / "config.yaml", out=tmp_path / "again").metrics["folds"] == run.metrics["folds"]
    assert dm.load(run.folder).predict(rings_and_stars(3)).shape == (3,)


@pytest.mark.parametrize(
    "override", ["features.hops=3", "data.seed=1", "objectives=[score, nfe]", "search.features.times=[2, 3]"]
)
def test_a_changed_config_is_refused(tmp_path, override):
    dm.tune(tiny_study(), trials=1, out=tmp_path)
    with pytest.raises(dm.SettingError, match="has changed"):
        dm.tune(tiny_study(), trials=2, out=tmp_path, overrides=[override])


@pytest.mark.parametrize(
    "search", [{"features.signal": [None, "absent"]}, {"features.dynamics.name": ["heat", "grand"]}]
)
def test_a_mistake_that_only_the_data_reveals_leaves_no_study(tmp_path, search):
    with pytest.raises(dm.DymagError):
        dm.tune(tiny_study(search), out=tmp_path / "study")
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    "url", ["mysql://me:hunter2@localhost/db", "postgresql://me:a@hunter2@localhost/db", "hunter2"]
)
def test_a_refused_storage_is_not_repeated(tmp_path, url):
    with pytest.raises(dm.SettingError, match="storage") as caught:
        dm.tune(tiny_study(), storage=url, out=tmp_path)
    assert "hunter2" not in str(caught.value)


def test_the_pareto_front_holds_the_undominated_rows():
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 30, (40, 2)), columns=["a", "b"]).astype(float)
    points = set(map(tuple, rows.to_numpy()))
    front = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)}
    assert set(map(tuple, pareto_front(rows, "a", "b").to_numpy())) == front


def test_a_killed_study_resumes_with_nothing_lost_or_replayed(tmp_path):
    config, out = gated(tmp_path, closed=f"len(marks()) > 2 and os.getpid() != {os.getpid()}"), tmp_path / "study"
    (tmp_path / "study.yaml").write_text(format_yaml(config))
    command = [
        sys.executable,
        "-m",
        "dymag_ode",
        "tune",
        "study.yaml",
        "--trials=5",
        "--out=study",
        "--plugin=fields.py",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while len(list(tmp_path.glob("*.mark"))) < 3 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    before = optuna.load_study(study_name=None, storage=f"sqlite:///{out}/study.db").trials
    assert [trial.state.name for trial in before] == ["COMPLETE", "COMPLETE", "RUNNING"]
    study = dm.tune(config, trials=5, out=out)
    assert (
        study.trials[:2] == before[:2] and len({trial.params["features.dynamics.rate"] for trial in study.trials}) == 6
    )
    assert pd.read_csv(out / "trials.csv").state.tolist() == ["complete"] * 2 + ["interrupted"] + ["complete"] * 3


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_two_workers_share_one_study(tmp_path, database, capfd):
    url = os.environ.get("DYMAG_TEST_POSTGRES") if database == "postgres" else None
    if database == "postgres" and not url:
        pytest.skip("needs a server, which `make test-postgres` starts")
    config, out = gated(tmp_path, closed="len(set(marks())) < 2"), tmp_path / "study"
    study = dm.tune(config, trials=5, jobs=2, storage=url, out=out)
    assert [trial.state for trial in study.trials] == [TrialState.COMPLETE] * 5
    assert len({trial.params["features.dynamics.rate"] for trial in study.trials}) == 5
    assert len({mark.name.split("-")[0] for mark in tmp_path.glob("*.mark")}) == 2
    if url:
        assert len(dm.tune(config, trials=6, storage=url, out=tmp_path / "elsewhere").trials) == 6
        password = url.split(":")[2].split("@")[0]
        with pytest.raises(dm.DymagError, match="authentication") as caught:
            dm.tune(config, storage=url.replace(password, f"{password}0"), out=out)
        assert password not in "".join([*capfd.readouterr(), str(caught.value), repr(study.user_attrs)])
        assert not any(password.encode() in file.read_bytes() for file in out.rglob("*") if file.is_file())
        assert not (out / "study.db").exists()
