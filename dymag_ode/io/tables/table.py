"""Hold a table as text cells, find its columns by name, and parse them as numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dymag_ode.errors import InputError, suggest

SPREADSHEET_ERROR = r"#(?:N/A|DIV/0!|REF!|VALUE!|NUM!|NULL!|NAME\?)"
NUMBER = r"[-+]?(?:[0-9]+(?:[.,][0-9]+)*\.?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
_PLAIN_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}(?:%s[0-9]{3})+"
_PLAIN_DIGITS = str.maketrans("−–＋－，．０１２３４５６７８９", "--+-,.0123456789")
_ID_NAMES = (
    r"id|(node|graph|vertex|mol|molecule|compound) ?id|node|graph|vertex|file(name)?",
    r"(.* )?(c|chembl|pdb|zinc|drug)?id",
    r"(.* )?name|title|molecule|compound|gene|protein",
)


def plain(name: str) -> str:
    """A column's name without its letter case and punctuation."""
    return re.sub(r"[\W_]+", " ", name.casefold()).strip()


def alike(name: str, names: Sequence[str]) -> list[str]:
    """The name if it is there; or else those that differ from it only in letter case, spaces and punctuation."""
    if name in names:
        return [name]
    return [each for each in names if plain(each).replace(" ", "") == plain(name).replace(" ", "")]


def loosely(cells: pd.Series) -> pd.Series:
    """Text without what differs when people type one word twice: letter case, width, encoding and a full stop."""
    return cells.str.normalize("NFKC").str.casefold().str.removesuffix(".")


def id_columns(names: Iterable[str]) -> list[str]:
    """The names that suggest ids, the likeliest first, whatever the order of the columns."""
    names = sorted(names, key=lambda name: (plain(name) != "id", plain(name)))
    return list(dict.fromkeys(name for form in _ID_NAMES for name in names if re.fullmatch(form, plain(name))))


def match_keys(ids: Sequence[str] | pd.Series | pd.Index) -> pd.Index:
    """Ids in the form in which they are compared: an accent is the same however Unicode spells it."""
    keys = pd.Index(ids, dtype="string[pyarrow]")
    return keys if "".join(keys.tolist()).isascii() else keys.str.normalize("NFC")


@dataclass
class Table:
    """Stripped text cells. The index says where each row came from, in `unit`s."""

    cells: pd.DataFrame
    path: Path
    decimal: str | None = None
    unit: str = "line"
    has_header: bool = True
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self.cells.columns.tolist()

    def rows(self, which: np.ndarray) -> Table:
        return replace(self, cells=self.cells.iloc[which])

    def place(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.cells.index[row]}"

    def find(self, name: str) -> str | None:
        """The column that a user means by this name or number."""
        if name in self.cells:
            return name
        if len(found := alike(name, self.names)) > 1:
            raise InputError(f"{self.path} has {len(found)} columns that {name!r} could mean: {found}. Spell one out.")
        if not found and name.isdecimal() and 0 < int(name) <= len(self.names):
            return self.names[int(name) - 1]
        return found[0] if found else None

    def column(self, name: str, option: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"`{option}` is {name!r}, but {self.path} has no such column. {suggest(name, self.names)}")
        return found

    def named(self, pattern: str) -> list[str]:
        return [name for name in self.names if re.fullmatch(pattern, plain(name))]

    def missing(self, name: str) -> np.ndarray:
        return self.cells[name].str.lower().isin(MISSING).to_numpy(bool)

    def _digits(self, name: str) -> pd.Series:
        """A column with typeset minus signs, full-width digits and spaces between thousands in their plain form."""
        text = self.cells[name]
        if text.str.contains("[−–\xa0\u2009\u202f＋-９]").any():
            text = text.str.replace("[\xa0\u2009\u202f]([0-9]{3})", r"\1", regex=True)
            text = text.str.translate(_PLAIN_DIGITS).astype("string[pyarrow]")
        return text

    def numeric_share(self, name: str, form: str = NUMBER) -> float:
        """The share of a column's values that are numbers."""
        if len(self.cells) and self.cells[name].str.fullmatch(form).all():
            return 1.0
        return self._digits(name).str.fullmatch(form).sum() / max(np.count_nonzero(~self.missing(name)), 1)

    def require(self, good: np.ndarray, name: str, problem: str) -> None:
        """Raise for the first row that is not good."""
        if not good.all():
            row = int(good.argmin())
            value = self.cells[name].iloc[row]
            shown = f"{value!r:.80}" if value else "empty"
            raise InputError(f"{self.place(row)}: column {name!r} is {shown}, {problem}")

    def numbers(self, name: str, remedy: str = "Fix the cell, or leave it empty.") -> np.ndarray:
        """A column in float64, with NaN where a value is missing."""
        text = self.cells[name]
        if self.decimal == "," or not text.str.fullmatch(_PLAIN_NUMBER).all():
            text = self._plain_numbers(name, remedy)
        values = text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan, copy=True)
        self.require(~np.isinf(values), name, f"which is not a finite number. {remedy}")
        return values

    def _plain_numbers(self, name: str, remedy: str) -> pd.Series:
        """A column with a decimal point, no marks between thousands, and nan where a value is missing."""
        text = self._digits(name)
        decimal = self.decimal or self._decimal_mark(name, text)
        grouping = "." if decimal == "," else ","
        if text.str.contains(grouping, regex=False).any():
            grouped = text.str.fullmatch(_THOUSANDS % re.escape(grouping) + f"(?:{re.escape(decimal)}[0-9]*)?")
            stray = text.str.contains(grouping, regex=False) & ~grouped
            self.require(~stray.to_numpy(bool), name, f"not a number with the decimal mark {decimal!r}. {remedy}")
            text = text.str.replace(grouping, "", regex=False)
        if decimal == ",":
            text = text.str.replace(",", ".", regex=False)
        good = text.str.fullmatch(_PLAIN_NUMBER).to_numpy(bool)
        self.require(good | self.missing(name), name, f"which is not a finite number. {remedy}")
        return text.where(good, "nan")

    def _decimal_mark(self, name: str, text: pd.Series) -> str:
        commas = text.str.contains(",", regex=False).to_numpy(bool)
        if not commas.any() or text[commas].str.contains(r",.*[.,]").any():
            return "."
        if text[commas].str.fullmatch(_THOUSANDS % ",").all():
            self.require(~commas, name, "whose comma may mark decimals or thousands. Set `decimal` to ',' or '.'.")
        return ","


def attribute_table(records: Sequence[Mapping[str, Any]], places: Sequence[Any], path: Path, unit: str) -> Table:
    """The attributes that a format stores on each node, edge or molecule, as a table."""
    rows = [
        {name: str(value + 0 if isinstance(value, bool) else value).strip() for name, value in record.items()}
        for record in records
    ]
    cells = pd.DataFrame(rows, index=pd.Index(places, tupleize_cols=False)).fillna("").astype("string[pyarrow]")
    return Table(cells, path, unit=unit)
