"""Graphs with their targets: what a run learns from."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from dymag_ode.data.readers.source import node_ids
from dymag_ode.data.target import Target, Task, encode_target, guess_task
from dymag_ode.errors import InputError
from dymag_ode.features.options import Level
from dymag_ode.graph.inputs import is_matrix, read_arcs
from dymag_ode.graph.options import GraphOptions


class Split(NamedTuple):
    """The rows that a model is fitted on, stopped by and scored on."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        return np.concatenate([self.train, self.validation])


@dataclass(frozen=True)
class Dataset:
    """A row of `values` and `ids` is one item: a graph, or a node or an edge of the graphs laid end to end."""

    name: str
    graphs: Sequence[Data]
    level: Level
    target: Target
    values: np.ndarray
    ids: Sequence[str]
    given: Sequence[Split] = ()  # published with the data, or in a column of the user's
    signals: tuple[str, ...] = ()  # the names of the columns of x, where a file gave them
    failures: Sequence[str] = ()  # for each row, why its graph could not be read
    summary: str = ""  # what was understood of a file
    edge_owners: np.ndarray | None = None

    @cached_property
    def owners(self) -> np.ndarray | None:
        """Each node's or edge's graph. None where the rows are graphs."""
        if self.level != "node":
            return self.edge_owners
        return np.repeat(np.arange(len(self.graphs)), [graph.num_nodes for graph in self.graphs])

    @property
    def labelled(self) -> np.ndarray:
        """The rows with at least one known target."""
        return np.flatnonzero(~np.isnan(self.values).all(1))

    def fingerprint(self) -> str:
        """Changes when the targets, the graphs or the given splits do."""
        digest = sha256(self.values.tobytes())
        for graph in self.graphs:
            for name, value in sorted((graph.to_dict() | {"num_nodes": graph.num_nodes}).items()):
                for part in _numbers(name, value):
                    digest.update(f"{name}{part.shape}".encode() + part.tobytes())
        for split in self.given:
            digest.update(np.concatenate(split).tobytes())
        return digest.hexdigest()


def _numbers(name: str, value: object) -> list[np.ndarray]:
    """The numbers in an attribute. Text, such as ids, is no input to a model, and may hold a machine's paths."""
    if name in ("adj", "adj_t") and is_matrix(value):
        (arcs,) = read_arcs(value, GraphOptions())
        return [arcs.ends, *_numbers("", arcs.weight)]
    if isinstance(value, torch.Tensor):
        return [value.to_dense().to(torch.promote_types(value.dtype, torch.float64)).numpy(force=True)]
    with suppress(TypeError, ValueError):
        if (array := np.asarray(value)).dtype.kind in "biufc":
            return [array]
    return []


def item_ids(graphs: Sequence[Data], graph_ids: Sequence[str]) -> list[str]:
    """Each node's id, after its graph's if there are several."""
    prefixes = [f"{graph_id}:" if len(graphs) > 1 else "" for graph_id in graph_ids]
    return [prefix + node for prefix, graph in zip(prefixes, graphs, strict=True) for node in node_ids(graph)]


def column_names(graph: object) -> tuple[str, ...]:
    """The names that `read_graphs` gave the columns of x, unless x has changed its width since."""
    names = getattr(graph, "x_columns", "")
    names = (names[0] if isinstance(names, list) else names).split("\t")  # a Batch has one for each graph
    return tuple(names) if all(names) and getattr(getattr(graph, "x", None), "shape", ())[1:] == (len(names),) else ()


def unlabelled(name: str, graphs: Sequence[Data], ids: Sequence[str]) -> Dataset:
    """Graphs whose target is still to come."""
    return Dataset(name, graphs, "graph", Target(task="regression", names=()), np.empty((len(graphs), 0)), ids)


def labelled_graphs(
    graphs: Data | Iterable[Data], name: str, task: Task | None = None, needs_target: bool = True
) -> Dataset:
    """A data set from PyG graphs whose `y` holds a target for each graph, or for each node."""
    if isinstance(graphs, Data):
        graphs = graphs.to_data_list() if isinstance(graphs, Batch) else [graphs]
    graphs = list(graphs)
    if not graphs:
        raise InputError("There are no graphs to learn from.")
    if not needs_target and all(isinstance(graph, Data) for graph in graphs):
        return replace(unlabelled(name, graphs, list(map(str, range(len(graphs))))), signals=column_names(graphs[0]))
    for place, graph in enumerate(graphs):
        if not isinstance(graph, Data) or graph.y is None:
            raise InputError(f"Graph {place} has no target. Give PyG Data objects with the target in `y`.")
    ys = [np.atleast_1d(graph.y.detach().cpu() if torch.is_tensor(graph.y) else graph.y) for graph in graphs]
    counts = [graph.num_nodes for graph in graphs]
    on_nodes = max(counts) > 1 and [len(y) for y in ys] == counts
    rows = [y.reshape(len(y), int(np.prod(y.shape[1:]))) if on_nodes else y.reshape(1, -1) for y in ys]
    for place, row in enumerate(rows):
        if row.shape[1] != rows[0].shape[1]:
            raise InputError(
                f"The target of graph {place} has the shape {ys[place].shape}, and that of graph 0 {ys[0].shape}. "
                "Give every graph a `y` of [1, targets], or every graph one of [nodes, targets]."
            )
    raw = np.concatenate(rows)
    names = ["y"] if raw.shape[1] == 1 else [f"y{column}" for column in range(raw.shape[1])]
    classes = graphs[0]._store.get("classes", ())
    if all("y_mask" in graph for graph in graphs):  # as read_graphs marks a missing target
        known = np.concatenate([graph.y_mask.cpu().numpy().ravel() for graph in graphs]).reshape(raw.shape)
        known &= on_nodes or (np.array(counts) > 0)[:, None]
        task, raw = task or guess_task(np.where(known, raw, 0)), np.where(known, raw, np.nan)
    target, values = encode_target(raw, names, task, classes)
    ids = list(map(str, range(len(raw))))
    return Dataset(name, graphs, "node" if on_nodes else "graph", target, values, ids, signals=column_names(graphs[0]))
