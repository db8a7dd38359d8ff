"""Read graph6 and sparse6, which hold one small graph on each line, through NetworkX."""

import re
from pathlib import Path

import numpy as np
from torch_geometric.data import Data

from dymag_ode.io.contents import FileContents, network
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.text import check_declared_nodes, parsing


def _graph6(line: bytes, self_loops: bool) -> Data:
    import networkx as nx

    graph = nx.from_sparse6_bytes(line) if line.startswith(b":") else nx.from_graph6_bytes(line)
    index = np.array(list(graph.edges()), np.int64).reshape(-1, 2).T
    back = index[::-1, index[0] != index[1]] if self_loops else index[::-1]
    return network([str(node) for node in graph], np.concatenate([index, back], 1), {})


@register_format("graph6")
class Graph6(Format):
    title = "graph6"
    endings = (".g6", ".s6", ".graph6")

    def read(self, file: InputFile) -> FileContents:
        """One graph on each line, with ids that count from 1."""
        import networkx as nx

        text, path, options = file.text, file.path, file.graph_options
        lines = {
            place: line for place, row in enumerate(text.split("\n"), 1) if (line := re.sub(">>.*6<<", "", row).strip())
        }
        nodes = 0
        for place, line in lines.items():
            with parsing(Path(f"{path}, line {place},"), "graph6"):
                if not re.fullmatch(":?[?-~]+", line):
                    raise ValueError("it holds a character outside ? to ~")
                nodes += nx.readwrite.graph6.data_to_n([byte - 63 for byte in line.lstrip(":").encode()[:8]])[0]
        check_declared_nodes(nodes, 6 * len(text), path)  # a character holds six bits, and a node takes at least one
        graphs = []
        for place, line in lines.items():
            with parsing(Path(f"{path}, line {place},"), "graph6"):
                graphs.append(_graph6(line.encode(), options.self_loops))
        ids = [path.name] if len(graphs) == 1 else [str(place + 1) for place in range(len(graphs))]
        return FileContents(path, "network", ids, graphs.copy, lines=list(lines), is_clean=":" not in text)
