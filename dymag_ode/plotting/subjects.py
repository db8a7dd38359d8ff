"""Present the graphs of a file, or graphs in memory, to the plots in one form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Batch, Data

from dymag_ode.errors import InputError
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.columns import column_names, listed
from dymag_ode.io.contents import node_ids
from dymag_ode.io.output.keys import is_one_graph
from dymag_ode.io.reader import Reader
from dymag_ode.io.tables.labels import Labels
from dymag_ode.plotting.layout import depiction


@dataclass(frozen=True)
class Subject:
    """The graphs to draw, each in any input form."""

    name: str  # for titles
    where: str  # for errors
    graphs: Sequence[Any]
    ids: list[str]
    sizes: np.ndarray  # each graph's count of nodes
    labels: Labels | None
    is_one_graph: bool
    place: Callable[[int], str]  # where a graph came from
    x_columns: Sequence[str] = ()  # for graphs that do not name the columns of their own x

    def failure(self, number: int) -> str:
        """Why a graph could not be read, if it could not."""
        return getattr(self.graphs[number], "failure", "")

    def node_ids(self, number: int) -> list[str]:
        graph = self.graphs[number]
        if isinstance(graph, Data):
            return list(map(str, node_ids(graph)))
        return list(map(str, graph if isinstance(graph, nx.Graph) else range(self.sizes[number])))

    def atomic_numbers(self, number: int) -> list[int] | None:
        """None unless the graph is a molecule."""
        graph = self.graphs[number]
        return graph.z.tolist() if isinstance(graph, Data) and "smiles" in graph and "z" in graph else None

    def positions(self, number: int) -> np.ndarray | None:
        """`[nodes, 2 or 3]`, if the graph says where its nodes are."""
        graph = self.graphs[number]
        if isinstance(graph, nx.Graph):
            points = list(nx.get_node_attributes(graph, "pos").values())
            are_points = len(points) == len(graph) and {np.shape(point) for point in points} in ({(2,)}, {(3,)})
            return np.array(points, float) if are_points else None
        if not isinstance(graph, Data):
            return None
        if self.atomic_numbers(number) is not None:
            return depiction(graph)
        if graph.pos is not None:
            return graph.pos.numpy(force=True).reshape(self.sizes[number], -1)
        names = [name.casefold() for name in self.x_columns or column_names(graph)]
        return graph.x[:, [names.index("x"), names.index("y")]].numpy(force=True) if {"x", "y"} <= set(names) else None


def from_file(reader: Reader) -> Subject:
    graphs, path = reader.graphs(), reader.path
    sizes, labels = np.array([graph.num_nodes for graph in graphs]), reader.labels
    place, columns = reader.contents.place, reader.signals
    return Subject(
        path.name,
        str(path),
        graphs,
        reader.ids,
        sizes,
        labels if labels and labels.names else None,
        is_one_graph(reader),
        place,
        columns,
    )


def from_memory(given: Any, options: GraphOptions, target: str | None = None) -> Subject:
    """One graph or many. `target` names the attribute that labels them or their nodes; by default any `y`."""
    graphs = [one for each in listed(given) for one in (each.to_data_list() if isinstance(each, Batch) else [each])]
    if not graphs:
        raise InputError("There are no graphs to draw. Give a file, a graph or a list of graphs.")
    sizes = np.diff(as_graph(graphs, options).ptr)
    if len(sizes) != len(graphs):
        raise InputError("A graph is several graphs joined by 'batch'. Give them as a list, or as a PyG Batch.")
    is_one = len(graphs) == 1
    ids = [str(getattr(graph, "graph_id", "the graph" if is_one else number)) for number, graph in enumerate(graphs)]
    name, labels = ids[0] if is_one else "the collection", _labels(graphs, sizes, target)
    return Subject(name, "The input", graphs, ids, sizes, labels, is_one, lambda number: f"Graph {number}")


def _label_values(graph: Any, name: str) -> np.ndarray | None:
    """One value for the graph, or one for each node. Of several columns, the first."""
    if isinstance(graph, nx.Graph):
        if name in graph.graph:
            return np.array([graph.graph[name]], object)
        values = [value for _, value in graph.nodes(data=name)]
        return np.array(values, object) if any(value is not None for value in values) else None
    if not isinstance(graph, Data):
        return None
    if name not in graph and name in (names := column_names(graph, "y")):
        found = graph.y if graph.y.ndim == 1 else graph.y[:, names.index(name)]
    elif name in graph:
        found = graph[name]
    else:
        return None
    array = np.atleast_1d(found.numpy(force=True) if torch.is_tensor(found) else found)
    if "classes" in graph and (name == "y" or name not in graph):
        return np.array([*graph.classes, None], object)[array]  # -1 is a missing class
    return array[:, 0] if array.ndim == 2 else array


def _labels(graphs: Sequence[Any], sizes: np.ndarray, target: str | None) -> Labels | None:
    # In NetworkX, a node's y is usually a coordinate.
    name = target or ("y" if isinstance(graphs[0], Data) else "")
    found = [values for graph in graphs if (values := _label_values(graph, name)) is not None and values.ndim == 1]
    counts = list(map(len, found))
    if counts not in ([1] * len(graphs), sizes.tolist()):
        if target:
            raise InputError(
                f"target is {target!r}, but not every graph has such an attribute, with one value for the graph or "
                "one for each node. Name another, or leave it out."
            )
        return None
    cells = pd.Series(np.concatenate(found).tolist())
    classes: tuple[str, ...] = ()
    if pd.api.types.is_numeric_dtype(cells):
        numbers = cells.to_numpy(float)
    else:
        codes, texts = cells.astype("string").factorize(sort=True)
        numbers, classes = np.where(codes < 0, np.nan, codes), tuple(texts)
    title = target or (column_names(graphs[0], "y") or ("y",))[0]
    return Labels("graph" if set(counts) == {1} else "node", (title,), numbers[:, None], classes, None)
