"""Make a data set from PyG graphs that hold their own targets."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Batch, Data

from dymag_ode.datasets.dataset import Dataset, unlabelled
from dymag_ode.datasets.target import Task, encode_target, guess_task
from dymag_ode.errors import InputError
from dymag_ode.graph.inputs import headings
from dymag_ode.io.columns import column_names, place_names, with_columns
from dymag_ode.io.tables.labels import main_spellings
from dymag_ode.io.tables.leaks import target_copies


def labelled_graphs(
    graphs: Data | Iterable[Data], name: str, task: Task | None = None, needs_target: bool = True
) -> Dataset:
    """`y` holds a target for each graph, or for each node. Graphs that were read apart are matched by name."""
    if isinstance(graphs, Data):
        graphs = graphs.to_data_list() if isinstance(graphs, Batch) else [graphs]
    graphs = list(graphs)
    if not graphs:
        raise InputError("There are no graphs to learn from.")
    for place, graph in enumerate(graphs):
        if not isinstance(graph, Data) or (needs_target and graph.y is None):
            raise InputError(f"Graph {place} has no target. Give PyG Data objects with the target in `y`.")
    if signals := max(map(column_names, graphs), key=len):
        with suppress(InputError):  # other columns are refused only by a model that reads x
            graphs = [with_columns(graph, signals) for graph in graphs]
    if not needs_target:
        return replace(unlabelled(name, graphs, list(map(str, range(len(graphs))))), signals=signals)

    if len(targets := column_names(graphs[0], "y")) > 1:
        graphs = [with_columns(graph, targets, "y") for graph in graphs]
    ys, counts = [_array(graph.y) for graph in graphs], [graph.num_nodes for graph in graphs]
    classes, ys = _shared_classes(graphs, ys)
    on_nodes = max(counts) > 1 and [len(y) for y in ys] == counts
    read_as = "".join(headings(graphs[0]._store, "y")).split("\t")
    if on_nodes and (leaked := [name for name in read_as if name in signals]):
        raise InputError(f"The target {leaked[0]!r} is also an input. Read the graphs without it in `columns`.")
    rows = [y.reshape(len(y), int(np.prod(y.shape[1:]))) if on_nodes else y.reshape(1, -1) for y in ys]
    for place, row in enumerate(rows):
        if row.shape[1] != rows[0].shape[1]:
            raise InputError(
                f"The target of graph {place} has the shape {ys[place].shape}, and that of graph 0 {ys[0].shape}. "
                "Give every graph a `y` of [1, targets], or every graph one of [nodes, targets]."
            )
    raw = np.concatenate(rows)
    names = ["y"] if raw.shape[1] == 1 else [f"y{column}" for column in range(raw.shape[1])]
    if any("y_mask" in graph for graph in graphs):  # as read_graphs marks a missing target
        known = np.concatenate(
            [_known(graph, y, place) for place, (graph, y) in enumerate(zip(graphs, ys, strict=True))]
        )
        known = known.reshape(raw.shape) & (on_nodes or (np.array(counts) > 0)[:, None])
        task = task or ("classification" if classes else guess_task(np.where(known, raw, 0)))
        raw = raw if known.all() else np.where(known, raw, np.nan)
    target, values = encode_target(raw, names, task, classes)
    ids = list(map(str, range(len(raw))))
    return Dataset(name, graphs, "node" if on_nodes else "graph", target, values, ids, signals=signals)


def without_target_copies(dataset: Dataset) -> Dataset:
    """With no column of x that only restates the target. `signals` then names those that stay, by their places.

    Graphs whose x and y both came from `read_graphs` are left alone: it kept such a column only if asked to.
    """
    graphs, shapes = dataset.graphs, {getattr(graph.x, "shape", ())[1:] for graph in dataset.graphs}
    if len(shapes) > 1 or not all(torch.is_tensor(graph.x) and graph.x.layout == torch.strided for graph in graphs):
        return dataset
    if graphs[0].x.ndim > 2 or (dataset.signals and headings(graphs[0]._store, "y")):
        return dataset
    x, sizes = _array(torch.cat([graph.x for graph in graphs])), [graph.num_nodes for graph in graphs]
    if len(x) != sum(sizes) or x.dtype.kind not in "biuf":
        return dataset
    x, are_classes = x[:, None] if x.ndim == 1 else x, bool(dataset.target.classes)
    copies = target_copies(x, dataset.values, are_classes, sizes if dataset.level == "graph" else None)
    if not copies:
        return dataset
    names = dataset.signals or place_names(x.shape[1])
    kept = tuple(name for place, name in enumerate(names) if place not in copies)
    if not kept:
        raise InputError("x holds nothing but a copy of the target. Delete x, or set data.columns: x to keep it.")
    left_out = ", ".join(names[place] for place in copies)
    note = f"Left out of x: {left_out} (a copy of the target). data.columns: x keeps every column."
    return replace(dataset, graphs=[with_columns(graph, kept) for graph in graphs], signals=kept, summary=note)


def _array(values: object) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        values = (values.double() if values.is_floating_point() else values).numpy(force=True)
    return np.atleast_1d(np.asarray(values))


def _known(graph: Data, y: np.ndarray, place: int) -> np.ndarray:
    mask = _array(graph.y_mask) if "y_mask" in graph else np.ones(y.shape, bool)
    if mask.size != y.size:
        raise InputError(
            f"Graph {place} has a `y` of {y.shape}, but a `y_mask` of {mask.shape}. Change both, or delete the mask."
        )
    return mask.ravel() != 0


def _shared_classes(graphs: Sequence[Data], ys: list[np.ndarray]) -> tuple[list[str], list[np.ndarray]]:
    """Every graph's `classes` together, and each `y` as indices into those. −1 is a missing class."""
    own = [tuple(graph._store.get("classes", ())) for graph in graphs]
    if not (given := list(dict.fromkeys(name for names in dict.fromkeys(own) for name in names))):
        return [], ys
    spelling = dict(zip(given, main_spellings(pd.Series(map(str, given))).values(), strict=True))
    shared = {name: place for place, name in enumerate(dict.fromkeys(spelling.values()))}
    index = {name: shared[main] for name, main in spelling.items()}
    if () in own:
        raise InputError(f"Graph {own.index(())} has no `classes`, but others do. Give it theirs, or delete all.")
    tables = {names: np.array([*(index[name] for name in names), np.nan]) for names in set(own)}
    indices = []
    for place, (names, y) in enumerate(zip(own, ys, strict=True)):
        if y.dtype.kind not in "biuf" or not np.isin(y := np.nan_to_num(y, nan=-1), np.arange(-1, len(names))).all():
            raise InputError(
                f"The `y` of graph {place} does not index its `classes`, {names!s:.200}. After changing y, delete "
                "`classes` and `y_mask` from every graph."
            )
        indices.append(tables[names][y.astype(int)])
    return list(shared), indices
