import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from time import sleep

import psutil
import pytest

import dymag_ode as dm
from dymag_ode.export.parts import Parts, work_folder
from tests.helpers import command, quick, rings_and_stars, tiny_study


@pytest.fixture
def windows(monkeypatch, tmp_path):
    """Forbids deleting or renaming a file that is open or mapped, and lists the names that were refused."""
    if sys.platform != "linux":
        pytest.skip("only Linux lists a process's files reliably")
    refused = []

    def guarded(function):
        def call(*paths, dir_fd=None, **options):
            folder = Path.cwd() if dir_fd is None else Path(f"/proc/self/fd/{dir_fd}")
            in_use = {each.path for each in psutil.Process().open_files()}
            in_use |= {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
            for path in paths:
                if str((folder / path).resolve()) in in_use:
                    refused.append(Path(path).name)
                    raise PermissionError(f"{path} is being used by another process")
            return function(*paths, **options, **({} if dir_fd is None else {"dir_fd": dir_fd}))

        return call

    for name in ("unlink", "remove", "rename", "replace"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    monkeypatch.chdir(tmp_path)
    Path("ring.txt").write_text("".join(f"{node} {(node + 1) % 9}\n" for node in range(9)))
    return refused


@pytest.mark.parametrize("ending", ["npz", "csv", "parquet"])
def test_featurize_leaves_only_its_output_where_open_files_cannot_be_deleted(windows, ending):
    for _ in range(2):
        command(f"featurize ring.txt -o out.{ending}")
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("ending", ["npz", "csv", "parquet"])
def test_an_interrupted_write_closes_its_draft_before_deleting_it(windows, monkeypatch, ending):
    in_order = Parts.in_order

    def interrupted(*arguments):
        yield from in_order(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Parts, "in_order", interrupted)
        command(f"featurize ring.txt -o out.{ending}", status=130)
    assert "Resuming" in command(f"featurize ring.txt -o out.{ending}") and not list(Path().glob(".*"))


def test_a_failed_run_leaves_no_folder_where_open_files_cannot_be_deleted(windows):
    config, graphs = quick(training={"epochs": 1}), rings_and_stars()
    with pytest.raises(dm.DymagError, match="nothing"):
        dm.run(config, graphs=graphs, out="out", overrides=["features.signal=nothing"])
    assert not Path("out").exists()
    for _ in range(2):
        dm.run(config, graphs=graphs, out="out", overwrite=True)
    assert not list(Path("out").glob(".*"))


def test_a_study_deletes_and_replaces_no_open_file(windows):
    config = tiny_study()
    dm.tune(config, trials=1, out="study")
    shared = list(Path("study").rglob("*.safetensors"))
    for file in shared:  # so that it is read, found wrong, and replaced
        file.write_bytes(file.read_bytes()[:-4] + b"oops")
    dm.tune(config, trials=2, out="study")
    assert shared and not any(file.read_bytes().endswith(b"oops") for file in shared)
    assert not [name for name in windows if "probe" not in name]  # filelock tries the file system out


def test_a_folder_has_one_writer_while_its_lock_comes_and_goes(tmp_path):
    inside, crowds = [], []

    def contend(_):
        for _ in range(60):
            with suppress(dm.InputError), work_folder(tmp_path / "out.npz") as folder:
                inside.append(folder)
                sleep(0.0005)
                crowds.append(len(inside) if folder.is_dir() else 0)
                inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(4)))
    assert set(crowds) == {1}
