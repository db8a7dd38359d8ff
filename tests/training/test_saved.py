import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import networkx as nx
import pytest
import torch

import dymag_ode as dm
from dymag_ode.training.saved import checksum
from tests.training.helpers import from_networkx

SAVED = Path(__file__).parent / "saved_runs"
GRAPHS = [nx.cycle_graph(10), nx.complete_bipartite_graph(5, 5), nx.petersen_graph()]


@pytest.mark.parametrize("name", sorted(folder.name for folder in SAVED.iterdir()))
def test_a_run_saved_by_an_earlier_release_gives_the_predictions_it_gave_then(name):
    """Never regenerate these folders: users have runs like them. Add new ones when the format changes."""
    expected = json.loads((SAVED / name / "expected.json").read_text())
    assert dm.load(SAVED / name).predict(GRAPHS).tolist() == pytest.approx(expected, rel=1e-3)


def test_a_study_stored_by_an_earlier_release_goes_on_from_its_trials(tmp_path):
    """Never regenerate this one either. A new setting, or another digest of the data, must not lock its owner out."""
    with closing(sqlite3.connect(tmp_path / "study.db")) as database:
        database.executescript((SAVED.parent / "saved_studies" / "format1.sql").read_text())
        stored = [value for (value,) in database.execute("SELECT value FROM trial_values ORDER BY trial_id")]
    graphs = [from_networkx(nx.path_graph(size), y=torch.tensor([size / 2])) for size in range(3, 33)]
    config = {"features": {"times": 2}, "training": {"epochs": 2}, "search": {"features.hops": [1, 2, 3]}}
    study = dm.tune(config, graphs=graphs, trials=3, out=tmp_path)
    assert [trial.value for trial in study.trials[:2]] == stored
    assert sorted(trial.params["features.hops"] for trial in study.trials) == [1, 2, 3]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda data: data[:-4] + b"\1\2\3\4", "damaged"),
        ("model.json", lambda data: data[:100], "cannot be read"),
        ("model.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "Upgrade"),
        ("model.json", lambda data: data.replace(b'"speed": 1.0', b'"speed": 9.0'), "damaged"),
    ],
)
def test_a_changed_run_is_refused(tmp_path, file, change, message):
    folder = shutil.copytree(SAVED / "format1_frozen", tmp_path / "run")
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(dm.DymagError, match=message):
        dm.load(folder)


def test_a_name_in_a_saved_run_is_never_imported_even_with_a_valid_checksum(tmp_path):
    folder = shutil.copytree(SAVED / "format1_frozen", tmp_path / "run")
    settings = json.loads((folder / "model.json").read_text().replace('"wave"', '"os.system"'))
    del settings["sha256"]
    settings["sha256"] = checksum(settings, (folder / "model.safetensors").read_bytes())
    (folder / "model.json").write_text(json.dumps(settings))
    with pytest.raises(dm.DymagError, match="Unknown dynamics"):
        dm.load(folder)


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(dm.InputError, match=r"model\.json"):
        dm.load(tmp_path)
