"""Make the columns of an output file that say which graph, node or edge a row is about."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from torch_geometric.data import Data

from dymag_ode.features.options import Level
from dymag_ode.features.sources import edge_ends
from dymag_ode.graph.graph import Graph
from dymag_ode.io.contents import node_ids
from dymag_ode.io.reader import Reader, failures


def is_one_graph(reader: Reader) -> bool:
    """Whether the input is one network or structure, rather than a collection, which may happen to hold one."""
    return len(reader.ids) == 1 and reader.contents.kind != "molecule" and not reader.path.is_dir()


def key_names(reader: Reader, level: Level) -> list[str]:
    names = ["source", "target"] if level == "edge" else ["id"]
    if is_one_graph(reader):
        return names
    return names + ["graph"] * (level != "graph") + ["status"]


def written_keys(keys: pa.Table, reader: Reader, any_failed: bool) -> pa.Table:
    """Networks are never unreadable, so their rows have a status only if one failed its cross-check."""
    is_needed = any_failed or reader.contents.kind != "network"
    return keys if is_needed else keys.select([name for name in keys.column_names if name != "status"])


def row_keys(graphs: Sequence[Data], graph: Graph, level: Level) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Every key column, which rows are real, and each row's graph.

    A graph that could not be read has one row at any level, and it is not real.
    """
    reasons = failures(graphs)
    failed = np.array([bool(reason) for reason in reasons])
    graph_ids = pa.array([each.graph_id for each in graphs], pa.string())
    if level == "graph":
        owner, columns = np.arange(len(graphs)), {"id": graph_ids}
    else:
        ends = edge_ends(graph).T if level == "edge" else np.arange(graph.num_nodes)[None]
        owner = graph.membership[ends[0]]
        gaps = np.searchsorted(owner, np.flatnonzero(failed))
        owner, ends = np.insert(owner, gaps, np.flatnonzero(failed)), np.insert(ends, gaps, graph.num_nodes, axis=1)
        nodes = pa.array([*(node for each in graphs for node in node_ids(each)), ""], pa.string())
        columns = dict(zip(["source", "target"] if level == "edge" else ["id"], map(nodes.take, ends), strict=True))
    status = pa.array([f"failed: {reason}" if reason else "ok" for reason in reasons], pa.string())
    return pa.table(columns | {"graph": graph_ids.take(owner), "status": status.take(owner)}), ~failed[owner], owner
