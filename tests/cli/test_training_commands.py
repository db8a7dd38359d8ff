import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from dymag_ode.cli import main
from dymag_ode.config.overrides import format_yaml, parse_yaml
from dymag_ode.config.reading import read_settings
from dymag_ode.config.sections import Config
from dymag_ode.tuning.space import Space
from tests.helpers import chains, tiny_study

FIELD = '''
import dymag_ode as dm

{decorator}
class Leaky(dm.ODEFunc):
    """Heat that leaks away."""

    linear = True

    def __init__(self, leak=0.5):
        super().__init__()
        self.leak = leak

    def rhs(self, t, state, graph):
        return -graph.laplacian(state) - self.leak * state
'''
PACKAGE = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
# The least build backend, so that pip needs no network.
BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    files = {
        "METADATA": "Metadata-Version: 2.1\\nName: outside\\nVersion: 1\\n",
        "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "entry_points.txt": "[dymag_ode.dynamics]\\noutside_leaky = outside:Leaky\\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(f"{folder}/outside-1-py3-none-any.whl", "w") as wheel:
        wheel.write("outside.py")
        for name, text in files.items():
            wheel.writestr(f"outside-1.dist-info/{name}", text)
    return "outside-1-py3-none-any.whl"
"""


pytestmark = pytest.mark.usefixtures("empty_folder")


def command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def write_config(**sections):
    config = tiny_study(**sections)
    Path("run.yaml").write_text(format_yaml(config if "search" in sections else config | {"search": None}))


def test_a_field_from_an_installed_package_is_trained_from_a_config():
    Path("package").mkdir()
    for name, text in (
        ("pyproject.toml", PACKAGE),
        ("backend.py", BACKEND),
        ("outside.py", FIELD.format(decorator="")),
    ):
        Path("package", name).write_text(text)
    install = ["-m", "pip", "install", "-q", "--no-index", "--no-build-isolation", "--target", "site", "./package"]
    subprocess.run([sys.executable, *install], check=True)
    write_config(features={"dynamics": {"name": "outside_leaky", "leak": 0.2}, "learn": ["leak"]})
    result = subprocess.run(
        [sys.executable, "-m", "dymag_ode", "run", "run.yaml", "--out", "out"],
        env=os.environ | {"PYTHONPATH": "site"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0
    assert re.fullmatch("".join(rf"Fold {n} of 2: MSE 0\.\d+\nFolds: {n} of 2\n" for n in (1, 2)), result.stderr)
    assert all(word in result.stdout for word in ("MSE", "Baseline", "spectral", "backward", "error", "Learned leak"))
    for fold in json.loads(Path("out/metrics.json").read_text())["learned"]:
        assert 1e-4 < abs(fold["leak"] - 0.2) < 0.02


def test_a_plugin_file_is_listed_and_its_argument_is_searched():
    Path("fields.py").write_text(FIELD.format(decorator='@dm.register("file_leaky")'))
    listing = command("dynamics", "--plugin", "fields.py").stdout
    assert (
        "file_leaky (linear)\n    Heat that leaks away.\n    Settings: leak=0.5" in listing and "speed=1.0" in listing
    )
    write_config(features={"dynamics": "file_leaky"}, search={"features.dynamics.leak": {"low": 0, "high": 1}})
    for _ in range(2):
        result = command("tune", "run.yaml", "--trials", "2", "--plugin", "fields.py")
        assert "2 complete" in result.stdout and "Validation MSE" in result.stdout and "Held-out MSE" in result.stdout
    (best,) = Path("studies").glob("*/best.yaml")
    assert 0 < read_settings(best)["features"]["dynamics"]["leak"] < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.yaml"], "cannot be read"),
        (["run", "--set", "model.hiden=[3]"], "Did you mean 'hidden'"),
        (["run", "--plugin", "absent.py"], "not a Python file"),
        (["init", "absent.csv"], "absent.csv"),
    ],
)
def test_a_mistake_is_one_line_on_stderr(arguments, message):
    result = command(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1) and message in result.stderr
    assert not list(Path().iterdir())


def test_init_writes_a_config_that_runs_and_never_replaces_one():
    name = 'size: "µm" # $x^$'
    pd.DataFrame([(smiles, size + 0.5) for smiles, size, _ in chains()], columns=["smiles", name]).to_csv(
        "my data.csv", index=False
    )
    assert command("init", "my data.csv").exit_code == 0
    assert read_settings("my data.yaml")["data"]["target"] == name
    result = command("run", "my data.yaml", "--set", "training.epochs=1", "--set", "training.folds=2")
    assert result.exit_code == 0 and "RMSE" in result.stdout
    assert "exists" in command("init", "my data.csv").stderr


def test_init_lists_possible_targets_and_does_not_guess_among_them():
    pd.DataFrame(chains(), columns=["smiles", "carbons", "alcohol"]).to_csv("data.csv", index=False)
    assert "Set data.target" in command("init", "data.csv").stdout
    text = Path("data.yaml").read_text()
    assert '#   "carbons"' in text and '#   "alcohol"' in text
    assert "data.target" in command("run", "data.yaml").stderr
    command("init", "data.csv", "--target", "alcohol", "--set", "columns=[O, N]", "--overwrite")
    data = Config(**read_settings("data.yaml")).data
    assert (data.target, data.task, data.columns) == (("alcohol",), "classification", ("O", "N"))


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("configs/*.yaml")), ids=lambda path: path.name)
def test_every_shipped_config_is_valid(path):
    settings = parse_yaml(path.read_text(), path)
    configs = Space(settings).example_configs if "search" in settings else [Config(**settings)]
    assert all(Config(**config.plain()).plain() == config.plain() for config in configs)
