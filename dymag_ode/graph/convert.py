"""Convert any input, one graph or many, to one validated `Graph`."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import InputError, LimitError
from dymag_ode.graph.attributes import AbsentError, Attributes, as_tensor
from dymag_ode.graph.conventions import MAX_NODES, clean_arcs, given_ranks
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.inputs import CPU, Arcs, read_arcs
from dymag_ode.graph.memory import require_memory
from dymag_ode.graph.options import GraphOptions
from dymag_ode.graph.order import ArcOrder
from dymag_ode.graph.pattern import Index
from dymag_ode.graph.reuse import reused

_NO_ATTRIBUTES = Attributes(dict[str, Tensor]().__getitem__)


def as_graph(inputs: Any, options: GraphOptions, follow_direction: bool = False) -> Graph:
    """Read, join and validate. The result is in float64; `Graph.to` gives the view that a solve uses.

    With `follow_direction`, as for a solve, a graph that declares itself directed is so unless the options say no.
    """
    if isinstance(inputs, Graph):
        return inputs.with_laplacian(options.laplacian)
    parts = read_arcs(inputs, options)
    graph = _joined(parts, options, follow_direction)
    graph.node, graph.arc_attributes = _attributes(graph, parts)
    return graph


def as_reused_graph(inputs: Any, options: GraphOptions) -> Graph:
    """`as_graph` for a solve, which training repeats. Arcs that were seen lately are not converted again."""
    if isinstance(inputs, Graph):
        return inputs.with_laplacian(options.laplacian)
    parts = read_arcs(inputs, options)
    graph = reused(parts, options, partial(_joined, parts, options, True))
    return graph.with_attributes(*_attributes(graph, parts))


def _attributes(graph: Graph, parts: list[Arcs]) -> tuple[Attributes, Attributes]:
    """Those of the nodes, and those of the arcs."""
    return Attributes(partial(_gather, parts, "node")), Attributes(partial(_edge_attribute, parts, graph.order))


def _joined(parts: list[Arcs], options: GraphOptions, follow_direction: bool) -> Graph:
    """The inputs' arcs and weights as one graph, which has no attributes yet and does not refer to the inputs."""
    ptr = np.array([0, *accumulate(size for part in parts for size in part.sizes)])
    num_nodes = int(ptr[-1])
    if num_nodes > MAX_NODES:
        raise LimitError(f"The input has {num_nodes:,} nodes; the limit is {MAX_NODES:,}. Number the nodes from 0.")
    arcs = sum(part.edge_index.shape[1] for part in parts)
    size = 64 * num_nodes + (300 if any(part.weight is not None for part in parts) else 160) * arcs
    require_memory(
        size, f"A graph of {num_nodes:,} nodes and {arcs:,} arcs", "Check that the nodes are numbered from 0."
    )
    index = _joined_index(parts)
    describe = partial(_describe, parts, ptr)
    if len(ptr) - 1 > len(parts):
        batch = np.repeat(np.arange(len(ptr) - 1), np.diff(ptr))
        if (crosses := batch[index[0]] != batch[index[1]]).any():
            src, dst = index[:, crosses.argmax()]
            raise InputError(
                f"The edge ({src}, {dst}) joins two graphs of a batch. Fix 'batch', or remove it to make one graph."
            )
    weight, weighted = _joined_weights(parts)
    one_way = unknown = None
    if options.directed or (options.directed is None and follow_direction):
        one_way, unknown = _directions(parts, ptr)
    clean = clean_arcs(num_nodes, index, weight, weighted, one_way, options, describe)
    order = ArcOrder(clean.pattern, partial(given_ranks, clean.pattern, index, weight, options.self_loops))
    undeclared = ""
    if unknown is not None and clean.cleaning["mirrored"] and options.symmetrize is None:
        mirrored = order.ranks[(order.ranks >= index.shape[1]) & unknown[clean.pattern.dst]]
        undeclared = describe(*index[:, mirrored.min() - index.shape[1]]) if len(mirrored) else ""
    return Graph(
        clean.pattern,
        clean.weights,
        order,
        ptr,
        _NO_ATTRIBUTES,
        _NO_ATTRIBUTES,
        options.laplacian,
        one_way is not None,
        parts[0].device if parts else CPU,
        symmetrize=options.symmetrize,
        has_loops=clean.has_loops,
        negative=clean.negative,
        undeclared=undeclared,
        cleaning=clean.cleaning,
    )


def _directions(parts: list[Arcs], ptr: Index) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Masks of the nodes of directed graphs, and of graphs that do not say. None where there are no such nodes."""
    said = [each for part in parts for each in part.declared_directions()]
    one_way, unknown = (np.repeat([each is value for each in said], np.diff(ptr)) for value in (True, None))
    return one_way if one_way.any() else None, unknown if unknown.any() else None


def given_arcs(inputs: Any, name: str) -> tuple[Index, np.ndarray]:
    """Before any convention is applied: the arcs `[arcs, 2]`, and an attribute of theirs `[arcs, columns]`."""
    parts = read_arcs(inputs, GraphOptions(weight=None))
    values = _gather(parts, "edge", name).double().numpy(force=True)
    return _joined_index(parts).T, values[:, None] if values.ndim == 1 else values


def _joined_index(parts: list[Arcs]) -> Index:
    """`[2, arcs]`, numbered across all the inputs."""
    index = np.concatenate(
        [part.edge_index for part in parts] or [np.empty((2, 0), int)], 1, dtype=np.int64, casting="unsafe"
    )
    sizes, counts = [sum(part.sizes) for part in parts], [part.edge_index.shape[1] for part in parts]
    limit = sizes[0] if len(parts) == 1 else np.repeat(np.array(sizes, np.uint64), counts)
    if np.count_nonzero(bad := index.view(np.uint64) >= limit):  # as unsigned, a negative index is huge
        arc = int(bad.any(0).argmax())
        item = int(np.searchsorted(np.cumsum(counts), arc, "right"))
        raise InputError(
            f"The edge {tuple(index[:, arc].tolist())}{f' of item {item}' if len(parts) > 1 else ''} has an index out "
            f"of range: the graph has {sizes[item]} nodes. Number the nodes from 0, or set num_nodes."
        )
    if len(parts) > 1:
        index += np.repeat(np.cumsum(sizes) - sizes, counts)
    return index


def _joined_weights(parts: list[Arcs]) -> tuple[Tensor | None, np.ndarray | None]:
    """All weights in float64 on the host and, if only some inputs have any, which arcs those are."""
    has_weights = [part.weight is not None for part in parts]
    if not any(has_weights):
        return None, None
    counts = [part.edge_index.shape[1] for part in parts]
    weight = torch.cat(
        [
            (torch.ones(count) if part.weight is None else part.weight).to(CPU, torch.float64)
            for part, count in zip(parts, counts, strict=True)
        ]
    )
    return weight, None if all(has_weights) else np.repeat(has_weights, counts)


def _describe(parts: list[Arcs], ptr: Index, src: int, dst: int) -> str:
    graph = int(np.searchsorted(ptr, src, "right")) - 1
    labels = [part.labels for part in parts for _ in part.sizes][graph]
    nodes = [int(node - ptr[graph]) for node in (src, dst)]
    edge = f"the edge {tuple(nodes if labels is None else [labels[node] for node in nodes])}"
    return f"{edge} of graph {graph}" if len(ptr) > 2 else edge


def _require_same_columns(parts: list[Arcs]) -> None:
    found = list({names.casefold(): names for part in parts for names in part.x_columns}.values())
    if len(found) > 1:
        first, second = (names.split("\t") for names in found[:2])
        raise InputError(
            f"One graph's x has the columns {first!s:.200}, and another's {second!s:.200}. Read them with the same "
            "`columns`, or use no x. If their positions do match, delete `x_columns`."
        )


def _gather(parts: list[Arcs], kind: str, name: str) -> Tensor:
    if name == "x":
        _require_same_columns(parts)
    rows: list[Tensor] = []
    empty, lacking = torch.empty(0), ""
    for item, part in enumerate(parts):
        count = sum(part.sizes) if kind == "node" else part.edge_index.shape[1]
        where = f"Item {item} of the input: " if len(parts) > 1 else ""
        try:
            values = as_tensor(getattr(part, kind)(name), f"The attribute {name!r}")
        except InputError as error:
            if count and (rows or not isinstance(error, AbsentError)):
                raise InputError(f"{where}{error}") from error
            lacking = lacking or (f"{where}{error}" if count else "")
            continue
        if lacking and count:
            raise InputError(lacking)
        if not count:
            empty = values if values.shape[:1] == (0,) else empty
        elif values.shape[:1] != (count,) or (rows and values.shape[1:] != rows[0].shape[1:]):
            shape = [count, *(rows[0] if rows else values).shape[1:]]
            raise InputError(
                f"{where}The attribute {name!r} has shape {list(values.shape)}, but one row for each {kind} would "
                f"be {shape}."
            )
        else:
            rows.append(values.to(parts[0].device))
    if lacking:
        raise AbsentError(lacking)
    return torch.cat(rows) if rows else empty


def _edge_attribute(parts: list[Arcs], order: ArcOrder, name: str) -> Tensor:
    given = _gather(parts, "edge", name)
    return given[torch.from_numpy(order.ranks % max(len(given), 1))]
