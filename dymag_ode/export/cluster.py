"""Compute a job's blocks on a Ray cluster. Workers need this package, but neither the input nor the output folder."""

import logging
import socket
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import cloudpickle
import numpy as np
import torch

from dymag_ode.errors import DymagError, import_extra
from dymag_ode.export.jobs import JobChunk, RowBlock
from dymag_ode.export.parts import Part
from dymag_ode.io.reader import Chunk

RETRIES = 3


def _packed(job_chunk: JobChunk, parse_here: bool) -> bytes:
    """Bytes, since Ray would hand arrays over read-only. A field from a plug-in travels as code."""
    for field in job_chunk.job.fields:
        module = type(field).__module__
        if module.startswith("dymag_plugin_"):
            cloudpickle.register_pickle_by_value(sys.modules[module])
    if parse_here:
        job_chunk = replace(job_chunk, chunk=Chunk(job_chunk.chunk.start, job_chunk.chunk.ids, job_chunk.graphs, list))
    return cloudpickle.dumps(job_chunk)


@lru_cache(maxsize=1)
def _unpacked(reference: Any) -> JobChunk:
    """A worker validates a large graph once, for all of its blocks."""
    return cloudpickle.loads(import_extra("ray", "ray").get(reference))


def _compute(references: list[Any], rows: np.ndarray | None) -> Part | DymagError:
    torch.set_num_threads(1)  # a task is granted one core
    try:
        return _unpacked(references[0]).compute(None if rows is None else rows.copy())
    except DymagError as error:
        return error  # Ray would wrap it in a traceback


def on_ray(blocks: Iterable[RowBlock], address: str, parse_here: bool) -> Iterator[tuple[RowBlock, Part]]:
    """Each block with its part, as they finish. Ray runs a block again if its worker dies."""
    ray = import_extra("ray", "ray")
    connects = not ray.is_initialized()
    try:
        if connects and (url := urlsplit(address if "//" in address else f"//{address}")).port:
            socket.create_connection((url.hostname, url.port), timeout=10).close()  # Ray would retry for minutes
        if connects:
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise DymagError(
            f"No Ray cluster answers at {address!r} ({error}). Start one with `ray start --head`."
        ) from None
    task, waiting = ray.remote(num_cpus=1, max_retries=RETRIES)(_compute), iter(blocks)
    running: dict[Any, RowBlock] = {}
    job_chunk = reference = None
    try:
        while True:
            # Enough to keep every core busy, and few enough that finished parts never pile up.
            while len(running) < 2 * ray.cluster_resources().get("CPU", 1) and (block := next(waiting, None)):
                if block.job_chunk is not job_chunk:
                    job_chunk, reference = block.job_chunk, ray.put(_packed(block.job_chunk, parse_here))
                running[task.remote([reference], block.rows)] = block
            if not running:
                return
            (ready,), _ = ray.wait(list(running))
            if isinstance(part := ray.get(ready), DymagError):
                raise part
            yield running.pop(ready), part
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise DymagError(
            f"A block failed on the Ray cluster: {cause} Every worker needs this release of dymag-ode, with the same "
            "extras. Run the command again to resume."
        ) from error
    finally:
        if connects:
            ray.shutdown()
