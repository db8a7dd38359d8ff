"""Make a data set from a user's own file, with its targets and splits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dymag_ode.datasets.dataset import Dataset, item_ids, unlabelled
from dymag_ode.datasets.splits import given_splits
from dymag_ode.datasets.target import Task, encode_target
from dymag_ode.errors import InputError, SettingError
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.reader import Reader, failures
from dymag_ode.io.tables.leaks import FEW_VALUES


def may_be_classes(values: np.ndarray) -> bool:
    known = np.unique(values[~np.isnan(values)])
    if values.shape[1] != 1 or (known % 1).any() or np.isin(known, (0, 1)).all():
        return False
    return 2 <= len(known) <= FEW_VALUES


def require_task(values: np.ndarray, names: Sequence[str], task: Task | None) -> None:
    if task is None and may_be_classes(values):
        raise InputError(
            f"The target {names[0]!r} holds a few whole numbers, which may be classes or amounts. "
            "Set data.task to classification or regression."
        )


def load_own(
    path: Path,
    options: ReadOptions,
    graph_options: GraphOptions,
    task: Task | None = None,
    needs_target: bool = True,
    every_column: bool = False,
) -> Dataset:
    """A graph that could not be read keeps its row, with its target masked.

    With `every_column`, x keeps the columns that `Reader` would withhold, as in a study of format 1.
    """
    reader = Reader(path, options, graph_options, every_column=every_column)
    labels = reader.labels
    given = given_splits(labels.split, str(options.split)) if labels and labels.split is not None else ()
    if not needs_target:
        graphs = reader.graphs()
        if given and labels and labels.level != "graph":
            raise SettingError("A split of nodes needs a target from the same table. Remove data.split.")
        found: Any = {"signals": tuple(reader.signals), "failures": failures(graphs), "summary": str(reader.summary)}
        return replace(unlabelled(path.name, graphs, reader.ids), given=given, **found)
    if labels is None or not labels.names:
        raise SettingError(
            f"Nothing in {path} is marked as the target. Set data.target to its column; `dymag-ode init` lists them."
        )
    if labels.level == "node" and (leaked := [name for name in labels.names if name in reader.signals]):
        raise SettingError(f"The target {leaked[0]!r} is also an input. Take it out of data.columns.")
    if not labels.classes:
        require_task(labels.values, labels.names, task)
    graphs = reader.graphs()
    ids, reasons = reader.ids, failures(graphs)
    if labels.level == "node":
        ids, reasons = item_ids(graphs, ids), []
    values = labels.values.copy()
    values[np.flatnonzero([bool(reason) for reason in reasons])] = np.nan
    target, values = encode_target(values, labels.names, task, labels.classes)
    signals, summary = tuple(reader.signals), str(reader.summary)
    return Dataset(path.name, graphs, labels.level, target, values, ids, given, signals, reasons, summary)
