"""Pick the columns of a graph's x or y by name, so that their order in a file does not matter."""

import re
from collections.abc import Sequence
from copy import copy
from typing import Any

import torch

from dymag_ode.errors import InputError
from dymag_ode.graph.inputs import headings, is_many, present_headings
from dymag_ode.io.tables.table import alike


def listed(graphs: Any) -> list[Any]:
    return list(graphs) if is_many(graphs) else [graphs]


def column_names(graph: object, of: str = "x") -> tuple[str, ...]:
    """Empty if there are none, or if the attribute has changed its width since. A `Batch` has its first graph's."""
    texts = present_headings(getattr(graph, "_store", {}), of)
    return tuple(texts[0].split("\t")) if texts else ()


def place_names(width: int) -> tuple[str, ...]:
    """Names for columns that have none."""
    return tuple(f"column {place} of {width}" for place in range(width))


def are_place_names(names: Sequence[str]) -> bool:
    return bool(names and re.fullmatch(r"column \d+ of \d+", names[0]))


def _unnamed_columns(graph: object, wanted: Sequence[str], of: str) -> tuple[str, ...]:
    """The `place_names` of a graph's columns, if `wanted` are such names and the graph has other columns too."""
    shape: Sequence[int] = getattr(getattr(graph, of, None), "shape", ())
    return place_names(shape[1]) if are_place_names(wanted) and len(shape) == 2 and shape[1] != len(wanted) else ()


def _with_withheld(graph: Any) -> Any:
    """The graph with the columns that `read_graphs` left out of x put back."""
    parts = [name for name in ("x", "withheld") if column_names(graph, name)]
    names = "\t".join(column for name in parts for column in column_names(graph, name))
    return copy(graph).update({"x": torch.cat([graph[name] for name in parts], 1), "x_columns": names})


def with_columns(graph: Any, wanted: Sequence[str], of: str = "x") -> Any:
    """The graph with just these columns, in this order, if its own have names.

    A `Batch` whose graphs differ in their columns becomes a list.
    """
    if len(set(headings(getattr(graph, "_store", {}), of))) > 1:
        return [with_columns(one, wanted, of) for one in graph.to_data_list()]
    if of == "x" and any(alike(name, wanted) for name in column_names(graph, "withheld")):
        graph = _with_withheld(graph)
    if (names := column_names(graph, of) or _unnamed_columns(graph, wanted, of)) in ((), tuple(wanted)):
        return graph
    places = []
    for name in wanted:
        free = [each for each in names if each == name or each not in wanted]
        if len(found := alike(name, free)) != 1:
            raise InputError(
                f"The model needs the column {name!r} of {of}, but a graph has {names!s:.200}. "
                "Read it again with the model's columns in `columns`."
            )
        places.append(names.index(found[0]))
    columns = {key: graph[key][:, places] for key in (of, f"{of}_mask") if key in graph}
    return copy(graph).update(columns | {f"{of}_columns": "\t".join(wanted)})


def all_with_columns(graphs: Any, wanted: Sequence[str]) -> list[Any]:
    """`with_columns` for x, of one graph or many."""
    return [one for each in listed(graphs) for one in listed(with_columns(each, wanted))]
