"""`read_graphs`: read a file or a folder as PyG graphs."""

import sys
from os import PathLike
from typing import Any

from torch_geometric.data import Data

from dymag_ode.graph.options import READING, GraphOptions
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.reader import Reader


def read_graphs(path: str | PathLike[str], *, quiet: bool = False, **options: Any) -> list[Data]:
    """The graphs of a file or a folder, with the graph conventions applied: an undirected edge is two arcs.

    Where the file says that it is directed, arcs stay one-way and the graph has `directed = True`, unless you pass
    `directed=False` or `symmetrize`. With `directed=True` that holds for any file.

    Takes the fields of `ReadOptions`, and `weight`, `directed`, `symmetrize` and `self_loops`. Unless `quiet`, it
    prints what it understood to stderr.

    Each graph has a `graph_id`, and `x_columns` and `y_columns` hold names, between tabs. One
    that could not be parsed keeps its place, with no nodes and the reason in `failure`.
    """
    graph_options = GraphOptions(**{name: options.pop(name) for name in READING if name in options})
    reader = Reader(path, ReadOptions(**options), graph_options)
    graphs, names = reader.graphs(clean=True), {"x_columns": reader.signals}
    names["y_columns"] = list(reader.labels.names) if reader.labels else []
    # One string each, which PyG takes for no node or edge attribute.
    columns: dict[str, Any] = {key: "\t".join(each) for key, each in names.items() if each}
    columns |= {"directed": True} if graph_options.directed else {}
    for graph in graphs if columns else ():
        graph._store._mapping.update(columns)
    if not quiet:
        print(reader.summary, file=sys.stderr)
    return graphs
