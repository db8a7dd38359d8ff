"""Time and peak memory of a call."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def isolated[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Call in a new process, whose peak memory is then the call's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def extra_memory() -> Iterator[Callable[[], int]]:
    """Yields a function that gives the process's peak, less what it held at the start of the block."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the earlier peak
    before = psutil.Process().memory_info().rss
    yield lambda: max(peak_bytes(resource.getrusage(resource.RUSAGE_SELF)) - before, 0)


def best_time[Result](job: Callable[[], Result], runs: int) -> tuple[float, Result]:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result
