"""Change the process's warnings, logging and thread count for a while, safely beside runs in other threads."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from typing import cast
from uuid import uuid4

import torch

_LOCK = Lock()
_open_quiet_blocks = Counter[str]()  # by library
_levels_before_quiet: dict[str, int] = {}
_thread_counts_of_runs: list[int] = []


@contextmanager
def ignoring(category: type[Warning] = Warning, module: str = "") -> Iterator[None]:
    """Ignore some warnings. `catch_warnings` would put back a whole list, with the filters of other threads in it."""
    with _LOCK:
        warnings.filterwarnings("ignore", f"(?#{uuid4().hex})", category, module)  # equal to no other filter
        filters = warnings.filters
        mine = filters[0]
    try:
        yield
    finally:
        for each in (filters, warnings.filters):
            with suppress(ValueError):
                cast(list, each).remove(mine)


@contextmanager
def quiet(library: str) -> Iterator[None]:
    """Keep a library's notices and warnings, which are about our use of it, from the user."""
    logger = logging.getLogger(library)
    with _LOCK:
        _levels_before_quiet.setdefault(library, logger.level)
        _open_quiet_blocks[library] += 1
        logger.setLevel(logging.ERROR)
    try:
        with ignoring(module=library):
            yield
    finally:
        with _LOCK:
            _open_quiet_blocks[library] -= 1
            if not _open_quiet_blocks[library]:
                logger.setLevel(_levels_before_quiet.pop(library))


@contextmanager
def usual_thread_count() -> Iterator[None]:
    """Around a run, whose rounding depends on torch's number of threads.

    A new thread starts with the number that was set last in any thread, and another run may just have lowered that.
    """
    with _LOCK:
        if torch.get_num_threads() == 1 and max(_thread_counts_of_runs, default=1) > 1:
            torch.set_num_threads(max(_thread_counts_of_runs))
        _thread_counts_of_runs.append(count := torch.get_num_threads())
    try:
        yield
    finally:
        with _LOCK:
            _thread_counts_of_runs.remove(count)
