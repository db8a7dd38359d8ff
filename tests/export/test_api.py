"""Python does what the commands do."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import dymag_ode as dm
from tests.helpers import quick, rings_and_stars


def test_featurize_writes_what_the_command_writes(command, mesh):
    command(
        "featurize mesh.csv -o command.csv --level edge --hops 2 --set laplacian=rw --dynamics",
        "{name: wave, speed: 2}",
    )
    written = dm.featurize("mesh.csv", "python.csv", {"name": "wave", "speed": 2}, level="edge", hops=2, laplacian="rw")
    for ending in ("csv", "csv.json"):
        assert Path(f"python.{ending}").read_bytes() == Path(f"command.{ending}").read_bytes()
    assert written.columns == pd.read_csv(written.path).columns[2:].tolist()
    assert repr(written) == "WrittenTable('python.csv', 71 edge rows, 80 columns)"


def test_fields_may_be_objects_among_names(command, mesh, capsys):
    fields = [dm.DampedWave(speed=2), "heat"]
    written = dm.featurize("mesh.csv", "out.npz", fields, times=2, quiet=True)
    with np.load("out.npz") as file:
        np.testing.assert_allclose(file["features"], dm.node_features(mesh, fields, times=2).flatten(1), rtol=1e-4)
        assert [each["name"] for each in json.loads(str(file["settings"]))["dynamics"]] == ["damped_wave", "heat"]
    assert capsys.readouterr().err == ""
    assert "42 nodes" in written.report


def test_a_stopped_job_never_reuses_the_blocks_of_another_object(command, mesh, small_blocks):
    class Scaled(dm.ODEFunc):
        rate = 1.0

        def rhs(self, t, state, graph):
            return -self.rate * state

    def stop(stage, done, total):
        if list(Path().glob(".out.npz.parts/*.arrow")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dm.featurize("mesh.csv", "out.npz", Scaled(), progress=stop)
    Scaled.rate = 0.5
    dm.featurize("mesh.csv", "out.npz", Scaled())
    np.testing.assert_allclose(np.load("out.npz")["features"][:, 0], np.exp(-0.5), rtol=1e-3)


def test_the_result_counts_the_graphs_that_failed(command):
    pytest.importorskip("rdkit")
    Path("m.smi").write_text("CCO\nC1CC\nCCN\n")
    assert repr(dm.featurize("m.smi", "m.npz", times=1)) == "WrittenTable('m.npz', 3 graph rows, 60 columns, 1 failed)"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"level": "nodes"}, "Did you mean 'node'"), ({"dynamics": []}, "dynamics"), ({"dynamics": "haet"}, "'heat'")],
)
def test_a_mistake_is_explained(command, mesh, options, message):
    with pytest.raises(dm.SettingError, match=message):
        dm.featurize("mesh.csv", "out.npz", **options)


def test_predict_takes_a_run_its_folder_or_its_model(command):
    run = dm.run(quick(training={"epochs": 3}), graphs=rings_and_stars(12), out="run")
    Path("star.txt").write_text("0!1\n0!2\n0!3\n")
    expected = run.model.estimates([nx.star_graph(3)])
    for given in (run, "run", run.model):
        written = dm.predict(given, "star.txt", "out.csv", reading={"separator": "!"})
        np.testing.assert_allclose(pd.read_csv("out.csv")[written.columns[1:-1]], expected, rtol=1e-5)
    with pytest.raises(dm.SettingError, match="Did you mean 'separator'"):
        dm.predict(run, "star.txt", "out.csv", reading={"seperator": "!"})


def test_init_config_writes_what_the_command_writes(command):
    nx.write_graphml(nx.karate_club_graph(), "karate.graphml")
    command("init karate.graphml --target club --set weight=null -o command.yaml")
    path = dm.init_config("karate.graphml", target="club", reading={"weight": None})
    assert path.read_bytes() == Path("command.yaml").read_bytes()
    with pytest.raises(dm.InputError, match="overwrite=True"):
        dm.init_config("karate.graphml")
