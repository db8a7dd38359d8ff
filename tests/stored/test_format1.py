"""What users stored in format 1 opens whole. `make.py` says where the files come from."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import yaml
from pyarrow import parquet

import dymag_ode as dm
from dymag_ode.tuning import trials
from tests.helpers import command
from tests.stored.cases import FEATURE_FILES, INPUTS, RUNS, STORED, STUDIES, new_file, new_graphs


@pytest.fixture(autouse=True)
def _beside_the_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(INPUTS, tmp_path / "inputs"))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_the_estimates_that_it_gave(name):
    model = dm.load(STORED / "runs" / name)
    expected = np.loadtxt(STORED / "runs" / name / "estimates.txt", ndmin=2)
    np.testing.assert_allclose(model.estimates(new_graphs(name)), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_the_predict_command_writes_what_it_wrote(name):
    command("predict -o new.csv", str(STORED / "runs" / name), *new_file(name))
    expected = pd.read_csv(STORED / "runs" / name / "predicted.csv")
    pd.testing.assert_frame_equal(pd.read_csv("new.csv")[expected.columns], expected, rtol=1e-3, atol=1e-4)


def restored_study(name):
    """The study's folder, where `tune` put it when it had no `out`, and what was noted of it."""
    facts = json.loads((STORED / "studies" / name / "facts.json").read_text())
    folder = Path("studies", facts["folder"])
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / "study.db")) as database:
        database.executescript((STORED / "studies" / name / "study.sql").read_text())
    (folder / ".study").write_text(facts["mark"])
    shutil.copy(STORED / "studies" / name / "trials.csv", folder)
    return folder, facts


@pytest.mark.parametrize("has_out", [True, False])
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_goes_on_from_its_trials_on_its_own_rows_and_columns(name, has_out, monkeypatch):
    (settings, graphs), (folder, facts) = STUDIES[name], restored_study(name)
    stored = optuna.load_study(study_name="dymag-ode", storage=f"sqlite:///{folder}/study.db")
    values, winner = [trial.value for trial in stored.trials], stored.user_attrs["winner"]
    stored.set_user_attr("winner", {})  # so that the winner is trained again
    splits, scores, train_fold = [], [], trials.train_fold

    def watched(config, dataset, items, split, *rest):
        assert list(dataset.signals) == facts["signals"]
        splits.append([part.tolist() for part in split])
        return train_fold(config, dataset, items, split, *rest)

    monkeypatch.setattr(trials, "train_fold", watched)
    for count in (2, 3):
        study = dm.tune(settings, graphs=graphs and graphs(), trials=count, out=folder if has_out else None)
        scores.append(study.user_attrs["winner"]["held_out"])
    assert [trial.value for trial in study.trials[:2]] == values
    assert sorted(trial.params["features.hops"] for trial in study.trials) == [1, 2, 3]
    assert splits[: len(facts["splits"])] == facts["splits"]
    assert scores[0] == pytest.approx(winner["held_out"], rel=1e-3)


def test_the_tune_command_resumes_a_study_in_several_processes():
    folder, _ = restored_study("network")
    Path("study.yaml").write_text(yaml.safe_dump(STUDIES["network"][0]))
    command("tune study.yaml --trials 4 --jobs 2")
    table, before = pd.read_csv(folder / "trials.csv"), pd.read_csv(STORED / "studies/network/trials.csv")
    assert table.state.tolist() == ["complete"] * 4
    assert table.score[:2].tolist() == before.score.tolist()


def test_a_changed_config_is_refused_by_a_study_or_begins_a_new_one():
    (folder, _), settings = restored_study("network"), STUDIES["network"][0]
    for change in ("features.self_loops=true", "training.seed=1"):
        with pytest.raises(dm.SettingError, match=change.partition("=")[0]):
            dm.tune(settings, trials=3, out=folder, overrides=[change])
    study = dm.tune(settings, trials=1, overrides=["training.seed=1"])
    assert (len(study.trials), study.user_attrs["dymag_ode"]["format"]) == (1, 2)


def test_another_studys_damaged_database_is_passed_over():
    Path("studies/broken").mkdir(parents=True)
    Path("studies/broken/study.db").write_text("no database" * 100)
    restored_study("molecules")
    assert len(dm.tune(STUDIES["molecules"][0], trials=1).trials) == 2


def test_a_study_is_found_in_a_named_database():
    folder, _ = restored_study("molecules")
    study = dm.tune(STUDIES["molecules"][0], trials=3, storage=f"sqlite:///{folder}/study.db")
    assert len(study.trials) == len(pd.read_csv(folder / "trials.csv")) == 3


def test_a_new_run_is_of_format_2_and_keeps_its_self_loops(tmp_path):
    settings, graphs = RUNS["mlp_sprott_graphs"]
    run = dm.run(settings, graphs=graphs(), out=tmp_path / "run")
    assert run.metrics["format"] == json.loads((run.folder / "model.json").read_text())["format"] == 2
    assert dm.load(run).features.self_loops and not dm.load(STORED / "runs/mlp_sprott_graphs").features.self_loops


def read_features(path):
    """A feature file's table, and its settings."""
    if path.suffix == ".csv":
        return pd.read_csv(path), json.loads(path.with_suffix(".csv.json").read_text())
    if path.suffix == ".parquet":
        return pd.read_parquet(path), json.loads(parquet.read_schema(path).metadata[b"dymag_ode"])
    with np.load(path) as file:
        return pd.DataFrame(file["features"], file["ids"], file["columns"]), json.loads(file["settings"].item())


@pytest.mark.parametrize("name", FEATURE_FILES)
def test_featurize_writes_the_file_that_it_wrote(name):
    command(f"featurize {FEATURE_FILES[name]} --set self_loops=false -o new/{name}")
    (table, settings), (expected, stored) = read_features(Path("new", name)), read_features(STORED / "features" / name)
    pd.testing.assert_frame_equal(table, expected, rtol=1e-3, atol=1e-6)
    assert settings["format"] == stored["format"] == 1
    assert settings.keys() >= stored.keys()
