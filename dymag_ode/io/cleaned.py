"""Give the graphs that `read_graphs` returns their final arcs, and attributes that PyG can batch."""

import numpy as np
import torch
from torch_geometric.data import Data

from dymag_ode.graph.graph import Graph
from dymag_ode.io.contents import floats
from dymag_ode.io.networks.edge_columns import UNNAMED


def cleaned(graph: Data, valid: Graph, weight: str | None) -> Data:
    """With the arcs of `valid`, sorted by where they end."""
    changed = {name: valid.arc_attributes[name] for name in graph.edge_names if name not in ("edge_weight", weight)}
    if valid.weights is not None:
        names = ["edge_weight", *{weight} & set(graph.edge_names)]
        changed |= dict.fromkeys(names, floats(valid.weights.numpy()))
    changed["edge_index"] = torch.from_numpy(np.stack([valid.pattern.src, valid.pattern.dst]))
    return Data(**(graph.to_dict() | changed | {"directed": valid.directed or None, UNNAMED: None}))


def with_same_attributes(graphs: list[Data]) -> list[Data]:
    """PyG collates only graphs that have the same attributes, which the files of a folder need not."""
    if any("edge_weight" in graph for graph in graphs):
        for graph in graphs:
            if "edge_weight" not in graph:  # a repeated arc counted once, and must not add up now
                kept = np.unique(graph.edge_index.numpy(), axis=1, return_index=True)[1]
                graph.update({name: graph[name][kept] for name in graph.edge_names})
                graph.edge_index, graph.edge_weight = graph.edge_index[:, kept], torch.ones(len(kept))
    if any("directed" in graph for graph in graphs):
        for graph in graphs:
            graph.directed = "directed" in graph and graph.directed
    shared = set.intersection(*(set(graph.keys()) for graph in graphs)) - {"edge_names"}
    return [Data(**{name: value for name, value in graph.items() if name in shared}) for graph in graphs]
