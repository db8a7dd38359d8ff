import json
import shutil

import pytest

import dymag_ode as dm
from dymag_ode.estimators.core.predictor import checksum
from tests.stored.cases import STORED

RUN = STORED / "runs" / "mlp"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda data: data[:-4] + b"\1\2\3\4", "damaged"),
        ("model.json", lambda data: data[:100], "cannot be read"),
        ("model.json", lambda data: data.replace(b'"format": 1', b'"format": 99'), "Upgrade"),
        ("model.json", lambda data: data.replace(b'"speed": 1.0', b'"speed": 9.0'), "damaged"),
    ],
)
def test_a_changed_run_is_refused(tmp_path, file, change, message):
    folder = shutil.copytree(RUN, tmp_path / "run")
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(dm.DymagError, match=message):
        dm.load(folder)


def test_a_name_in_a_saved_run_is_never_imported_even_with_a_valid_checksum(tmp_path):
    folder = shutil.copytree(RUN, tmp_path / "run")
    settings = json.loads((folder / "model.json").read_text().replace('"wave"', '"os.system"'))
    del settings["sha256"]
    settings["sha256"] = checksum(settings, (folder / "model.safetensors").read_bytes())
    (folder / "model.json").write_text(json.dumps(settings))
    with pytest.raises(dm.DymagError, match="Unknown dynamics"):
        dm.load(folder)


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(dm.InputError, match=r"model\.json"):
        dm.load(tmp_path)
