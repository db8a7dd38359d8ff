import errno
import importlib
import os
import sys
import tempfile

import numba
import pytest

SOURCE = """
from dymag_ode.kernels.jit import kernel

@kernel
def scaled(x):
    return {factor} * x
"""
pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports a small kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def load(factor=3):
        (tmp_path / "small.py").write_text(SOURCE.format(factor=factor))
        monkeypatch.syspath_prepend(tmp_path)
        sys.modules.pop("small", None)
        return importlib.import_module("small").scaled

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    sys.modules.pop("small", None)


def blank_machine_code(content):
    """Still a valid pickle, as after a crash that lost one block of the disk."""
    start = max(content.find(b"\x7fELF"), 300) + 64
    return content[:start] + bytes(200) + content[start + 200 :]


@pytest.mark.parametrize(
    ("ending", "damage"),
    [
        ("nbi", lambda content: b""),
        ("nbi", lambda content: content[: len(content) // 2]),
        ("nbi", lambda content: content[::-1]),
        ("nbc", lambda content: content[: len(content) // 2]),
        ("nbc", blank_machine_code),
    ],
)
def test_a_damaged_cache_is_compiled_and_written_again(imported, tmp_path, ending, damage):
    assert imported()(2) == 6
    (file,) = tmp_path.glob(f"__pycache__/*.{ending}")
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        scaled = imported()
        assert scaled(2) == 6 and scaled.stats.cache_hits.total() == hits


def test_a_full_disk_costs_only_the_cache_and_never_revives_old_code(imported, monkeypatch):
    assert imported(3)(2) == 6
    replace = os.replace

    def room_for_the_index_only(draft, path):
        if str(path).endswith(".nbc"):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(draft, path)

    monkeypatch.setattr(os, "replace", room_for_the_index_only)
    assert [imported(50)(2) for _ in range(2)] == [100, 100]


def test_a_kernel_runs_where_no_folder_can_be_written(imported, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # how Numba tries a folder
    assert imported()(2) == 6
