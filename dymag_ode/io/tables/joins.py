"""Match the rows of a table of nodes or graphs to the graphs, by id."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from dymag_ode.errors import InputError
from dymag_ode.io.contents import floats, is_free, node_ids
from dymag_ode.io.folders import ending_remover
from dymag_ode.io.networks.edge_columns import GRAPH_COLUMN
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.tables.delimited import name_columns, read_table
from dymag_ode.io.tables.leaks import is_row_number
from dymag_ode.io.tables.table import NUMBER, Table, id_columns, match_keys, plain
from dymag_ode.io.text import read_text


def _read(path: Path, options: ReadOptions, known: pd.Index) -> Table:
    """`known` are ids, which tell a first row of data from a header."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist. Check the path; it is taken from {Path.cwd()}.")
    wanted = {plain(name) for name in (options.id, *options.target) if name and not name.isdecimal()}

    def is_header(names: list[str]) -> bool:
        named = id_columns(names) or wanted & set(map(plain, names))
        return bool(named) and not any(name in known for name in names[:1])

    table = read_table(read_text(path, options.encoding), path, options, is_header)
    if not table.has_header:
        first = table.cells.iloc[0]
        if first.iloc[0] not in known and not all(re.fullmatch(NUMBER, cell) for cell in first):
            table = name_columns(table)
    return table


def _id_column(table: Table, options: ReadOptions, known: pd.Index, taken: list[str]) -> str:
    """The column that the user named, or the likeliest that holds any of the ids."""
    if options.id:
        names = [table.column(options.id, "id")]
    else:
        used = {*taken, *map(table.find, options.target)}
        free = [name for name in table.names if name not in used]
        names = id_columns(free) + table.named("label") * ("label" in map(plain, free))
        names = names or _unnamed_ids(table, free, known)
    matches = [match_keys(table.cells[name]).isin(known).sum() for name in names]
    if not any(matches):
        given = f"its column {names[0]!r} has {table.cells[names[0]].head(3).tolist()}" if names else "it has no ids"
        raise InputError(
            f"No row of {table.path} matches an id such as {known[:3].tolist()}: {given}. Ids are text, so 007 is not "
            "7. Set `id` to the column that holds them."
        )
    return names[int(np.argmax(matches))]


def _unnamed_ids(table: Table, free: list[str], known: pd.Index) -> list[str]:
    """The first column. If that may only number the rows, another that matches the ids better takes its place."""
    if not free or not is_row_number(table, free[0]):
        return free[:1]
    first = table.cells[free[0]]
    others = [name for name in free[1:] if table.cells[name].is_unique and not is_row_number(table, name)]
    matches = {name: match_keys(table.cells[name]).isin(known).sum() for name in (*others, free[0])}
    best = max(matches, key=matches.__getitem__)
    if matches[best] == matches[free[0]] > 0 and not table.cells[best].equals(first):
        raise InputError(
            f"{table.path} starts with what may be row numbers, and both they and the column {best!r} match the ids. "
            f"Set `id` to {best!r}, or to {table.names.index(free[0]) + 1} if that first column holds the ids."
        )
    return [best if matches[best] else free[0]]


def _aligned(table: Table, name: str, keys: pd.Index, wanted: pd.Index) -> Table:
    """The row for each wanted key, and an empty row where there is none."""
    table.require(table.cells[name].ne("").to_numpy(bool), name, "but every row needs an id. Fix or remove the row.")
    table.require(~keys.duplicated(), name, "as in an earlier row. Keep one row for each id.")
    rows = keys.get_indexer(wanted)
    return replace(
        table,
        cells=table.cells.drop(columns=name).reindex(np.where(rows < 0, 0, table.cells.index[rows]), fill_value=""),
    )


def graph_table(ids: list[str], path: Path, options: ReadOptions, notes: list[str]) -> Table:
    """One row for each graph. A file may be named with or without its folder and its ending."""
    keys = match_keys(ids)
    forms = [keys, match_keys([PurePosixPath(each).name for each in ids])]
    table = _read(path, options, keys)
    bare = replace(table, cells=table.cells.map(ending_remover()).astype("string[pyarrow]"))
    name = _id_column(bare if not table.cells.isin(ids).any(axis=None) else table, options, keys.append(forms[1]), [])
    choices = [
        (match_keys(each.cells[name]), form) for each in (table, bare) for form in forms[: 1 + forms[1].is_unique]
    ]
    given, wanted = max(choices, key=lambda pair: pair[1].isin(pair[0]).sum())
    notes.append(
        f"{path}, joined by {name!r}: {np.count_nonzero(~wanted.isin(given)):,} graphs have no row, and "
        f"{np.count_nonzero(~given.isin(wanted)):,} rows have no graph."
    )
    return _aligned(table, name, given, wanted)


def node_table(
    graphs: list[Data], ids: list[str], path: Path, options: ReadOptions, notes: list[str], can_grow: bool
) -> Table:
    """One row for each node of the graphs laid end to end. In a network, a row with no edge is an isolated node."""
    known = match_keys([node for graph in graphs for node in node_ids(graph)])
    table = _read(path, options, known)
    grouping = table.named(GRAPH_COLUMN)[:1]
    name = _id_column(table, options, known, grouping)
    if len(graphs) > 1 and not grouping and not known.is_unique:
        raise InputError(f"The graphs share node ids, so {path} needs a column named graph that holds each graph's id.")
    nodes = match_keys(table.cells[name])
    owners = np.repeat(np.arange(len(graphs)), [graph.num_nodes for graph in graphs])
    if grouping:
        if not (keys := match_keys(ids)).is_unique:
            raise InputError(f"Several graphs have the id {keys[keys.duplicated()][0]!r}, so {path} cannot be joined.")
        cells = table.cells[grouping[0]]
        owner = keys.get_indexer(match_keys(cells.where(cells.isin(ids), cells.map(ending_remover()))))
        table.require(owner >= 0, grouping[0], f"which is not the id of a graph, as {ids[0]!r} is.")
    else:
        owner = np.zeros(len(nodes), int) if len(graphs) == 1 else np.append(owners, -1)[known.get_indexer(nodes)]
    given = pd.MultiIndex.from_arrays([owner, nodes])
    unmatched = ~given.isin(pd.MultiIndex.from_arrays([owners, known]))
    is_total = unmatched[-1] and plain(nodes[-1]) in ("total", "totals", "sum", "grand total")
    table.require(np.arange(len(nodes)) < len(nodes) - is_total, name, "which looks like a row of totals. Remove it.")
    added = unmatched & (owner >= 0) & can_grow
    for place, rows in table.cells[name][added].groupby(owner[added]):
        _add_nodes(graphs[place], rows.tolist())
    known = match_keys([node for graph in graphs for node in node_ids(graph)]) if added.any() else known
    wanted = pd.MultiIndex.from_arrays([np.repeat(np.arange(len(graphs)), [each.num_nodes for each in graphs]), known])
    notes.append(
        f"{path}, joined by {name!r}: {np.count_nonzero(~wanted.isin(given)):,} nodes have no row, and "
        f"{np.count_nonzero(unmatched):,} rows {'became isolated nodes' if added.any() else 'have no node'}."
    )
    return _aligned(replace(table, cells=table.cells.drop(columns=grouping)), name, given, wanted)


def _add_nodes(graph: Data, ids: list[str]) -> None:
    graph.node_id, graph.num_nodes = graph.node_id + ids, graph.num_nodes + len(ids)
    if graph.x is not None:
        graph.x = torch.cat([graph.x, graph.x.new_full((len(ids), graph.x.shape[1]), torch.nan)])


def _natural(name: str) -> list[int | str]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def add_signals(graphs: list[Data], table: Table, options: ReadOptions, notes: list[str], strict: bool) -> list[str]:
    """Make x, and an attribute of each column's name, from a table of nodes. Returns the columns of x.

    Unless `columns` gives their order, they are sorted by name, so that the file's order of columns changes nothing.
    A column that is mostly numbers must be all numbers if `strict`, and otherwise counts as text.
    """
    names = [table.column(name, "columns") for name in options.columns]
    if not names:
        taken = {*(table.find(name) for name in (*options.target, options.split) if name), *table.named(r"(.* )?id")}
        free = [name for name in table.names if name not in taken]
        shares = {name: table.numeric_share(name) for name in free}
        numeric = dict.fromkeys(name for name in free if shares[name] == 1 or (strict and shares[name] > 0.5))
        names = sorted(numeric, key=_natural)
        if text := [name for name in free if name not in numeric]:
            notes.append(f"Node columns that are not numbers, and so not in x: {', '.join(text)}.")
    if not names:
        return []
    remedy = "Fix the cell, or list the columns to use in `columns`."
    x = floats(np.stack([table.numbers(name, remedy) for name in names], 1))
    for graph, rows in zip(graphs, x.split([graph.num_nodes for graph in graphs]), strict=True):
        # Pickle writes a view's whole storage, and would do so again for each column and each graph.
        graph.x = rows.clone()
        columns = dict(zip(names, rows.T, strict=True))
        graph.update({name: each.clone() for name, each in columns.items() if is_free(name) and name not in graph})
    return names
