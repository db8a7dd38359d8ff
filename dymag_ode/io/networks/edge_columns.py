"""Turn the columns of a table of edges into numbered nodes, weights and other edge attributes."""

import numpy as np
import pandas as pd

from dymag_ode.errors import InputError
from dymag_ode.io.contents import is_free
from dymag_ode.io.tables.table import (
    Table,
    match_keys,
)

WEIGHT_COLUMN = r"(edge ?)?weights?"
IGNORED = "ignored_"  # before the name of a column of weights that are not used, which PyG would take for weights
UNNAMED = f"{IGNORED}edge_weight"  # such weights where the file names no columns; only an edge target reads them
GRAPH_COLUMN = r"graph( ?id)?"


def edge_attributes(
    table: Table, names: list[str], weight: str | None, default: str | None = None
) -> tuple[dict[str, np.ndarray], str | None]:
    """The numeric columns among `names`, the weights as `edge_weight`, and the column that those came from."""
    column = None if weight is None else table.column(weight, "weight") if weight != "auto" else default
    named = table.named(WEIGHT_COLUMN)
    if weight == "auto" and len(named) > 1:
        raise InputError(f"{table.path} has the columns {named}, and either may hold the weights. Set `weight`.")
    if weight == "auto" and named:
        column = named[0]
    names = [name for name in names if name != "directed"]
    others = [name for name in names if name != column and (is_free(name) or name in named)]
    edge = {}
    for name in others:
        if (table.has_header or name == default) and table.numeric_share(name) == 1:
            key = UNNAMED if name == default else IGNORED * (name in named) + name
            try:
                edge[key] = table.numbers(name)
            except InputError:
                continue  # nobody asked for this column
    if column is not None:
        remedy = "Fix the row, or set `weight` to null to ignore weights."
        edge["edge_weight"] = table.numbers(column, remedy)
        table.require(np.isfinite(edge["edge_weight"]), column, f"so the edge has no weight. {remedy}")
        if weight != "auto":
            edge[str(weight)] = edge["edge_weight"]
    return edge, column


def numbered_nodes(sources: pd.Series, targets: pd.Series) -> tuple[list[str], np.ndarray]:
    """Node ids, and arcs `[2, arcs]`. Whole numbers go in their own order, and names in the order of the file."""
    codes, ids = pd.concat([sources, targets], ignore_index=True).factorize()
    index = codes.reshape(2, -1)
    if ids.str.fullmatch("[0-9]{1,18}").all():
        order = np.lexsort((ids.str.len().to_numpy(int), ids.astype("int64[pyarrow]").to_numpy(np.int64)))
        return ids[order].tolist(), np.argsort(order)[index]
    order = pd.unique(index.T.ravel())
    ids = ids[order]
    merged, _ = match_keys(ids).factorize()
    return ids[np.unique(merged, return_index=True)[1]].tolist(), merged[np.argsort(order)][index]
