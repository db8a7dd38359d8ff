"""Refuse adjacency matrices and adjacency lists, which would otherwise be misread as edge lists."""

import re

import numpy as np
import pandas as pd

from dymag_ode.errors import InputError
from dymag_ode.io.networks.edge_header import is_edge_header
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.tables.table import NUMBER, Table

_CORNER = 50  # rows and columns of a table that are enough to tell a matrix


def _numbers(cells: np.ndarray) -> np.ndarray | None:
    """The cells as numbers, where an empty one is 0; None if any is a word."""
    text = (
        pd.Series(cells.ravel(), dtype=object).str.replace(",", ".").replace(["", "-", "NA", "nan", "NaN", "inf"], "0")
    )
    values = pd.to_numeric(text, errors="coerce").to_numpy(float).reshape(cells.shape)
    return None if np.isnan(values).any() else values


def _is_symmetric(values: np.ndarray) -> bool:
    """A path whose weights count up, as in 1 2 3, 2 3 4 and 3 4 5, is symmetric only by chance."""
    size = min(values.shape)
    square = values[:size, :size]
    return size > 2 and np.allclose(square, square.T) and (size > 3 or square[0, 2] != square[1, 1] or not square[1, 1])


def _are_entries(values: np.ndarray) -> bool:
    """Whether a square of numbers is more like a matrix than like as many edges."""
    is_typical = _is_symmetric(values) or not values.diagonal().any() or np.isin(values, (0, 1)).all()
    return len(values) > 4 or (len(values) > 2 and bool(is_typical))


def _counts_up(labels: np.ndarray) -> bool:
    return labels[0] in ("0", "1") and [*labels] == [str(int(labels[0]) + place) for place in range(len(labels))]


def _is_matrix(table: Table, has_ends: bool) -> bool:
    """With names above the columns, before the rows, both or neither. Given `ends`, only a clear case counts."""
    grid = table.cells.iloc[:_CORNER, :_CORNER].to_numpy(object)
    rows, columns = len(table.cells) + table.has_header, len(table.names)
    if table.has_header:
        stems = {re.sub(r"\d+|(?<=.)[A-Z]$", "", name) for name in table.names[1:]}
        if is_edge_header(table.names) and (len(stems) > 1 or rows < 4):  # but node1, node2, node3 may name nodes
            return False
        grid = np.vstack([np.array(table.names[:_CORNER], object), grid[: _CORNER - 1]])
    if abs(rows - columns) > 1:  # a table of 0 and 1 between two sets of nodes
        values = _numbers(grid) if min(rows, columns) > 2 and rows <= _CORNER and not has_ends else None
        return values is not None and bool(np.isin(values, (0, 1)).all())
    is_named = not re.fullmatch(NUMBER, grid[0, 0])
    above = rows > columns or (is_named and rows == columns)
    before = rows < columns or (is_named and rows == columns)
    if (above or before) and not is_named and not _counts_up(grid[0] if above else grid[:, 0]):
        return False
    if (values := _numbers(grid[int(above) :, int(before) :])) is None or min(values.shape) < 2:
        return False
    if above and before and set(grid[0, 1:]) == set(grid[1:, 0]) and grid[0, 1] != "0":
        return True
    if has_ends:
        return _is_symmetric(values)
    if len(values) == 2 and values[0, 1] != values[1, 0]:
        return False
    ids = values[:, : 1 if before else 2]  # in an edge list, these would be ends
    return _are_entries(values) or bool((ids % 1).any() or (ids < 0).any())


def refuse_matrix(table: Table, options: ReadOptions) -> None:
    if not options.format and _is_matrix(table, bool(options.ends)):
        raise InputError(
            f"{table.path} looks like a matrix, with a row and a column for each node, and a matrix is read only from "
            "Matrix Market. Save it as .mtx, as scipy.io.mmwrite does, or write a row for each edge under the header "
            "source,target,weight."
        )


def refuse_adjacency_list(table: Table) -> None:
    """In such a list, each row is a node and then all of its neighbours."""
    if len(table.names) < 3 or not table.cells.iloc[:, -1].eq("").any() or not table.cells.iloc[:, 0].is_unique:
        return
    ends, others = (set(part.to_numpy().ravel()) - {""} for part in (table.cells.iloc[:, :2], table.cells.iloc[:, 2:]))
    if 2 * len(others & ends) > len(others):
        raise InputError(
            f"{table.path} has rows of different lengths that are made of node ids, as an adjacency list has. "
            "Write a row for each edge, as networkx.write_edgelist does. Only if each row is one edge, set `ends`."
        )
