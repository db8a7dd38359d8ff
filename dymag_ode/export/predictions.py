"""From a file of graphs to a file of a model's predictions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dymag_ode.datasets.target import Target
from dymag_ode.errors import InputError
from dymag_ode.export.chaos import failed_checks, failure_report, mark_failed
from dymag_ode.export.jobs import chunk_sizes, row_counts
from dymag_ode.export.parts import work_folder
from dymag_ode.features.options import Level
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.output.keys import key_names, row_keys, written_keys
from dymag_ode.io.output.writers import Records, check_output, write_rows
from dymag_ode.io.reader import Reader, facts_of
from dymag_ode.progress import Progress

_WIDTH = 2**13  # features in a row of a usual model, which sets how many graphs it is given at once

Estimate = Callable[[Graph], np.ndarray]


def open_like(
    path: Path, given: dict[str, Any], trained: ReadOptions, features: GraphOptions, signals: Sequence[str]
) -> Reader:
    """Open new data so that its graphs, and the columns of x, mean what they meant in training.

    The new file may be saved another way, and may call its columns of ids, SMILES or ends something else.
    """
    kept = trained.model_dump(include={"cutoff", "chains", "model", "target", "split", "bipartite"})
    if signals:
        kept["columns"] = signals
    names = trained.model_dump(include={"ends", "smiles", "id"} - given.keys(), exclude_none=True)
    for some in chain.from_iterable(combinations(names.items(), count) for count in range(len(names), 0, -1)):
        with suppress(InputError):
            return Reader(path, ReadOptions(**(kept | dict(some) | given)), features, labelled=False)
    return Reader(path, ReadOptions(**(kept | given)), features, labelled=False)


def _estimates(
    reader: Reader, level: Level, width: int, estimate: Estimate, progress: Progress
) -> tuple[pa.Table, np.ndarray, dict[int, str]]:
    """The keys, `[rows, width]` with NaN for a graph that failed, and the graphs that failed their cross-check."""
    tables, estimates, facts, names, all_failed = [], [], [], key_names(reader, level), dict[int, str]()
    for chunk in reader.chunks(chunk_sizes(*row_counts(reader, level), _WIDTH)):
        graphs = chunk.graphs()
        graph = reader.validate(graphs, reader.span(chunk.start, len(graphs)))
        keys, real, owners = row_keys(graphs, graph, level)
        estimates.append(np.full((len(real), width), np.nan))
        with failed_checks(names) as failed:
            if real.any():
                found = estimate(graph)
                estimates[-1][real] = found[real] if level == "graph" else found
        tables.append(mark_failed(keys.select(names), estimates[-1], owners, failed))
        all_failed |= {chunk.start + number: reason for number, reason in failed.items()}
        facts.append(facts_of(graphs, graph))
        progress("Graphs", chunk.start + len(graphs), len(reader.ids))
    reader.summarise(facts)
    return written_keys(pa.concat_tables(tables), reader, bool(all_failed)), np.concatenate(estimates), all_failed


def write_predictions(
    reader: Reader,
    level: Level,
    target: Target,
    estimate: Estimate,
    output: Path,
    settings: dict[str, Any],
    progress: Progress,
    say: Callable[[str], None] = lambda text: None,
) -> int:
    """Write a row for each graph, node or edge, and `say` what was read and what failed. Returns the count of rows."""
    check_output(output, reader)
    with work_folder(output) as folder:
        table, estimates, failed = _estimates(reader, level, target.width, estimate, progress)
        say(str(reader.summary))
        if failed:
            say(failure_report(reader, failed))
        for name, values in target.columns(estimates).items():
            cells = pa.array(values.tolist(), from_pandas=True)
            table = table.append_column(name, cells.cast(pa.string()) if cells.type == pa.null() else cells)
        write_rows(output, lambda: [Records(table, np.empty((len(table), 0)))], (), settings, folder)
    return len(table)
