"""Hold graphs together with their targets, which is what a run learns from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from dymag_ode.datasets.target import Target
from dymag_ode.errors import InputError
from dymag_ode.features.options import Level
from dymag_ode.graph.inputs import is_matrix, read_arcs
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.contents import node_ids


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
    first_copy: np.ndarray | None = None  # for each graph, the first that is the same molecule; None if all differ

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

    def originals(self, rows: np.ndarray) -> np.ndarray:
        """Each row's graph or, if that is a copy of a molecule, the first copy."""
        graphs = rows if self.owners is None else self.owners[rows]
        return graphs if self.first_copy is None else self.first_copy[graphs]

    def is_copied(self, rows: np.ndarray) -> np.ndarray:
        """Which rows belong to a molecule that several of these rows' graphs are copies of."""
        if self.first_copy is None:
            return np.zeros(len(rows), bool)
        graphs = rows if self.owners is None else np.unique(self.owners[rows])
        return np.bincount(self.first_copy[graphs])[self.originals(rows)] > 1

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
    if name == "cip_label":  # a stored study's fingerprint may be of the same molecules, read without it
        return []
    if name in ("adj", "adj_t") and is_matrix(value):
        with suppress(InputError):  # then it is not the graph's adjacency
            (arcs,) = read_arcs(value, GraphOptions())
            return [arcs.edge_index, *_numbers("", arcs.weight)]
    if isinstance(value, torch.Tensor):
        return [value.to_dense().to(torch.promote_types(value.dtype, torch.float64)).numpy(force=True)]
    with suppress(TypeError, ValueError, RuntimeError):
        if (array := np.asarray(value)).dtype.kind in "biufc":
            return [array]
    return []


def item_ids(graphs: Sequence[Data], graph_ids: Sequence[str]) -> list[str]:
    """Each node's id, after its graph's if there are several."""
    prefixes = [f"{graph_id}:" if len(graphs) > 1 else "" for graph_id in graph_ids]
    return [prefix + node for prefix, graph in zip(prefixes, graphs, strict=True) for node in node_ids(graph)]


def unlabelled(name: str, graphs: Sequence[Data], ids: Sequence[str]) -> Dataset:
    """Graphs whose target is still to come."""
    return Dataset(name, graphs, "graph", Target(task="regression", names=()), np.empty((len(graphs), 0)), ids)
