"""Solve independent blocks on several cores. A block fits one core's cache, so this beats splitting each operation."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Let torch use this many threads during the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _single() -> None:
    torch.get_num_threads()  # a thread's first call would otherwise reset its count
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)


def in_threads[Result](jobs: Iterable[Callable[[], Result]], threads: int) -> Generator[Result]:
    """Each job's result, in order. With several threads, jobs run without gradients and only a few run ahead."""
    if threads <= 1 or not torch.backends.openmp.is_available():  # only OpenMP counts threads for each caller
        yield from (job() for job in jobs)
        return
    before, running = torch.get_num_threads(), deque[Future[Result]]()
    pool = ThreadPoolExecutor(threads, initializer=_single)
    try:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)  # the workers also changed what a new thread starts with
