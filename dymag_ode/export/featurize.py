"""Stream the features of a file's graphs to a file, in blocks, so that a stopped job can resume."""

import hashlib
import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from dymag_ode import __version__
from dymag_ode.errors import LimitError
from dymag_ode.export import jobs
from dymag_ode.export.cluster import on_ray
from dymag_ode.export.failed_checks import failure_report
from dymag_ode.export.jobs import FeatureJob, RowBlock
from dymag_ode.export.parts import Part, Parts, work_folder
from dymag_ode.export.written import WrittenTable
from dymag_ode.features.names import feature_names, signal_names
from dymag_ode.io.output.keys import key_names, written_keys
from dymag_ode.io.output.writers import Records, check_output, write_rows
from dymag_ode.io.reader import Reader
from dymag_ode.progress import Progress, Say
from dymag_ode.registry import code_digest

MAX_COLUMNS = 5_000_000
STEPS = 1000  # of the progress bar


def _feature_columns(reader: Reader, job: FeatureJob, field_names: Sequence[str]) -> list[str]:
    options, pooled = job.options, job.level == "graph"
    count = max((reader.width(name) for name in (options.signal, options.velocity) if name is not None), default=1)
    width = len(field_names) * count * options.num_times * options.num_hops * options.moments * options.orders**pooled
    if width > MAX_COLUMNS:
        raise LimitError(f"A row would have {width:,} features; the limit is {MAX_COLUMNS:,}. Ask for fewer times.")
    return feature_names(field_names, signal_names(options, count, reader.signals), options, pooled)


def _fingerprint(reader: Reader, job: FeatureJob, settings: dict[str, Any]) -> str:
    """Changes with anything that could change a part: the settings, the inputs, and the fields' code."""
    digest = hashlib.sha256(json.dumps([__version__, jobs.BLOCK_VALUES, settings, reader.ids[:1]]).encode())
    digest.update("".join(code_digest(type(field)) for field in job.fields).encode())
    for path in reader.files():
        with path.open("rb") as content:
            digest.update(path.name.encode(errors="replace") + hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]


def _check_disk(reader: Reader, job: FeatureJob, width: int, parts: Parts) -> None:
    """The parts alone take this much, and the output as much again unless it compresses."""
    counts = reader.summary.counts
    rows = max(len(reader.ids), {"node": counts["nodes"], "edge": reader.summary.edges, "graph": 0}[job.level])
    size = rows * width * (8 if job.level == "graph" else job.options.dtype.itemsize)
    free = shutil.disk_usage(parts.folder).free + sum(file.stat().st_size for file in parts.files())
    if size > free:
        raise LimitError(
            f"{rows:,} rows of {width:,} features need {size / 1e9:,.1f} GB of disk, but {free / 1e9:,.1f} GB is free. "
            "Write elsewhere, or ask for fewer signals or times."
        )


class _ProgressMeter:
    """The share of the job that is done."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.done = progress, 0.0

    def show(self, extra: float = 0) -> None:
        self.progress("Features", min(round(STEPS * (self.done + extra)), STEPS), STEPS)

    def finish(self, block: RowBlock) -> None:
        self.done += block.work
        self.show()

    def compute(self, block: RowBlock) -> tuple[RowBlock, Part]:
        return block, block.job_chunk.compute(
            block.rows, lambda done, total: self.show(block.work * done / max(total, 1))
        )


def write_features(
    reader: Reader,
    job: FeatureJob,
    output: Path,
    settings: dict[str, Any],
    ray: str | None,
    progress: Progress,
    say: Say,
    resume: bool,
) -> WrittenTable:
    """Write the features. With `resume`, start from any parts that the same job left.

    `settings` describe the job, with each field's name under `dynamics`, and travel with the file. `say` is given the
    reader's summary as soon as it is known.
    """
    check_output(output, reader)
    if reader.built is not None:
        reader.graphs()
        say(str(reader.summary))
        reader.require_finite(job.options.signal, job.options.velocity)
    columns = _feature_columns(reader, job, [each["name"] for each in settings["dynamics"]])
    chunks: dict[int, list[str]] = defaultdict(list)
    meter = _ProgressMeter(progress)
    with work_folder(output) as folder:
        parts = Parts(folder, _fingerprint(reader, job, settings) if resume else uuid4().hex)
        _check_disk(reader, job, len(columns), parts)
        if kept := parts.files():
            say(f"Resuming: {len(kept):,} finished blocks are in {folder}.")

        def unfinished() -> Iterator[RowBlock]:
            for block in jobs.plan(reader, job, key_names(reader, job.level), len(columns)):
                chunks[block.job_chunk.chunk.start].append(block.name)
                if block.name in parts:
                    meter.finish(block)
                else:
                    yield block

        are_files = reader.contents.kind == "structure"  # which the workers may not see
        for block, part in on_ray(unfinished(), ray, are_files) if ray else map(meter.compute, unfinished()):
            parts.save(block.name, part)
            meter.finish(block)
        if reader.built is None:
            reader.summarise(parts.facts(names[0]) for names in chunks.values())
            say(str(reader.summary))
        failed = {
            start + number: reason
            for start, names in chunks.items()
            for name in names
            for number, reason in parts.facts(name)["failed_checks"]
        }
        if failed:
            say(failure_report(reader, failed))
        counts = np.zeros(len(chunks), int)

        def batches() -> Iterable[Records]:
            counts[:] = 0
            for place, names in enumerate(chunks.values()):
                for rows in parts.in_order(names, 2 * jobs.block_rows(len(columns))):
                    yield Records(written_keys(rows.keys, reader, bool(failed)), rows.features)
                    counts[place] += len(rows.keys)
                progress("Writing", place + 1, len(chunks))

        write_rows(output, batches, columns, settings, folder)
    failures = len(failed) + len(reader.summary.failures)
    return WrittenTable(output, job.level, int(counts.sum()), columns, failures, str(reader.summary))
