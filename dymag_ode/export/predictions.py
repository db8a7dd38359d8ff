"""Apply a model to the graphs of a file, a chunk at a time, and write its predictions."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dymag_ode.export.failed_checks import failed_checks, failure_report, mark_failed
from dymag_ode.export.jobs import chunk_sizes, row_counts
from dymag_ode.export.parts import work_folder
from dymag_ode.export.written import WrittenTable
from dymag_ode.io.output.keys import key_names, row_keys, written_keys
from dymag_ode.io.output.writers import Records, check_output, write_rows
from dymag_ode.io.reader import Reader, facts_of
from dymag_ode.progress import Progress, Say, messages

if TYPE_CHECKING:
    from dymag_ode.estimators.core.predictor import Predictor

_WIDTH = 2**13  # features in a row of a usual model, which sets how many graphs it is given at once

_QUIET = messages(quiet=True)


def _estimates(reader: Reader, model: Predictor, progress: Progress) -> tuple[pa.Table, np.ndarray, dict[int, str]]:
    """The keys, the model's `columns` with NaN for a graph that failed, and those that failed their cross-check."""
    level, width = model.level, model.target.width + (model.uncertainty is not None)
    tables, estimates, facts, names, all_failed = [], [], [], key_names(reader, level), dict[int, str]()
    for chunk in reader.chunks(chunk_sizes(*row_counts(reader, level), _WIDTH)):
        graphs = chunk.graphs()
        graph = reader.validate(graphs, reader.span(chunk.start, len(graphs)))
        keys, real, owners = row_keys(graphs, graph, level)
        estimates.append(np.full((len(real), width), np.nan))
        with failed_checks(names) as failed:
            if real.any():
                found = model.columns(graph)
                estimates[-1][real] = found[real] if level == "graph" else found
        tables.append(mark_failed(keys.select(names), estimates[-1], owners, failed))
        all_failed |= {chunk.start + number: reason for number, reason in failed.items()}
        facts.append(facts_of(graphs, graph))
        progress("Graphs", chunk.start + len(graphs), len(reader.ids))
    reader.summarise(facts)
    return written_keys(pa.concat_tables(tables), reader, bool(all_failed)), np.concatenate(estimates), all_failed


def write_predictions(
    reader: Reader,
    model: Predictor,
    output: Path,
    settings: dict[str, Any],
    progress: Progress,
    say: Say = _QUIET,
) -> WrittenTable:
    """Write a row for each graph, node or edge, and `say` what was read and what failed."""
    check_output(output, reader)
    with work_folder(output) as folder:
        table, estimates, failed = _estimates(reader, model, progress)
        say(str(reader.summary))
        if failed:
            say(failure_report(reader, failed))
        columns = model.named_columns(estimates)
        for name, values in columns.items():
            cells = pa.array(values.tolist(), from_pandas=True)
            table = table.append_column(name, cells.cast(pa.string()) if cells.type == pa.null() else cells)
        write_rows(output, lambda: [Records(table, np.empty((len(table), 0)))], (), settings, folder)
    failures = len(failed) + len(reader.summary.failures)
    return WrittenTable(output, model.level, len(table), list(columns), failures, str(reader.summary))
