"""Interruptions and damage give an error or the right result, and never a wrong one."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_torch_csr_tensor

import dymag_ode as dm
from dymag_ode.dynamics import registry
from tests.helpers import command, rings_and_stars, tiny_study

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize(
    "config", [tiny_study(training={"folds": 3, "trials": 2}), tiny_study(training={"folds": 3}) | {"search": None}]
)
def test_an_interrupted_run_resumes_with_the_same_result_and_redoes_a_damaged_fold(config, monkeypatch):
    def interrupt(stage, done, total):
        if (stage, done) == ("Folds", 2):
            raise KeyboardInterrupt

    whole = dm.run(config, out="whole").metrics
    with pytest.raises(KeyboardInterrupt) as stopped:
        dm.run(config, out="cut", progress=interrupt)
    assert "--out cut" in stopped.value.__notes__[0]
    with pytest.raises(dm.InputError):
        dm.load("cut")
    first, second = sorted(Path("cut").glob(".folds/*/*/fold.json"))
    second.write_text(second.read_text().replace('"score": ', '"score": 1'))
    saved = []
    monkeypatch.setattr(
        "dymag_ode.evaluation.finished_folds.FinishedFolds.save", lambda self, number, fold: saved.append(number)
    )
    assert dm.run(config, out="cut").metrics | {"seconds": 0} == whole | {"seconds": 0}
    assert (saved, first.exists()) == ([1, 2], False)
    assert Path("cut/predictions.csv").read_text() == Path("whole/predictions.csv").read_text()


def test_a_full_disk_is_one_message_and_keeps_the_folds(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    Path("c.yaml").write_text(json.dumps(tiny_study() | {"search": None}))
    monkeypatch.setattr("dymag_ode.evaluation.run_folder.write_csv", full)
    assert "no room" in (printed := command("run c.yaml", status=1))
    assert len(list(Path(printed.split()[-1]).glob(".folds/*/*/fold.json"))) == 2


def test_a_study_refuses_a_changed_plug_in_another_studys_folder_and_a_damaged_database(monkeypatch):
    monkeypatch.setattr(registry.FIELDS, "items", dict(registry.FIELDS.items))
    source = "import dymag_ode as dm\n@dm.register('edited')\nclass F(dm.ODEFunc):\n  def rhs(self, t, u, g): return -u"
    Path("f.py").write_text(source)
    Path("c.yaml").write_text(json.dumps(tiny_study(features={"dynamics": "edited"})))
    line = "tune c.yaml --plugin f.py --trials 1 --storage sqlite:///s.db"
    command(f"{line} --out a --name a")
    command(f"{line} --out b --name b")
    assert "another study" in command(f"{line} --out a --name b", status=1)
    Path("f.py").write_text(source.replace("-u", "-2 * u"))
    assert "the code of the field edited" in command(f"{line} --out a --name a", status=1)
    Path("s.db").write_bytes(Path("s.db").read_bytes().replace(b"COMPLETE", b"COMPLETF"))
    assert "damaged" in command(f"{line} --out a --name a", status=1)


def _as_adj_t(graph):
    return Data(adj_t=to_torch_csr_tensor(graph.edge_index), num_nodes=graph.num_nodes, y=graph.y)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda graph: graph, lambda graph: graph.update({"num_nodes": graph.num_nodes + 1})),
        (_as_adj_t, lambda graph: _as_adj_t(graph.update({"edge_index": graph.edge_index[:, 1:-1]}))),
        (lambda graph: graph.update({"mass": np.ones(3)}), lambda graph: graph.update({"mass": np.zeros(3)})),
        (lambda graph: graph.update({"mass": [1, 2]}), lambda graph: graph.update({"mass": [1, 3]})),
        (lambda graph: graph.update({"w": torch.ones(3)}), lambda graph: graph.update({"x2": torch.ones(3)})),
    ],
)
def test_a_study_resumes_on_equal_graphs_and_refuses_changed_ones(before, after):
    config = tiny_study(data={})
    for total in (1, 2):
        dm.tune(config, graphs=map(before, rings_and_stars()), trials=total, out="study")
    with pytest.raises(dm.SettingError, match="the data: its contents differ"):
        dm.tune(config, graphs=map(after, rings_and_stars()), trials=3, out="study")


def test_a_run_that_was_killed_while_moving_its_files_is_finished_by_the_same_command():
    config = tiny_study() | {"search": None}
    Path("run/.draft-abc").mkdir(parents=True)
    Path("run/config.yaml").write_text("mine")
    with pytest.raises(dm.InputError, match=r"already holds config\.yaml"):
        dm.run(config, out="run")
    Path("run/.draft-abc/metrics.json").write_text("{}")
    assert dm.run(config, out="run").metrics == json.loads(Path("run/metrics.json").read_text())
    assert not Path("run/.draft-abc").exists()


def test_damaged_shared_features_are_computed_again():
    config = tiny_study()
    dm.tune(config, trials=1, out="damaged")
    (file,) = Path("damaged").glob("features/*/*.safetensors")
    file.write_bytes(file.read_bytes()[:-400] + bytes(400))
    resumed, fresh = (dm.tune(config, trials=2, out=out).trials[1] for out in ("damaged", "fresh"))
    assert resumed.value == fresh.value


def test_no_output_replaces_a_runs_own_file_or_is_read_back_as_an_input():
    dm.run(tiny_study() | {"search": None}, out="run")
    Path("graphs").mkdir()
    Path("graphs/a.csv").write_text("source,target\n1,2\n2,3\n")
    for line in ("predict run", "featurize"):
        assert "belongs to a run" in command(f"{line} graphs -o run/predictions.csv", status=1)
    for line in ("explain run", "plot"):
        assert "belongs to a run" in command(f"{line} graphs -o ./run/predictions.png", status=1)
    assert "is a file" in command("plot graphs -o graphs/a.csv/b.png", status=1)
    Path("run").rename("graphs/run")
    for _ in range(2):
        assert "1 row of" in command("featurize graphs -o graphs/features.csv")


@pytest.mark.parametrize("start", [dm.run, dm.tune])
def test_a_file_in_the_way_of_the_folder_is_named(start):
    Path("file").touch()
    with pytest.raises(dm.InputError, match="a file is in the way"):
        start(tiny_study(), out="file/folder")


def test_a_graph_in_place_of_the_model_is_named():
    with pytest.raises(dm.InputError, match="not a Data"):
        dm.explain(rings_and_stars(1)[0], "run")
