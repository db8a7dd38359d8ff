"""Read each input form, such as a PyG `Data` or a sparse matrix, as a list of arcs, before any graph rule applies."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dymag_ode.errors import InputError, suggest
from dymag_ode.graph.attributes import AbsentError, as_tensor
from dymag_ode.graph.derivatives import as_array
from dymag_ode.graph.options import GraphOptions
from dymag_ode.graph.pattern import Index

CPU = torch.device("cpu")


class Arcs(NamedTuple):
    """One input. `node` and `edge` look an attribute up by name."""

    sizes: list[int]  # nodes in each graph; a Batch has several
    edge_index: Index  # [2, arcs]: src and dst
    weight: Tensor | None  # [arcs]
    node: Callable[[str], Any]
    edge: Callable[[str], Any]
    device: torch.device = CPU
    labels: list[Any] | None = None  # the nodes' own names, for messages
    x_columns: Sequence[str] = ()
    directed: Any = None  # what the input says of itself; a Batch says it for each graph

    def declared_directions(self) -> list[bool | None]:
        """Whether each graph is directed, or None if it does not say."""
        said = self.directed.tolist() if isinstance(self.directed, Tensor | np.ndarray | np.bool_) else self.directed
        said = said if isinstance(said, list) else [said] * len(self.sizes)
        is_answer = len(said) == len(self.sizes) and all(isinstance(each, bool) for each in said)
        return said if is_answer else [None] * len(self.sizes)


def _is(value: object, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_matrix(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.layout != torch.strided
    return sp.issparse(value) or _is(value, "torch_sparse", "SparseTensor")


def is_many(inputs: object) -> bool:
    """Whether the input is a collection of graphs. A `Batch` is one input."""
    one = _is(inputs, "torch_geometric.data", "Data") or _is(inputs, "networkx", "Graph") or is_matrix(inputs)
    if one or isinstance(inputs, str | Tensor | np.ndarray) or hasattr(inputs, "to_homogeneous"):
        return False
    return isinstance(inputs, Iterable | torch.utils.data.Dataset)


def _read_one(item: Any, options: GraphOptions) -> Arcs | None:
    if _is(item, "torch_geometric.data", "Data"):
        return _from_data(item, options)
    if _is(item, "networkx", "Graph"):
        return _from_networkx(item, options)
    if is_matrix(item):
        if options.weight not in ("auto", None):
            raise InputError(f"A matrix has no edge attribute {options.weight!r}: its entries are the weights.")
        return _from_matrix(item, options.weight is not None)._replace(directed=options.directed)
    return None


def _refuse(item: object, where: str) -> InputError:
    remedy = "Pass a PyG Data or Batch, a NetworkX graph, a SciPy or torch sparse matrix, or a list of them."
    if isinstance(item, Tensor | np.ndarray):
        remedy = "Wrap an adjacency as scipy.sparse.csr_array(matrix), or an edge index as Data(edge_index=...)."
    elif isinstance(item, str) or hasattr(item, "__fspath__"):
        remedy = "Read a file with dm.read_graphs(path) first."
    elif _is(item, "torch_geometric.data", "HeteroData"):
        remedy = "Convert it with data.to_homogeneous()."
    return InputError(f"{where} is a {type(item).__name__}, which is not a graph. {remedy}")


def read_arcs(inputs: Any, options: GraphOptions) -> list[Arcs]:
    """One graph, or each graph of a list or data set."""
    if (single := _read_one(inputs, options)) is not None:
        return [single]
    if not is_many(inputs):
        raise _refuse(inputs, "The input")
    parts: list[Arcs] = []
    for item in inputs:
        try:
            part = _read_one(item, options)
        except InputError as error:
            raise InputError(f"Item {len(parts)} of the input: {error}") from error
        if part is None:
            raise _refuse(item, f"Item {len(parts)} of the input")
        parts.append(part)
    return parts


def _lookup(attributes: Mapping[str, Any], name: str) -> Any:
    if attributes.get(name) is None:
        raise AbsentError(f"The graph has no attribute {name!r}. {suggest(name, attributes)}")
    return attributes[name]


_NOTHING = partial(_lookup, {})


def _weights(values: Any, name: str, count: int) -> Tensor:
    weight = as_tensor(values, f"The weight {name!r}")
    if weight.shape not in ((count,), (count, 1)) or weight.is_complex():
        raise InputError(
            f"The weight {name!r} is {weight.dtype} of shape {list(weight.shape)}, but the graph needs one real number "
            f"for each of its {count} arcs. Name another attribute with weight=..., or pass weight=None."
        )
    return weight.reshape(count)


def _from_matrix(matrix: Any, weighted: bool) -> Arcs:
    shape = tuple(matrix.shape if hasattr(matrix, "shape") else matrix.sizes())
    if len(shape) < 2 or shape[0] != shape[1]:
        raise InputError(f"An adjacency matrix must be square, but this one has shape {list(shape)}.")
    if sp.issparse(matrix):
        matrix = matrix.tocoo()
        index, values = torch.from_numpy(np.stack([matrix.row, matrix.col])), as_tensor(matrix.data, "The matrix")
    elif isinstance(matrix, Tensor):
        matrix = matrix.to_sparse_coo().coalesce()
        index, values = matrix.indices(), matrix.values()
    else:
        row, column, values = matrix.coo()
        index = torch.stack([row, column])
    arcs, weight = as_array(index).astype(np.int64, copy=False), None
    if values is not None and values.numel() == len(values):
        if weighted and values.dtype != torch.bool:
            weight = _weights(values, "matrix entries", arcs.shape[1])
        else:
            arcs = arcs[:, as_array(values.reshape(-1) != 0)]  # a stored zero is no edge
    return Arcs([shape[0]], arcs, weight, _NOTHING, _NOTHING, index.device)


def _weight_name(attributes: Mapping[str, Any], count: int) -> str | None:
    if "edge_weight" in attributes:
        return "edge_weight"
    for name in ("weight", "edge_attr"):
        values = attributes.get(name)
        if getattr(values, "shape", None) in ((count,), (count, 1)) and (
            name == "weight" or as_tensor(values, name).is_floating_point()
        ):
            return name
    return None


def headings(attributes: Mapping[str, Any], of: str) -> list[str]:
    """The names of an attribute's columns, between tabs, as `read_graphs` keeps them: one text for each graph."""
    given = attributes.get(f"{of}_columns")
    texts = given if isinstance(given, list) and "batch" in attributes else [given]
    return [text for text in texts if isinstance(text, str)]


def present_headings(attributes: Mapping[str, Any], of: str) -> list[str]:
    """Those that still fit: the attribute may have changed its width since."""
    if f"{of}_columns" not in attributes:
        return []
    texts = headings(attributes, of)
    return [text for text in texts if getattr(attributes.get(of), "shape", ())[1:] == (text.count("\t") + 1,)]


def _from_data(data: Any, options: GraphOptions) -> Arcs:
    attributes = data.to_dict()
    edge_index, weight = attributes.get("edge_index"), None
    if edge_index is None and (key := next((key for key in ("adj_t", "adj") if key in attributes), None)):
        if not is_matrix(matrix := attributes[key]):
            matrix = as_tensor(matrix, key).to_sparse()
        arcs = _from_matrix(matrix, options.weight is not None)
        index, weight = arcs.edge_index[::-1] if key == "adj_t" else arcs.edge_index, arcs.weight
        num_nodes, device = arcs.sizes[0], arcs.device
    else:
        edge_index = as_tensor([] if edge_index is None else edge_index, "edge_index")
        index, device = as_array(edge_index), edge_index.device
        if not index.size:
            index = np.empty((2, 0), np.int64)
        if index.ndim != 2 or len(index) != 2 or index.dtype.kind not in "iu":
            raise InputError(
                f"edge_index must hold integers in shape [2, arcs], but it is {index.dtype} of shape "
                f"{list(index.shape)}. A list of pairs needs .t(), and floats need .long()."
            )
        num_nodes = int(attributes.get("num_nodes") or data.num_nodes or 0)
    name = _weight_name(attributes, index.shape[1]) if options.weight == "auto" else options.weight
    if name is not None and (weight is None or options.weight != "auto"):
        weight = _weights(_lookup(attributes, name), name, index.shape[1])
    lookup = partial(_lookup, attributes)
    sizes = _batch_sizes(data, attributes, num_nodes) if "batch" in attributes else [num_nodes]
    ids = attributes.get("node_id")  # as `read_graphs` keeps them
    labels = ids if isinstance(ids, list) and "batch" not in attributes and len(ids) == num_nodes else None
    directed = options.directed or attributes.get("directed")
    return Arcs(sizes, index, weight, lookup, lookup, device, labels, present_headings(attributes, "x"), directed)


def _batch_sizes(data: Any, attributes: Mapping[str, Any], num_nodes: int) -> list[int]:
    if _is(data, "torch_geometric.data", "Batch") and "ptr" in attributes:
        sizes = attributes["ptr"].diff()
        if int(sizes.sum()) == num_nodes:
            return as_array(sizes).tolist()
    batch = attributes["batch"]
    is_index = isinstance(batch, Tensor) and batch.shape == (num_nodes,) and batch.dtype in (torch.int32, torch.int64)
    if not is_index or bool((batch.diff(prepend=batch.new_zeros(1)) < 0).any()):
        raise InputError(
            "The attribute 'batch' must give each node's graph, in increasing order. If it means something else, "
            "rename it; otherwise build the input with Batch.from_data_list."
        )
    return as_array(batch.bincount()).tolist()


def _column(records: list[Mapping[str, Any]], name: str) -> list[Any]:
    return [_lookup(record, name) for record in records]


def _from_networkx(graph: Any, options: GraphOptions) -> Arcs:
    position = {label: place for place, label in enumerate(graph)}
    edges = list(iter(graph.edges(data=True)))  # the view's own len() walks the graph a second time
    index = np.array([[position[edge[end]] for edge in edges] for end in (0, 1)], np.int64)
    records, weight = [edge[2] for edge in edges], None
    name = "weight" if options.weight == "auto" else options.weight
    if name is not None and any(name in record for record in records):
        weight = _weights([record.get(name, 1) for record in records], name, len(records))  # 1, as in NetworkX
    elif name is not None and options.weight != "auto" and records:
        _lookup(records[0], name)
    node = partial(_column, list(graph.nodes.values()))
    edge = partial(_column, records)
    return Arcs([len(position)], index, weight, node, edge, CPU, list(position), directed=graph.is_directed())
