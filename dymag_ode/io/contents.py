"""What every format returns: the graphs of one file, known by id before they are built."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from dymag_ode.io.tables.table import Table

GraphKind = Literal["network", "molecule", "structure"]
Build = Callable[[Sequence[Any]], list[Data]]

_RESERVED = {
    "x",
    "y",
    "split",
    "adj",
    "adj_t",
    "ptr",
    "weight",
    "node_id",
    "graph_id",
    "y_mask",
    "x_columns",
    "y_columns",
    "classes",
    "edge_names",
    "failure",
    "withheld",
    "withheld_columns",
    "directed",
}


@dataclass
class FileContents:
    """`build(records)` makes graphs. Records are cheap and picklable, so parsing can wait, or happen elsewhere."""

    path: Path
    kind: GraphKind
    ids: list[str]
    records: Callable[[], Iterable[Any]]
    build: Build = list
    lines: Sequence[int] | None = None  # where each graph starts
    graph_table: Table | None = None  # one row for each graph
    node_tables: list[Table] | None = None  # for each graph, one row for each node
    target: tuple[str, ...] = ()  # the columns of `graph_table` that the format itself calls the target
    signals: list[str] = field(default_factory=list)  # the columns of x
    weight: str | None = None  # where the weights came from
    is_clean: bool = False  # every edge is two arcs, with no loops or repeats
    notes: list[str] = field(default_factory=list)
    parts: list[FileContents] = field(default_factory=list)  # the files of a folder

    def place(self, graph: int) -> str:
        """Where a graph came from."""
        for part in self.parts:
            if graph < len(part.ids):
                return part.place(graph)
            graph -= len(part.ids)
        return str(self.path) if self.lines is None else f"{self.path}, line {self.lines[graph]}"


def floats(values: np.ndarray) -> Tensor:
    """In float32, as PyG's layers expect, unless a value would overflow or vanish there."""
    size = np.abs(values)
    fits = not ((size > 1e38) | ((size < 1e-37) & (size > 0))).any()
    return torch.from_numpy(np.ascontiguousarray(values, np.float32 if fits else np.float64))


def is_free(name: str) -> bool:
    """Whether a column can be an attribute by its own name. PyG shifts any `index` or `batch` when it collates."""
    return not (name in _RESERVED or hasattr(Data, name) or re.search("^_|index|batch", name))


def network(node_ids: list[str], index: np.ndarray, edge: dict[str, np.ndarray]) -> Data:
    """One graph, from its arcs `[2, arcs]` and their attributes.

    `edge_names` says which attributes follow the arcs. PyG would guess from sizes, and wrongly if nodes are as many.
    """
    return Data(
        edge_index=torch.from_numpy(np.ascontiguousarray(index, np.int64)),
        num_nodes=len(node_ids),
        node_id=node_ids,
        edge_names=list(edge),
        **{name: floats(values) for name, values in edge.items()},
    )


def node_ids(graph: Data) -> list[str]:
    """The ids of a graph's nodes. Atoms have none of their own, and count from 0 as in RDKit."""
    return graph.node_id if "node_id" in graph else [str(node) for node in range(graph.num_nodes)]
