"""Interruptions, damage and misleading inputs give an error or the right result, and never a wrong one."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.utils import to_torch_csr_tensor
from typer.testing import CliRunner

import dymag_ode as dm
from dymag_ode.cli import main
from dymag_ode.dynamics import registry
from dymag_ode.training import trials
from dymag_ode.training.config import Config
from dymag_ode.training.fit import _squared_error
from dymag_ode.training.folds import inner_splits, outer_splits
from dymag_ode.training.loader import Loader
from tests.training.helpers import chains, quick, rings_and_stars, tiny_study


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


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
    monkeypatch.setattr("dymag_ode.training.kept.KeptFolds.save", lambda self, number, fold: saved.append(number))
    assert dm.run(config, out="cut").metrics | {"seconds": 0} == whole | {"seconds": 0}
    assert (saved, first.exists()) == ([1, 2], False)
    assert Path("cut/predictions.csv").read_text() == Path("whole/predictions.csv").read_text()


def test_a_full_disk_is_one_message_and_keeps_the_folds(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    Path("c.yaml").write_text(json.dumps(tiny_study() | {"search": None}))
    monkeypatch.setattr("dymag_ode.training.output.write_csv", full)
    assert "no room" in (printed := command("run c.yaml", 1))
    assert len(list(Path(printed.split()[-1]).glob(".folds/*/*/fold.json"))) == 2


def test_a_small_space_is_used_up_before_any_sample_repeats():
    study = dm.tune(tiny_study({"features.times": [1, 2, 3], "model.dropout": [0, 0.1]}), trials=7)
    assert len({tuple(trial.params.values()) for trial in study.trials[:6]}) == 6
    assert "repeats" in study.trials[6].user_attrs


def test_the_rows_that_score_a_trial_do_not_stop_it():
    config, dataset, _ = Loader(graphs=rings_and_stars()).load(Config(training={"folds": 2, "inner_folds": 1}))
    outer = outer_splits(config, dataset)[0]
    (inner,) = inner_splits(config, dataset, outer)
    assert sorted(np.concatenate(inner)) == sorted(outer.seen)


def test_a_study_refuses_a_changed_plug_in_another_studys_folder_and_a_damaged_database(monkeypatch):
    monkeypatch.setattr(registry, "_FIELDS", dict(registry._FIELDS))
    source = "import dymag_ode as dm\n@dm.register('edited')\nclass F(dm.ODEFunc):\n  def rhs(self, t, u, g): return -u"
    Path("f.py").write_text(source)
    Path("c.yaml").write_text(json.dumps(tiny_study(features={"dynamics": "edited"})))
    line = "tune c.yaml --plugin f.py --trials 1 --storage sqlite:///s.db"
    command(f"{line} --out a --name a")
    command(f"{line} --out b --name b")
    assert "another study" in command(f"{line} --out a --name b", 1)
    Path("f.py").write_text(source.replace("-u", "-2 * u"))
    assert "the code of the field edited" in command(f"{line} --out a --name a", 1)
    Path("s.db").write_bytes(Path("s.db").read_bytes().replace(b"COMPLETE", b"COMPLETF"))
    assert "damaged" in command(f"{line} --out a --name a", 1)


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


def test_a_run_clears_the_drafts_of_one_that_was_killed():
    Path("run/.draft-abc").mkdir(parents=True)
    Path("run/.draft-abc/model.json").write_text("{")
    dm.run(tiny_study() | {"search": None}, out="run")
    assert not Path("run/.draft-abc").exists()


def test_damaged_shared_features_are_computed_again():
    config = tiny_study()
    dm.tune(config, trials=1, out="damaged")
    (file,) = Path("damaged").glob("features/*/*.safetensors")
    file.write_bytes(file.read_bytes()[:-400] + bytes(400))
    resumed, fresh = (dm.tune(config, trials=2, out=out).trials[1] for out in ("damaged", "fresh"))
    assert resumed.value == fresh.value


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


@pytest.mark.parametrize("place", [0, 7])
@pytest.mark.parametrize("name", ["x", "edge_attr"])
def test_an_attribute_that_one_graph_lacks_or_spoils_is_an_error(name, place):
    graphs = [
        each.update({"x": torch.ones(each.num_nodes, 2), "edge_attr": torch.ones(each.num_edges, 2)})
        for each in rings_and_stars()
    ]
    config = quick() | {"model": "graph_net"}
    graphs[place][name][0] = torch.nan
    with pytest.raises(dm.InputError, match="finite"):
        dm.run(config, graphs=graphs)
    del graphs[place][name]
    with pytest.raises(dm.InputError, match=f"Item {place}"):
        dm.run(config, graphs=graphs)


def test_columns_of_x_go_by_name_and_the_aromatic_flag_is_never_one():
    pytest.importorskip("rdkit")
    Path("m.smi").write_text("".join(f"{'c1ccccc1' * (size % 3)}{smiles}\n" for smiles, size, _ in chains()))
    graphs = dm.read_graphs("m.smi")
    config = quick(data={"computed": "aromatic_rings"}, training={"epochs": 2}) | {"model": "gin"}
    run = dm.run(config, graphs=graphs, out="run")
    assert "aromatic" not in run.model.signals
    command("predict run m.smi -o p.csv")
    backwards = dm.read_graphs("m.smi", columns=run.model.signals[::-1])
    collated = InMemoryDataset()
    collated.data, collated.slices = collated.collate(backwards)
    for each in (graphs, backwards, collated, dict(enumerate(backwards)).values()):
        np.testing.assert_allclose(dm.load("run").predict(each), pd.read_csv("p.csv").iloc[:, -1], atol=1e-4)
    with pytest.raises(dm.InputError, match="the column 'N'"):
        run.predict(dm.read_graphs("m.smi", columns="C"))
    for graph in graphs:
        del graph.x_columns
    with pytest.raises(dm.InputError, match="give the target away"):
        dm.run(config, graphs=graphs)


def test_a_model_that_had_no_attributes_ignores_them():
    model = dm.run(quick(training={"epochs": 2}) | {"model": "gin"}, graphs=rings_and_stars()).model
    graph = rings_and_stars(1)[0]
    assert (
        model.estimates([graph]).tolist()
        == model.estimates([graph.update({"x": torch.rand(graph.num_nodes, 3)})]).tolist()
    )
    assert model.estimates([]).shape == (0, 2)


def test_a_weight_that_is_the_target_is_no_input_in_training_or_afterwards():
    table = nx.to_pandas_edgelist(nx.karate_club_graph()).assign(weight=lambda table: table.weight - 3.5)
    table.to_csv("signed.csv", index=False)
    table.drop(columns="weight").to_csv("bare.csv", index=False)
    command("init signed.csv --set edge_target=Weight --set weight=null")
    dm.run(quick(data={"path": "signed.csv", "edge_target": "Weight"}, training={"epochs": 2}), out="run")
    assert sorted(pd.read_csv("run/predictions.csv")["true Weight"]) == sorted(table.weight)
    for name in ("signed", "bare"):
        command(f"predict run {name}.csv -o {name}-out.csv")
    assert Path("signed-out.csv").read_text() == Path("bare-out.csv").read_text()
    pd.concat([table, table[:1].assign(weight=99)]).to_csv("signed.csv", index=False)
    with pytest.raises(dm.InputError, match=r"\(0, 1\) is given twice"):
        dm.run("signed.yaml")


def test_predict_takes_the_settings_that_its_messages_name():
    dm.run(quick(training={"epochs": 2}), graphs=rings_and_stars(), out="run")
    Path("uneven.csv").write_text("source,target,weight\na,b,1\nb,a,2\n")
    assert "--set symmetrize=" in command("predict run uneven.csv -o p.csv", 1)
    command("predict run uneven.csv -o p.csv --set symmetrize=mean")
    command("explain run uneven.csv --set weight=null")


def test_one_confident_mistake_does_not_outweigh_many_right_answers():
    classes, unsure = torch.zeros(10, 1), torch.zeros(10, 2)
    better = torch.tensor([[30.0, 0]] * 9 + [[0, 30]])
    assert _squared_error(better, classes, "classification") == pytest.approx(0.1)
    assert _squared_error(unsure, classes, "classification") == pytest.approx(0.25)


def test_the_target_cannot_be_the_signal():
    with pytest.raises(dm.SettingError, match="also an input"):
        dm.run(quick(features={"signal": "y"}), graphs=rings_and_stars())


def test_a_search_moves_away_from_where_trials_fail():
    search = {"features.solver.max_steps": {"low": 1, "high": 30}, "model.dropout": {"low": 0, "high": 0.5}}
    study = dm.tune(tiny_study(search, training={"epochs": 1}), trials=20)
    failed = [trial.state.name == "FAIL" for trial in study.trials]
    assert any(failed[:10])
    assert sum(failed[10:]) <= 3
