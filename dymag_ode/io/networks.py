"""Matrix Market through SciPy; GraphML, GML and graph6 through NetworkX."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from torch_geometric.data import Data

from dymag_ode.errors import InputError, LimitError
from dymag_ode.graph.conventions import ASYMMETRY
from dymag_ode.graph.memory import require_memory
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.dialects import GraphMLReader, standard_gml, standard_mtx
from dymag_ode.io.edges import UNNAMED, edge_attributes
from dymag_ode.io.source import Source, network
from dymag_ode.io.table import Table
from dymag_ode.io.text import check_nodes, parsing

MAX_ISOLATED = 2_000_000  # nodes that a file declares, beyond those that its edges could mention


def _check_declared(nodes: int, mentioned: int, path: Path) -> None:
    """A few bytes can declare more nodes than fit in memory."""
    if nodes - mentioned > MAX_ISOLATED:
        raise LimitError(
            f"{path} declares {nodes:,} nodes, but has edges for {mentioned:,} at most. The limit is "
            f"{MAX_ISOLATED:,} nodes without an edge. Check the declared size, or save the edges as an edge list."
        )
    check_nodes(nodes, path)


def read_mtx(text: str, path: Path, options: GraphOptions) -> Source:
    """Entry `[i, j]` is the arc i → j, and ids count from 1 as the file does."""
    with parsing(path, "Matrix Market"):
        content = standard_mtx(text)
        rows, columns, entries, _, kind, symmetry = scipy.io.mminfo(io.BytesIO(content))
        if rows != columns or kind == "complex":
            raise InputError(f"{path} is a {kind} {rows}×{columns} matrix, but a graph needs a real, square one.")
        _check_declared(rows, 2 * min(entries, content.count(b"\n")), path)
        require_memory(32 * entries, f"The {entries:,} entries of {path}", "Check its size line.")
        matrix = sp.coo_array(scipy.io.mmread(io.BytesIO(content)))
    weighted = kind != "pattern" and options.weight is not None
    if not weighted:
        matrix.eliminate_zeros()
    ids = [str(node + 1) for node in range(rows)]
    edge = {} if kind == "pattern" else {"edge_weight" if weighted else UNNAMED: matrix.data}
    graph = network(ids, np.stack([matrix.row, matrix.col]), edge)
    if symmetry != "symmetric" and not _is_symmetric(matrix.tocsr() if weighted else matrix.astype(bool).tocsr()):
        graph.directed = True
    return Source(path, "network", [path.name], [graph].copy, weight="matrix entries" if weighted else None)


def _is_symmetric(matrix: sp.csr_array) -> bool:
    matrix = matrix.astype(float)
    return not (abs(matrix - matrix.T) > ASYMMETRY * abs(matrix)).nnz


def attribute_table(records: Sequence[Mapping[str, Any]], places: Sequence[Any], path: Path, unit: str) -> Table:
    """The attributes that a format stores on each node, edge or molecule, as a table."""
    rows = [
        {name: str(value + 0 if isinstance(value, bool) else value).strip() for name, value in record.items()}
        for record in records
    ]
    cells = pd.DataFrame(rows, index=pd.Index(places, tupleize_cols=False)).fillna("").astype("string[pyarrow]")
    return Table(cells, path, unit=unit)


def _from_networkx(graphs: list[nx.Graph], path: Path, options: GraphOptions, declares: bool = True) -> Source:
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
    return Source(path, "network", ids, built.copy, node_tables=node_tables, weight=column, notes=notes)


def read_graphml(text: str, path: Path, options: GraphOptions) -> Source:
    # NetworkX finds no graph in a file without the namespace.
    text = re.sub(r"<graphml\s*>", '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">', text.strip(), count=1)
    with parsing(path, "GraphML"):
        graphs = list(GraphMLReader()(string=text))
    if not graphs:
        raise InputError(f"{path} holds no GraphML <graph> element. Export it again.")
    return _from_networkx(graphs, path, options)


def read_gml(text: str, path: Path, options: GraphOptions) -> Source:
    """Nodes go by their labels if each has its own, and otherwise by their ids."""
    with parsing(path, "GML"):
        graph = nx.parse_gml(standard_gml(text), label=None)
    labels = {node: str(label).strip() for node, label in graph.nodes(data="label", default="")}
    if len(set(labels.values()) - {""}) == len(graph):
        for record in graph.nodes.values():
            del record["label"]
        graph = nx.relabel_nodes(graph, labels)
    return _from_networkx([graph], path, options)


def read_dict_edges(text: str, path: Path, options: GraphOptions) -> Source:
    """What `networkx.write_edgelist` writes by default: `a b {'weight': 2}`."""
    with parsing(path, "as a NetworkX edge list"):
        graph = nx.parse_edgelist(text.splitlines(), create_using=nx.MultiDiGraph)
    return _from_networkx([graph], path, options, declares=False)


def _graph6(line: bytes, self_loops: bool) -> Data:
    graph = nx.from_sparse6_bytes(line) if line.startswith(b":") else nx.from_graph6_bytes(line)
    index = np.array(list(graph.edges()), np.int64).reshape(-1, 2).T
    back = index[::-1, index[0] != index[1]] if self_loops else index[::-1]
    return network([str(node) for node in graph], np.concatenate([index, back], 1), {})


def read_graph6(text: str, path: Path, options: GraphOptions) -> Source:
    """One graph on each line, with ids that count from 1."""
    lines = {
        place: line for place, row in enumerate(text.split("\n"), 1) if (line := re.sub(">>.*6<<", "", row).strip())
    }
    nodes = 0
    for place, line in lines.items():
        with parsing(Path(f"{path}, line {place},"), "graph6"):
            if not re.fullmatch(":?[?-~]+", line):
                raise ValueError("it holds a character outside ? to ~")
            nodes += nx.readwrite.graph6.data_to_n([byte - 63 for byte in line.lstrip(":").encode()[:8]])[0]
    _check_declared(nodes, 6 * len(text), path)  # a character holds six bits, and a node takes at least one
    graphs = []
    for place, line in lines.items():
        with parsing(Path(f"{path}, line {place},"), "graph6"):
            graphs.append(_graph6(line.encode(), options.self_loops))
    ids = [path.name] if len(graphs) == 1 else [str(place + 1) for place in range(len(graphs))]
    return Source(path, "network", ids, graphs.copy, lines=list(lines), is_clean=":" not in text)
