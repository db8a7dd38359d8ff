"""Write files so that a half-written one is never read as whole, and two commands never write the same one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from uuid import uuid4

from dymag_ode.errors import InputError

Folder = str | os.PathLike[str] | None  # as users give one

SETTINGS, WEIGHTS, METRICS = "model.json", "model.safetensors", "metrics.json"
RUN_FILES = ("config.yaml", "predictions.csv", "predictions.png", WEIGHTS, SETTINGS, METRICS)  # in order of arrival
STUDY_FILES, STUDY_MARK = ("best.yaml", "trials.csv", "report.html"), ".study"
LOCK = ".lock"


def is_result(path: Path) -> bool:
    """Whether the file belongs to a finished run or to a study."""
    marks = (SETTINGS, METRICS) if path.name in RUN_FILES else (STUDY_MARK,) if path.name in STUDY_FILES else ()
    return bool(marks) and all(path.with_name(mark).is_file() for mark in marks)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        cause = "it may not be written there" if isinstance(error, PermissionError) else "a file is in the way"
        raise InputError(f"The folder {folder} cannot be made, because {cause}. Choose another place.") from None


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path`, with the same ending, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _try_to_delete(file: Path) -> bool:
    with suppress(OSError):
        file.unlink(missing_ok=True)
        return True
    return False


def clear_folder(folder: Path, pattern: str = "*") -> None:
    """Delete what matches in a locked folder, as far as the system allows, and leave the lock."""
    for path in set(folder.glob(pattern)) - {folder / LOCK}:
        if not _try_to_delete(path):
            rmtree(path, ignore_errors=True)


@contextmanager
def locked_folder(folder: Path, refusal: str, keep_empty: bool = False) -> Iterator[None]:
    """Make a folder and hold its lock for the block, or raise `refusal` at once. A folder left empty is removed.

    The system frees the lock of a killed process.
    """
    from filelock import FileLock, Timeout  # the command's help imports this module, and needs no lock

    make_folder(folder)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout, FileNotFoundError, FileExistsError:  # or its holder has just removed the folder
        raise InputError(refusal) from None
    try:
        yield
    finally:
        # A lock file must never go while another process holds it. On Unix it is therefore deleted before it is
        # released. Windows refuses to delete any open file, which makes it safe to do afterwards.
        deleted = _try_to_delete(folder / LOCK)
        lock.release()
        if not deleted:
            _try_to_delete(folder / LOCK)
        if not keep_empty:
            with suppress(OSError):
                folder.rmdir()
