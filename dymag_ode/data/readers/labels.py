"""Targets and given splits, from a table with one row for each graph or node."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import torch

from dymag_ode.data.options import ReadOptions
from dymag_ode.data.readers.source import floats
from dymag_ode.data.readers.table import NUMBER, Table, loosely
from dymag_ode.errors import InputError

_NO_CLASS = ("", "na", "n/a", "#n/a", "nan", "null", "?")  # "none" and "-" are often classes
_AMOUNT = rf"[(<>=~≤≥$€£ ]*{NUMBER} ?(?:[)%-]|[nµμm]M)?"  # a number as people annotate it
_SWITCHES = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Labels:
    """A row is a graph, or a node of the graphs laid end to end."""

    level: Literal["graph", "node"]
    names: tuple[str, ...]
    values: np.ndarray  # [rows, names] in float64; NaN is missing
    classes: tuple[str, ...]  # if the target is text, `values` index these
    split: list[str] | None

    def attributes(self, rows: slice) -> dict[str, object]:
        """`y`, `y_mask`, `classes` and `split` for one graph."""
        found: dict[str, object] = {}
        if self.split is not None:
            found["split"] = self.split[rows] if self.level == "node" else self.split[rows.start]
        if self.names:
            values = self.values[rows, 0] if self.classes else self.values[rows]
            found["y"] = torch.from_numpy(np.nan_to_num(values, nan=-1)).long() if self.classes else floats(values)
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
    classes = tuple(sorted(dict.fromkeys(named.values()), key=float if numeric else str))
    index = {name: place for place, name in enumerate(classes)}
    return cells.map({name: index[main] for name, main in named.items()}).to_numpy(float, na_value=np.nan), classes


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
        # Measurements such as 12% or <0.5 must not turn into as many classes.
        are_amounts = table.numeric_share(name, _AMOUNT) > 0.5 and (share > 0 or table.cells[name].nunique() > 5)
        if len(names) == 1 and (are_classes or not are_amounts) and not table.missing(name).all():
            values[:, place], classes = _classes(table.cells[name], share == 1)
            continue
        if share == 0:
            table.cells[name] = table.cells[name].str.lower().replace(_SWITCHES)
        values[:, place] = table.numbers(name, "Fix the cell, or leave it empty, or list the value in `unlabelled`.")
    return Labels(level, tuple(names), values, classes, split)
