"""Decide whether an edge list's first row is a header, and which columns hold an edge's two nodes."""

import re
from dataclasses import replace

import numpy as np

from dymag_ode.errors import InputError
from dymag_ode.io.tables.delimited import name_columns
from dymag_ode.io.tables.table import NUMBER, Table, plain

_ENDS = (
    ("source|src|from|origin|sender|pre|parent", "target|tgt|dst|dest|destination|to|receiver|recipient|post|child"),
    ("start", "end"),
    ("head", "tail"),
)
_AFFIX = r"(?: ?(?:n|node|vertex))?(?: ?(?:id|name))?"
_STEM = r"(?:node|vertex|id|gene|protein|interactor) ?"
_END_FORMS = [
    *([re.compile(f"(?:node ?)?(?:{end}){_AFFIX}") for end in pair] for pair in _ENDS),
    [re.compile(_STEM + "[1a]"), re.compile(_STEM + "[2b]")],
]
ROW_NAMES = r"column 1|unnamed 0( \d+)?"  # the column that pandas and R write before the user's own


def named_ends(names: list[str]) -> list[str] | None:
    """The two columns whose names say that they are an edge's ends."""
    plains = {name: plain(name) for name in sorted(names, key=len)}
    for pair in _END_FORMS:
        found = [[name for name, bare in plains.items() if form.fullmatch(bare)] for form in pair]
        if all(found):
            return [found[0][0], found[1][0]]
    return None


def is_edge_header(names: list[str]) -> bool:
    return named_ends(names) is not None


def _are_column_numbers(names: list[str]) -> bool:
    """pandas calls columns 0, 1, 2 if they have no names."""
    return len(names) > 1 and names == [str(place) for place in range(len(names))]


def _counts_the_rest(table: Table) -> bool:
    """Whether the first row may give the numbers of nodes and of edges, as many programs' input does."""
    nodes, edges = table.cells.iloc[0, :2]
    if len(table.names) > 2 or edges != str(len(table.cells) - 1) or not nodes.isdecimal() or int(nodes) >= int(edges):
        return False
    ids = set(table.cells.iloc[1:].to_numpy().ravel())
    return edges not in ids and len(ids) == int(nodes) > 2


def _starts_with_names(table: Table) -> bool:
    """Whether a first row that has none of the usual names is a header all the same."""
    first, rest = table.cells.iloc[0].tolist(), table.rows(np.arange(1, min(len(table.cells), 1000)))
    if not len(rest.cells):
        return False
    if not first[0] and _are_column_numbers(first[1:]) and rest.cells.iloc[:, 0].str.isdecimal().all():
        return True
    if _counts_the_rest(table):
        raise InputError(
            f"{table.place(0)}: this row may count {first[0]} nodes and {first[1]} edges, or be an edge. "
            "Set `header` to true to skip it, or to false."
        )
    are_numbers = _are_column_numbers(first)
    if not are_numbers and any(re.fullmatch(NUMBER, cell) for cell in first):
        return False
    for rows in (rest.cells, table.cells.iloc[1:]):  # the first rows nearly always settle it
        if any(rows[name].isin(first[:2]).any() for name in table.names[:2]):
            return False
    if are_numbers and not any(rest.numeric_share(name) for name in table.names[:2]):
        return True
    if not are_numbers and any(rest.numeric_share(name) == 1 for name in table.names):
        return True
    raise InputError(
        f"{table.place(0)}: {first[0]!r} and {first[1]!r} come up nowhere else, so this row may be a header "
        "or an edge. Set `header` to true or false, or name the columns source and target."
    )


def with_header(table: Table, header: bool | None) -> Table:
    """The table under its header, if it has one. Columns that pandas only numbered count as having no names."""
    if not table.has_header and (_starts_with_names(table) if header is None else header):
        table = name_columns(table)
    own = table.cells.columns.drop(row_names(table)).tolist()
    return replace(table, has_header=False) if _are_column_numbers(own) else table


def row_names(table: Table) -> list[str]:
    """The columns that only number or name the rows. An unnamed column of a table with just two is an end."""
    names = table.named(ROW_NAMES)
    return names if len(table.names) - len(names) >= 2 and all(table.cells[name].is_unique for name in names) else []
