"""A user's model is one class, and then runs, saves, loads, tunes and explains as ours do."""

import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import numpy as np
import pytest
import torch

import dymag_ode as dm
from dymag_ode import registry
from tests.helpers import command, quick, rings_and_stars

pytestmark = pytest.mark.usefixtures("own_registries", "empty_folder")


class Nearest(dm.Estimator):
    class Settings(dm.ModelSettings):
        neighbours: int = 3

    default_inputs = ("dynamics",)

    def fit(self, data):
        rows = data.split.seen
        assert np.isnan(np.delete(data.values, rows, 0)).all()
        self.inputs.fit(data.graphs, rows)
        self.register_buffer("x", self.inputs.table(data.graphs, rows))
        self.register_buffer("y", torch.tensor(self.target.certain(data.values[rows])))

    def estimate(self, graphs, rows):
        nearest = torch.cdist(self.inputs.table(graphs, rows), self.x).argsort(1)[:, : self.settings.neighbours]
        return self.y[nearest].mean(1)


def config(**model):
    return quick() | {"model": {"name": "nearest", **model}}


def test_a_registered_model_runs_loads_and_explains():
    dm.register_model("nearest")(Nearest)
    run, fresh = dm.run(config(neighbours=1), graphs=rings_and_stars()), rings_and_stars(6, seed=1)
    assert run.metrics["mean"] > run.metrics["baseline"] + 0.3
    np.testing.assert_array_equal(dm.load(run).estimates(fresh), run.model.estimates(fresh))
    assert np.isfinite(dm.explain(run, fresh[0]).nodes).all()


def test_its_settings_are_validated_and_searched():
    dm.register_model("nearest")(Nearest)
    for settings, message in (
        ({"neighbors": 1}, "mean 'neighbours'"),
        ({"neighbours": "a"}, "model.neighbours"),
    ):
        with pytest.raises(dm.SettingError, match=message):
            dm.run(config(**settings), graphs=rings_and_stars())
    study = dm.tune(config() | {"search": {"model.neighbours": [1, 1000]}}, graphs=rings_and_stars(), trials=2)
    assert study.best_params == {"model.neighbours": 1}


def test_an_entry_point_offers_a_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "their_package", sys.modules[__name__])
    offered = EntryPoints([EntryPoint("nearest", "their_package:Nearest", "dymag_ode.models")])
    monkeypatch.setattr(registry, "entry_points", offered.select)
    assert dm.run(config(), graphs=rings_and_stars()).metrics["model"] == "nearest"


def test_a_plug_in_file_offers_a_model_and_a_wrong_shape_is_named():
    Path("mine.py").write_text(
        "import dymag_ode as dm\n"
        "@dm.register_model('flat')\n"
        "class Flat(dm.Estimator):\n"
        "    def fit(self, data): pass\n"
        "    def estimate(self, graphs, rows): return rows\n"
    )
    assert "gave estimates of shape" in command(
        "run --plugin mine.py --set model=flat --set data.num_graphs=40", status=1
    )


@pytest.mark.parametrize(
    ("name", "cls", "message"),
    [("mlp", Nearest, "built-in"), ("mine", dict, "subclass"), ("mine", dm.Estimator, "no method estimate")],
)
def test_a_model_that_cannot_work_is_not_registered(name, cls, message):
    with pytest.raises(dm.SettingError, match=message):
        dm.register_model(name)(cls)
