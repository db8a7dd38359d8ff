"""Read targets and given splits from a table with one row for each graph or node."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import torch

from dymag_ode.errors import InputError
from dymag_ode.io.contents import floats
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.tables.table import NUMBER, Table, loosely

_NO_CLASS = ("", "na", "n/a", "#n/a", "nan", "null", "?")  # "none" and "-" are often classes
_NOT_MEASURED = r"n\.?[dta]\.?|n/[dt]|not (?:determined|tested|measured|available)|missing|-+|[–—.]"  # among numbers
_ERROR = rf" ?\(?(?:±|\+/-|\+-) ?{NUMBER}\)?"
_UNIT = r" ?(?:%|°[CF]?|[fpnµμum]M|[a-zA-Zµμ]+/[a-zA-Zµμ]+)| (?:[a-zA-Zµμ°Å]{1,4}|days|hours|years)"
_ANY_UNIT = r" ?[a-zA-Zµμ%°Å].*"
# A number as people annotate it: <5, 5.1 ± 0.2, 5.1 (0.2), 5.1 nM, 5.1*
_AMOUNT = rf"(?:[(<>=~≈≤≥$€£ ]|ca\.)*{NUMBER}(?:{_ERROR}| ?\({NUMBER}\))?(?:{_UNIT})?(?: ?[)*-])?"
_REMEDY = "Write every value as a plain number in one unit, or list those to leave out in `unlabelled`."
_FEW_GROUPS = 5  # such as <5 and >5, or the doses 1 mg and 10 mg
_FEW_CODES = 20
_SWITCHES = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Labels:
    """A row is a graph, or a node of the graphs laid end to end."""

    level: Literal["graph", "node"]
    names: tuple[str, ...]
    values: np.ndarray  # [rows, names] in float64; NaN is missing
    classes: tuple[str, ...]  # if the target is text, `values` index these
    split: list[str] | None

    @cached_property
    def _needs_float64(self) -> bool:
        """Whether these are whole numbers, and so perhaps classes, of which float32 would merge some."""
        known = np.unique(self.values[np.abs(self.values) < 1e38])
        return not (known % 1).any() and len(np.unique(known.astype(np.float32))) < len(known)

    def attributes(self, rows: slice) -> dict[str, object]:
        """`y`, `y_mask`, `classes` and `split` for one graph."""
        found: dict[str, object] = {}
        if self.split is not None:
            found["split"] = self.split[rows] if self.level == "node" else self.split[rows.start]
        if self.names:
            values = self.values[rows, 0] if self.classes else self.values[rows]
            if self.classes:
                found["y"] = torch.from_numpy(np.nan_to_num(values, nan=-1)).long()
            else:
                found["y"] = torch.tensor(values) if self._needs_float64 else floats(values)
            found["y_mask"] = torch.from_numpy(~np.isnan(values))
        return found | ({"classes": self.classes} if self.classes else {})


def main_spellings(names: pd.Series) -> dict[str, str]:
    """For each name, the first that is the same word. Short codes keep their case: Aa and AA are two genotypes."""
    first: dict[str, str] = {}
    keys = zip(names, loosely(names), strict=True)
    return {name: first.setdefault(key if len(name) > 2 else name, name) for name, key in keys}


def _classes(cells: pd.Series, numeric: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Class indices and names. A word that is typed in several ways is one class, under its commonest spelling."""
    names = cells[~cells.str.lower().isin(_NO_CLASS)].value_counts().index.to_series()
    named = main_spellings(names)
    classes = tuple(sorted(dict.fromkeys(named.values()), key=(lambda name: (float(name), name)) if numeric else str))
    index = {name: place for place, name in enumerate(classes)}
    return cells.map({name: index[main] for name, main in named.items()}).to_numpy(float, na_value=np.nan), classes


def _are_long_codes(cells: pd.Series) -> bool:
    """Whole numbers with more digits than a float holds are names, if they are few or a float would merge them."""
    if not (cells.str.len().gt(15).any() and cells.str.fullmatch("-?[0-9]+").all()):
        return False
    names = cells.unique().tolist()
    return len(names) <= _FEW_CODES or len(set(map(float, names))) < len(names)


def _are_amounts(table: Table, name: str) -> bool:
    """Whether a column holds measurements, even if a unit, a bound or a word is among them."""
    known = table.rows(~table.missing(name) & ~_not_measured(table.cells[name]))
    cells = known.cells[name]
    if not len(cells) or _are_long_codes(cells):
        return False
    if (share := known.numeric_share(name)) > 0.5 or _have_errors_or_units(known, name):
        return True
    if known.numeric_share(name, _AMOUNT) > 0.5:
        return share > 0 or cells.nunique() > min(_FEW_GROUPS, len(cells) // 2)
    # A word such as "inactive" may fill most of the rows, but it is only one of the values.
    distinct = known.rows(~cells.duplicated().to_numpy(bool))
    share = distinct.numeric_share(name, _AMOUNT)
    has_fractions = distinct.numeric_share(name, r"[-+<>]?[0-9]*[.,][0-9]+.*") > 0
    return share >= 0.5 and (has_fractions or share * len(distinct.cells) > 2)


def _have_errors_or_units(known: Table, name: str) -> bool:
    """Any word after a fraction may be a unit. Classes such as "1.1 Oxidases" repeat, and differ in their words."""
    cells = known.cells[name]
    if known.numeric_share(name, f"{NUMBER}{_ERROR}.*") > 0.5:
        return True
    if (
        known.numeric_share(name, rf"{NUMBER}{_ANY_UNIT}") <= 0.5
        or not cells.str.match(r"[-+]?[0-9]*[.,][0-9]+ ?[^0-9,.]").any()
    ):
        return False
    return _units(cells).nunique() == 1 or 2 * cells.nunique() > len(cells)


def _units(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^[<>=~≤≥− ]*(?:{NUMBER}) ?", "", regex=True)


def _not_measured(cells: pd.Series) -> np.ndarray:
    return cells.str.lower().str.fullmatch(f"(?:{_NOT_MEASURED})").to_numpy(bool)


def _bare_numbers(cells: pd.Series) -> pd.Series:
    """Measurements without their ± errors, and without a unit that all of them share."""
    cells = cells.mask(_not_measured(cells), "").str.replace(_ERROR, "", regex=True)
    units = _units(cells[cells.str.match(f"−?{NUMBER}")]).unique()
    if len(units) == 1 and re.fullmatch(_ANY_UNIT, units[0]):
        return cells.str.removesuffix(units[0]).str.strip()
    return cells


def read_labels(
    tables: dict[Literal["graph", "node"], list[Table]], options: ReadOptions, are_classes: bool = False
) -> Labels | None:
    """From the first of the tables that has the wanted columns."""
    wanted = [*options.target, *filter(None, [options.split])]
    if not wanted:
        return None
    choices = [(level, table) for level, group in tables.items() for table in group]
    if not choices:
        raise InputError(f"The data has no column {wanted[0]!r}. Give a table that holds it as `nodes` or `graphs`.")
    level, table = next((choice for choice in choices if choice[1].find(wanted[0])), choices[0])
    names = [table.column(name, "target") for name in options.target]
    split = loosely(table.cells[table.column(options.split, "split")]).tolist() if options.split else None
    cells = table.cells[names]
    table = replace(table, cells=cells.mask(cells.isin(options.unlabelled), ""))
    values = np.empty((len(cells), len(names)))
    classes: tuple[str, ...] = ()
    for place, name in enumerate(names):
        share = table.numeric_share(name)
        are_amounts = _are_amounts(table, name)
        if len(names) == 1 and (are_classes or not are_amounts) and not table.missing(name).all():
            values[:, place], classes = _classes(table.cells[name], share == 1)
            continue
        if are_amounts and share < 1:
            table.cells[name] = _bare_numbers(table.cells[name])
        elif share == 0:
            table.cells[name] = table.cells[name].str.lower().replace(_SWITCHES)
        values[:, place] = table.numbers(name, _REMEDY)
    return Labels(level, tuple(names), values, classes, split)
