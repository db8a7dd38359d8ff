"""Settings of the whole process that a run changes for a while, so that runs in several threads can overlap."""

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
_quieting = Counter[str]()  # how many blocks keep each library quiet
_levels: dict[str, int] = {}  # of their loggers, before the first of those blocks
_thread_counts: list[int] = []  # torch's, in each run that is going on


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
        _levels.setdefault(library, logger.level)
        _quieting[library] += 1
        logger.setLevel(logging.ERROR)
    try:
        with ignoring(module=library):
            yield
    finally:
        with _LOCK:
            _quieting[library] -= 1
            if not _quieting[library]:
                logger.setLevel(_levels.pop(library))


@contextmanager
def usual_thread_count() -> Iterator[None]:
    """Around a run, whose rounding depends on torch's number of threads.

    A new thread starts with the number that was set last in any thread, and another run may just have lowered that.
    """
    with _LOCK:
        if torch.get_num_threads() == 1 and max(_thread_counts, default=1) > 1:
            torch.set_num_threads(max(_thread_counts))
        _thread_counts.append(count := torch.get_num_threads())
    try:
        yield
    finally:
        with _LOCK:
            _thread_counts.remove(count)
