import json
import signal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from sklearn import metrics as reference

import dymag_ode as dm
from dymag_ode.config.loader import Loader
from dymag_ode.config.reading import read_settings
from dymag_ode.config.sections import Config
from dymag_ode.evaluation.folds import outer_splits, train_fold
from dymag_ode.features.threads import torch_threads
from tests.helpers import from_networkx, quick, rings_and_stars, sun, tiny_study

pytestmark = pytest.mark.usefixtures("empty_folder")


def table(run):
    return pd.read_csv(run.folder / "predictions.csv")


def test_a_run_learns_and_its_folder_agrees_with_its_scores():
    graphs = rings_and_stars(120, lambda kind, size: torch.tensor([7 * kind - 1]))
    run = dm.run(quick(), graphs=graphs)
    saved = json.loads((run.folder / "metrics.json").read_text())
    assert (saved["metric"], saved["folds"], saved["baseline"]) == ("accuracy", [1, 1], 0.5)
    assert saved["route"] == "spectral" and 0 <= saved["error"] < 1e-3
    assert table(run)["predicted y"].tolist() == table(run)["true y"].tolist() == [-1, 6] * 60
    assert (run.folder / "predictions.png").read_bytes().startswith(b"\x89PNG")
    assert dm.load(run.folder).predict([nx.star_graph(8), nx.cycle_graph(8)]).tolist() == [6, -1]


@pytest.mark.parametrize(
    ("metric", "formula"),
    [(None, reference.mean_squared_error), ("MAE", reference.mean_absolute_error), ("R²", reference.r2_score)],
)
def test_regression_is_scored_in_the_units_of_each_known_target(metric, formula):
    graphs = rings_and_stars(target=lambda kind, size: torch.tensor([[1000.0 + 50 * size, kind - 3.5]]))
    for graph in graphs[::7]:
        graph.y[0, 1] = torch.nan
    run = dm.run(quick(training={"metric": metric}), graphs=graphs)
    expected = [
        np.mean([formula(*fold[[f"true {y}", f"predicted {y}"]].dropna().to_numpy().T) for y in ("y0", "y1")])
        for _, fold in table(run).groupby("fold")
    ]
    assert run.metrics["folds"] == pytest.approx(expected)
    assert (run.metrics["mean"], run.metrics["std"]) == pytest.approx((np.mean(expected), np.std(expected)))
    assert reference.r2_score(table(run)["true y0"], table(run)["predicted y0"]) > 0.8


def test_labels_are_predicted_independently():
    graphs = rings_and_stars(120, lambda kind, size: torch.tensor([[kind, size > 8]]))
    run = dm.run(quick(training={"metric": "ROC-AUC"}), graphs=graphs)
    assert (run.metrics["task"], run.metrics["baseline"]) == ("multilabel", 0.5) and run.metrics["mean"] > 0.9
    assert run.predict([nx.star_graph(11), nx.cycle_graph(7)]).tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize("learn", [[], ["diffusivity"]])
def test_nodes_are_classified(learn):
    graph = from_networkx(sun(), y=torch.tensor([int(degree == 1) for _, degree in sun().degree]))
    run = dm.run(quick(features={"learn": learn}, training={"epochs": 5}), graphs=graph)
    assert (run.metrics["level"], run.metrics["mean"], len(table(run))) == ("node", 1, 40)
    assert dm.load(run.folder).predict(graph).tolist() == graph.y.tolist()


def test_the_resolved_config_repeats_the_run_and_global_randomness_is_untouched():
    config = tiny_study()
    del config["search"]
    before = torch.get_rng_state()
    first = dm.run(config)
    assert torch.equal(before, torch.get_rng_state())
    torch.manual_seed(99)
    again = dm.run(first.folder / "config.yaml")
    assert again.folder != first.folder and again.metrics["folds"] == first.metrics["folds"]
    assert dm.run(config, overrides=["training.seed=1"]).metrics["folds"] != first.metrics["folds"]


@pytest.mark.parametrize("learn", [[], ["times"]])
def test_test_rows_have_no_effect_on_the_model(learn):
    graphs = rings_and_stars(target=lambda kind, size: torch.tensor([size + 0.5]))
    config = Config(**quick(features={"learn": learn}, training={"epochs": 3}))
    resolved, dataset, items = Loader(graphs=graphs).load(config)
    split = outer_splits(resolved, dataset)[0]
    for row in split.test:
        graphs[row] = from_networkx(nx.complete_graph(9), y=torch.tensor([1e6]))
    first = train_fold(resolved, dataset, items, split, 0).model.state_dict()
    second = train_fold(*Loader(graphs=graphs).load(config), split, 0).model.state_dict()
    torch.testing.assert_close(first, second, rtol=1e-3, atol=1e-3)


def test_a_folder_is_never_overwritten_unasked(tmp_path):
    graphs, config, out = rings_and_stars(), quick(training={"epochs": 1}), tmp_path / "out"
    dm.run(config, graphs=graphs, out=out)
    before = (out / "metrics.json").read_text()
    with pytest.raises(dm.InputError, match="--overwrite"):
        dm.run(config, graphs=graphs, out=out)
    with FileLock(out / ".lock"), pytest.raises(dm.InputError, match="Another run"):
        dm.run(config, graphs=graphs, out=out, overwrite=True)
    for folder in (out, tmp_path / "new"):
        with pytest.raises(dm.DymagError, match="nothing"):
            dm.run(config, graphs=graphs, out=folder, overwrite=True, overrides=["features.signal=nothing"])
    assert (out / "metrics.json").read_text() == before and not (tmp_path / "new").exists()
    dm.run(config, graphs=graphs, out=out, overwrite=True, overrides=["training.folds=3"])
    assert len(json.loads((out / "metrics.json").read_text())["folds"]) == 3


@pytest.mark.parametrize("adjoint", [False, True])
def test_learned_dynamics_move_and_are_saved(adjoint):
    graphs = rings_and_stars(target=lambda kind, size: torch.tensor([size + 0.5]))
    features = {"learn": ["diffusivity", "times"], "solver": {"adjoint": adjoint}}
    run = dm.run(quick(features=features, training={"epochs": 4}), graphs=graphs)
    for learned in run.metrics["learned"]:
        assert learned["diffusivity"] > 0 and abs(learned["diffusivity"] - 1) > 1e-3
        assert 0 < learned["times"][0] < learned["times"][1] and learned["times"] != pytest.approx([1, 2], abs=1e-3)
    assert run.metrics["nfe"] > 0 and (run.metrics["backward_nfe"] > 0) == adjoint
    np.testing.assert_allclose(dm.load(run.folder).predict(graphs), run.predict(graphs), rtol=1e-6)


def test_a_neural_field_trains_its_parameters_only_when_asked():
    start, graphs = dm.NeuralField().gain, rings_and_stars(12)
    config = quick(features={"dynamics": "neural"}, training={"epochs": 1, "folds": 1})
    assert torch.equal(dm.run(config, graphs=graphs).model.models[0].inputs.field.gain, start)
    trained = dm.run(config, graphs=graphs, overrides=["features.learn=parameters"])
    assert not torch.equal(dm.load(trained.folder).models[0].encoder.fields[0].gain, start)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("features.tims=3", "Did you mean 'times'"),
        ("trainig.folds=3", "Did you mean 'training'"),
        ("features.dynamics={name: wave, sped: 2}", "Did you mean 'speed'"),
        ("features.dynamics=os.system", "Unknown dynamics"),
        ("features.learn=[difusivity]", "Did you mean 'diffusivity'"),
        ("training.metric=rmse", "the task is classification"),
        ("training.folds=41", "41 folds cannot be made of 40"),
        ("training.split=given", "no given split"),
        ("training.split=scaffold", "(?i)scaffold"),
        ("data.target=y", "only with data.path"),
        ("data={name: MUTAG, num_nodes: 5}", "only with er_probability"),
        ("objectives=[nfe]", "Add a search"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(dm.DymagError, match=message):
        dm.run(quick(), graphs=rings_and_stars(), overrides=[override])


def test_a_given_split_is_refused_for_named_data_that_has_none():
    with pytest.raises(dm.SettingError, match="has none"):
        dm.run(tiny_study(training={"split": "given"}) | {"search": None})


def test_ctrl_c_in_training_is_a_keyboard_interrupt_and_works_again(monkeypatch, tmp_path):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    before = signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(dm.DymagModule, "training_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dm.run(quick(), graphs=rings_and_stars(), out=tmp_path / "out")
    assert signal.getsignal(signal.SIGINT) == before and not (tmp_path / "out").exists()


@pytest.mark.parametrize(("hidden", "threads"), [([16], 1), ([1024, 1024], 2)])
def test_only_a_large_mlp_trains_on_several_threads(hidden, threads, monkeypatch, tmp_path):
    seen, loss = set(), dm.DymagModule.loss
    monkeypatch.setattr(dm.DymagModule, "loss", lambda *given: seen.add(torch.get_num_threads()) or loss(*given))
    with torch_threads(2):
        dm.run(quick(model={"hidden": hidden}, training={"epochs": 1}), graphs=rings_and_stars(), out=tmp_path)
        assert (seen, torch.get_num_threads()) == ({threads}, 2)


def test_a_relative_data_path_is_found_once_or_refused(tmp_path):
    home = tmp_path / "project"
    home.mkdir()
    (home / "run.yaml").write_text("data: {path: a.csv}")
    with pytest.raises(dm.SettingError, match="there is no"):
        read_settings(home / "run.yaml")
    (home / "a.csv").touch()
    assert read_settings(home / "run.yaml")["data"]["path"] == str(home / "a.csv")
    (tmp_path / "a.csv").touch()
    with pytest.raises(dm.SettingError, match="could be"):
        read_settings(home / "run.yaml")


def test_graphs_stand_in_for_a_file_and_its_columns():
    config = Config(data={"path": "edges.csv", "columns": "age"})
    assert len(Loader(graphs=rings_and_stars()).load(config)[1].graphs) == 40
