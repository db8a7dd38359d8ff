"""The columns of x, matched by the names that `read_graphs` gave them."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from dymag_ode.data.readers.table import alike
from dymag_ode.errors import InputError


def column_names(graph: object) -> tuple[str, ...]:
    """Empty if there are none, or if x has changed its width since. Of a `Batch`, they are the first graph's."""
    names = getattr(graph, "x_columns", "")
    names = (names[0] if isinstance(names, list) else names).split("\t")
    return tuple(names) if all(names) and getattr(getattr(graph, "x", None), "shape", ())[1:] == (len(names),) else ()


def with_columns(graph: Any, wanted: Sequence[str], whose: str) -> Any:
    """The graph with just these columns of x, in this order, if its own have names. `whose` starts a message.

    A `Batch` whose graphs differ in their columns becomes a list.
    """
    if isinstance(each := getattr(graph, "x_columns", ""), list) and len(set(each)) > 1:
        return [with_columns(one, wanted, whose) for one in graph.to_data_list()]
    if (names := column_names(graph)) in ((), tuple(wanted)):
        return graph
    places = []
    for name in wanted:
        if len(found := alike(name, [each for each in names if each == name or each not in wanted])) != 1:
            raise InputError(f"{whose} the column {name!r} of x, but another graph has {names!s:.200}. Set `columns`.")
        places.append(names.index(found[0]))
    return copy(graph).update({"x": graph.x[:, places], "x_columns": "\t".join(wanted)})
