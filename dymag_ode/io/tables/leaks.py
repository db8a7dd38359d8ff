"""Find columns of x that would make a score too good: copies of the target, row numbers, and a drawing's colours."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from dymag_ode.io.tables.table import Table

# Whole numbers that take no more values than this may be classes or counts, and only the user knows which.
FEW_VALUES = 20
_CHANCE = 0.05  # a fit counts if shuffled rows would give one, in any column, less often than this
_EXACT = 2e-5  # the share of a copy's variance that the target may leave unexplained
_ROUNDED = 2e-3  # the same for a copy that was rounded
_UNNAMED = r"column 1|Unnamed: 0(\.\d+)*|\.\.\.1"  # a first column with no name, as we, pandas and R's readr call it
_COUNTER = r"index|level_0|X(\.\d+)?|(?i:row[ ._]?(names?|number|num|no)?)"
_COLOUR, _SHAPE = {"r", "g", "b"}, {"size", "x", "y"}


def is_row_number(table: Table, name: str) -> bool:
    """Whether pandas or R wrote this column to number the rows, which may have been sorted or filtered since."""
    is_unnamed = re.fullmatch(_UNNAMED, name)
    if not (is_unnamed or re.fullmatch(_COUNTER, name)) or (name == "X" and "Y" in table.names):
        return False
    cells = table.cells[name][~table.missing(name)]
    if not cells.str.fullmatch("[0-9]{1,18}").all():
        return False
    if name == "X":  # R's name for them, but also that of many a measurement
        return sorted(map(int, cells)) == list(range(1, len(cells) + 1))
    return bool(is_unnamed) or cells.is_unique


def drawing_columns(names: Sequence[str], is_graph_file: bool) -> list[str]:
    """Gephi's colour, size and position. In a plain table, a colour alone is more likely a measurement."""
    needed = _COLOUR if is_graph_file else _COLOUR | _SHAPE
    if not needed <= {name.casefold() for name in names}:
        return []
    return [name for name in names if name.casefold() in {*_COLOUR, *_SHAPE, "z"}]


def target_copies(x: np.ndarray, targets: np.ndarray, are_classes: bool, sizes: Sequence[int] | None) -> list[int]:
    """The columns of x `[nodes, columns]` that only restate one of `targets` `[rows, targets]`.

    A row is a node; or a graph, if `sizes` gives each graph's count of nodes. NaN is a missing value.
    """
    columns = dict(enumerate(x.T))
    if sizes is not None and x.size:
        filled = np.flatnonzero(sizes)
        starts, targets = (np.cumsum(sizes) - sizes)[filled], targets[filled]
        low, high = np.fmin.reduceat(x, starts), np.fmax.reduceat(x, starts)
        columns = {place: low[:, place] for place in np.flatnonzero(~(low < high).any(0)).tolist()}
    copies: set[int] = set()
    for target in targets.T if columns and x.size else ():
        known = np.isfinite(target)
        values, classes = np.unique(target[known], return_inverse=True)
        has_classes = are_classes or (len(values) <= FEW_VALUES and not (values % 1).any())
        one_hot = {}  # for each column that marks a single class, that class
        for place, whole in columns.items():
            column = whole[known].astype(float)
            rows = np.isfinite(column)
            column, index = column[rows], classes[rows]
            if not len(column) or not np.ptp(column) or not np.ptp(index):
                continue
            codes = _codes(column, index) if has_classes else None
            is_code = codes is not None and len(np.unique(codes)) == len(codes)
            if is_code and _beats_chance(index, x.shape[1], any_order=True):
                copies.add(place)
            elif codes is not None and np.count_nonzero(codes) == 1 and _beats_chance(index, x.shape[1], True):
                one_hot[place] = index[np.abs(column).argmax()]
            elif not are_classes and _is_rescaled(column, values[index]) and _beats_chance(index, x.shape[1], False):
                copies.add(place)
        if len(set(one_hot.values())) >= len(values) - 1:
            copies.update(one_hot)
    return sorted(copies)


def _codes(column: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """The column's value in each class that occurs, or None if it varies within a class."""
    codes = np.full(classes.max() + 1, np.nan)
    codes[classes] = column
    return codes[~np.isnan(codes)] if (codes[classes] == column).all() else None


def _beats_chance(classes: np.ndarray, columns: int, any_order: bool) -> bool:
    """Whether few orders of the rows would fit as well. With `any_order`, equally large classes may swap codes."""
    counts = np.bincount(classes)
    swaps = gammaln(np.bincount(counts)[1:] + 1).sum() if any_order else np.log(2)
    return bool(gammaln(counts + 1).sum() + swaps - gammaln(len(classes) + 1) < np.log(_CHANCE / columns))


def _is_rescaled(column: np.ndarray, target: np.ndarray) -> bool:
    """Whether the column is the target in other units, which may be logarithmic, as pIC50 is to IC50."""
    pairs = [(column, target)]
    if target.min() > 0:
        pairs.append((column, np.log(target)))
    if column.min() > 0:
        pairs.append((np.log(column), target))
    return any(_is_linear(*pair) for pair in pairs)


def _is_linear(column: np.ndarray, target: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        centred, target = column - column.mean(), target - target.mean()
        residual = centred - target * (target @ centred) / (target @ target)
        unexplained = (residual @ residual) / (centred @ centred)
    if not _EXACT < unexplained <= _ROUNDED:
        return bool(unexplained <= _EXACT)
    # Rounding moves some values by about half of the last digit, and none by more.
    decimals = next((count for count in range(7) if np.allclose(column.round(count), column, 2e-7, 0)), None)
    return decimals is not None and 0.35 <= np.abs(residual).max() * 10**decimals <= 0.7
