"""Take over the graphs that one of NetworkX's parsers read, with their attributes."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.contents import FileContents, network
from dymag_ode.io.networks.edge_columns import edge_attributes
from dymag_ode.io.tables.table import (
    attribute_table,
)

if TYPE_CHECKING:
    import networkx as nx


def from_networkx(graphs: list[nx.Graph], path: Path, options: GraphOptions, declares: bool = True) -> FileContents:
    """`declares` is whether the format says if a graph is directed."""
    built, node_tables, column = [], [], None
    for graph in graphs:
        ids, position = [str(node).strip() for node in graph], {node: place for place, node in enumerate(graph)}
        edges = list(graph.edges(data=True))
        if options.directed and not graph.is_directed():
            edges += [(dst, src, record) for src, dst, record in edges if src != dst or not options.self_loops]
        records = [graph.graph.get("edge_default", {}) | edge[2] for edge in edges]
        table = attribute_table(records, [edge[:2] for edge in edges], path, "edge")
        for name in table.named("weight"):
            table.cells[name] = table.cells[name].replace("", "1")  # Gephi leaves out a weight of 1
        edge, column = edge_attributes(table, [name for name in table.names if name != "id"], options.weight)
        built.append(network(ids, np.array([[position[each[end]] for each in edges] for end in (0, 1)]), edge))
        built[-1].directed = (declares and graph.is_directed()) or None
        records = [graph.graph.get("node_default", {}) | record for record in graph.nodes.values()]
        node_tables.append(attribute_table(records, ids, path, "node"))
    unused = sorted({name for graph in built for name in graph.edge_names} - {options.weight, "edge_weight"})
    notes = [f"Not used as weights: {', '.join(unused)}. `weight` picks an attribute."] * bool(unused)
    ids = [path.name] if len(built) == 1 else [str(place + 1) for place in range(len(built))]
    return FileContents(path, "network", ids, built.copy, node_tables=node_tables, weight=column, notes=notes)
