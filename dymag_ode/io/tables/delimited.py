"""Find the separator and the header of a text table, and parse it with Arrow or pandas."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from dymag_ode.errors import InputError
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.tables.table import NUMBER, SPREADSHEET_ERROR, Table

# CleverCSV and DuckDB's sniffer read fewer tables as people save them: about 100 of 140 variants, against our 123.
# Neither knows R's row names, and DuckDB does not split at spaces.
SEPARATORS: tuple[str, ...] = ("\t", ";", ",", "|", " ")
_SAMPLE = 200  # lines that decide the layout
_TITLE = 30  # rows that may stand above the header, besides comments
COMMENT = r"[#%](?:[ \t#%=*-]|$)|```|\"?sep=.\"?$"  # "#python" may be an id

Row = list[str]
IsHeader = Callable[[Row], bool]


class TableLayout(NamedTuple):
    separator: str
    rows: dict[int, Row]  # the first rows that are neither empty nor comments, by line
    header: int | None  # the line whose names were recognised


def split_row(line: str, separator: str) -> Row:
    line = " ".join(line.split()) if separator == " " else line
    line = line.replace("\0", "").replace("\n", " ")
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)] if line else []
    line = line[: csv.field_size_limit()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _first_lines(text: str) -> list[str]:
    """A row whose quoted cells hold line breaks stands whole at its first line, and its other lines are empty."""
    lines = text[: 2**22].removesuffix("\n").split("\n", _SAMPLE)[:_SAMPLE]
    for place, line in enumerate(lines):
        if line.count('"') % 2 and re.search(r'(?:^|[\t;,| ])"', line) and not re.match(COMMENT, line):
            end = next((end for end in range(place + 1, len(lines)) if _ends_quoted_row(lines[end])), None)
            if end is not None:
                lines[place : end + 1] = ["\n".join(lines[place : end + 1])] + [""] * (end - place)
    return lines


def _ends_quoted_row(line: str) -> bool:
    return bool(line.count('"') % 2 and re.search(r'"(?:$|[\t;,| ])', line))


def _width(row: Row) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _usual_width(rows: dict[int, Row]) -> int:
    widths = Counter(_width(row) for row in reversed(rows.values()))
    return widths.most_common(1)[0][0] if rows else 0


def _layout(lines: list[str], separator: str, is_header: IsHeader) -> TableLayout:
    split = {place: row for place, line in enumerate(lines, 1) if any(row := split_row(line, separator))}
    rows = {place: row for place, row in split.items() if not re.match(COMMENT, lines[place - 1].strip())}
    last = list(rows)[:_TITLE][-1] if rows else len(lines)
    for place, row in split.items():
        names = row if place in rows else split_row(lines[place - 1].lstrip("#% \t"), separator)
        if place > last or not names or re.fullmatch(NUMBER, names[0]) or not is_header(names):
            continue
        below = {line: cells for line, cells in rows.items() if line > place}
        if place not in rows and not (_width(names) == _usual_width(below) and len(below) == len(rows)):
            continue  # a comment is the header only if it has the table's shape, and comes before it
        # Nodes may be called "from" and "to", but then they tend to come up again.
        reused = {cell for cells in below.values() if cells != row for cell in cells}.intersection(names) - {""}
        fits = _width(names) > 1 or _usual_width(below) <= 1
        if fits and not (reused and not is_header([name for name in names if name not in reused])):
            return TableLayout(separator, {place: names, **below}, place)
    return TableLayout(separator, rows, None)


def find_layout(text: str, is_header: IsHeader, separator: str | None, separators: tuple[str, ...]) -> TableLayout:
    """The separator under which a header is recognised, or else the first that splits most rows."""
    lines = [line[: csv.field_size_limit()] for line in _first_lines(text)]
    layouts = [_layout(lines, each, is_header) for each in (separator or separators)]
    splitting = [each for each in layouts if 2 * sum(len(row) > 1 for row in each.rows.values()) >= len(each.rows) > 0]
    headed = [each for each in splitting if each.header]
    headed = headed or [each for each in layouts if each.header and not any(len(row) > 1 for row in each.rows.values())]
    if headed:
        return min(headed, key=lambda each: len(each.rows[each.header or 0]) < _usual_width(each.rows))
    for each in splitting:
        # "1 2<tab>3" and "a b 0,5" are separated by white space, though another separator splits them too.
        spaced = rf"{NUMBER} +{NUMBER}" + r"|\S+\s+\S+\s+[-+]?[0-9]+" * (each.separator == ",")
        if separator or not all(re.fullmatch(spaced, row[0]) for row in list(each.rows.values())[-3:]):
            return each
    return layouts[-1]


def _first_row(layout: TableLayout) -> int:
    """The line of the first row that is not part of a title."""
    width = _usual_width(layout.rows)
    seen = Counter(cell for row in layout.rows.values() for cell in set(row))
    for place, row in layout.rows.items():
        filled = list(filter(None, row))
        is_full = _width(row) == width and len(filled) >= min(width, 2)
        names_nodes = len(filled) > 1 and all(seen[cell] > 1 and not re.fullmatch(NUMBER, cell) for cell in filled[1:])
        if is_full or names_nodes or seen[filled[0]] > 1 or re.fullmatch(NUMBER, filled[0]):
            return place
    return next(iter(layout.rows))


def _with_row_names(layout: TableLayout, lines: list[str]) -> TableLayout:
    """R's write.table names every column but the first, which names the rows. That one gets an empty name."""
    width = _usual_width(layout.rows)
    top = layout.header or max((place for place, row in layout.rows.items() if _width(row) < width), default=0)
    names = layout.rows.get(top, [])
    below = {place: row for place, row in layout.rows.items() if place > top}
    firsts = [row[0] for row in below.values()]
    if len(names) < 2 or not below or len(set(firsts)) < len(firsts):
        return layout
    if any(len(row) != len(names) + 1 for row in below.values()) or not any(row[-1] for row in below.values()):
        return layout
    is_first = layout.header or top == next(iter(layout.rows))
    are_quoted = all(lines[place - 1].startswith('"') for place in (top, *below)) and lines[top - 1].endswith('"')
    # Without quotation marks, the header may just as well lack its last name, or be a title.
    counts = [[str(first + place) for place in range(len(firsts))] for first in (0, 1)]
    are_default = re.fullmatch(r"V1 V2( V\d+)*", " ".join(names))
    is_indented = lines[top - 1].startswith(" ") and lines[min(below) - 1].startswith("0 ")  # as pandas writes it
    are_apart = layout.header and not {row[1] for row in below.values()}.intersection(firsts)
    are_counted = firsts in counts and (
        are_default or is_indented or are_apart or (layout.header and len(firsts) >= 10)
    )
    if (is_first and (are_quoted or are_counted)) or (names == firsts and not re.fullmatch(NUMBER, names[0])):
        return TableLayout(layout.separator, {top: ["", *names], **below}, top)
    return layout


def read_table(
    text: str, path: Path, options: ReadOptions, is_header: IsHeader, separators: tuple[str, ...] = SEPARATORS
) -> Table:
    """Parse a table. If no row is recognised as its header, its columns are numbered and its first row is kept."""
    layout = find_layout(text, is_header, options.separator, separators)
    if not layout.rows:
        raise InputError(f"{path} has no rows in its first {_SAMPLE} lines, only comments or separators.")
    lines = _first_lines(text)
    layout = _with_row_names(layout, lines)
    start = layout.header + 1 + lines[layout.header - 1].count("\n") if layout.header else _first_row(layout)
    names = layout.rows[layout.header] if layout.header else []
    width = max(len(row) for place, row in layout.rows.items() if place >= (layout.header or start))
    body = "".join(text.split("\n", start - 1)[start - 1 :])
    if any(mark in body for mark in ("#", "%", "```")):
        numbered = any(re.fullmatch(NUMBER, row[0]) for row in layout.rows.values()) and not re.search(
            r"(?m)^[^#%\n]+[\s,;]#\w", body[: 2**20]
        )
        comment = f"(?!{SPREADSHEET_ERROR})[#%]|```" if numbered else COMMENT
        body = re.sub(f"(?m)^ *(?:{comment}).*", "", body)
    cells = _parse(body, path, layout.separator, width, start)
    above = sum(place < start for place in layout.rows) - bool(layout.header)
    table = Table(cells, path, options.decimal, has_header=False, notes=[f"Skipped {above} title lines."] * (above > 0))
    return name_columns(table, names) if layout.header else table


def _regular_cells(body: str, separator: str, width: int) -> pd.DataFrame | None:
    """Arrow is several times faster than pandas, but takes only rows of one width, and reads quotes differently."""
    if '"' in body or not separator.isascii() or (separator == " " and any(gap in body for gap in ("\t", "  ", "\n "))):
        return None
    names = [str(place) for place in range(width)]
    try:
        return arrow_csv.read_csv(
            pa.py_buffer(body.lstrip(" ").encode()),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    except pa.ArrowInvalid:
        return None


def _any_cells(body: str, path: Path, separator: str, width: int, start: int) -> pd.DataFrame:
    try:
        return pd.read_csv(
            # A first row of the full width makes pandas refuse a longer one, instead of cutting it short.
            io.BytesIO((separator.join("x" * (width + 1)) + "\n" + body).encode()),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            dtype="string[pyarrow]",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        line = re.search(r"(line|row) (\d+)", str(error))
        where = f", line {int(line[2]) + start - 1 - (line[1] == 'line')}" if line else ""
        cause = "a quotation mark is never closed" if "EOF" in str(error) else "the row has more cells than those above"
        raise InputError(f"{path}{where}: {cause}. Fix the row, or set `separator`.") from None


def _parse(body: str, path: Path, separator: str, width: int, start: int) -> pd.DataFrame:
    """The rows that are not empty, indexed by line."""
    body = body.replace("\0", "")
    if (cells := _regular_cells(body, separator, width)) is None:
        cells = _any_cells(body, path, separator, width, start)
    lines = np.arange(start, start + len(cells))
    if '"' in body and body.rstrip("\n").count("\n") >= len(cells):  # quoted cells hold line breaks
        breaks = sum(cells[name].str.count("\n").to_numpy(int) for name in cells)
        lines += np.cumsum(breaks) - breaks
    cells = pd.DataFrame({str(int(name) + 1): cells[name].str.strip() for name in cells}).set_axis(lines)
    filled = cells.ne("").to_numpy(bool)
    used = int(np.flatnonzero(filled.any(0)).max(initial=0)) + 1
    return cells.iloc[:, :used] if filled.any(1).all() else cells.iloc[filled.any(1), :used]


def name_columns(table: Table, names: Row | None = None) -> Table:
    """Give the columns their names, which by default are the first row."""
    cells = table.cells
    names = cells.iloc[0].tolist() if names is None else names[: _width(names)]
    if len(cells.columns) > len(names):
        extra = cells.iloc[:, len(names) :].ne("").any(axis=1).to_numpy(bool)
        raise InputError(
            f"{table.place(int(extra.argmax()))}: the row has more cells than the header's {len(names)}. "
            "Name every column, put quotation marks around a cell that holds the separator, or set `separator`."
        )
    cells = cells.reindex(columns=[str(place + 1) for place in range(len(names))], fill_value="")
    is_header = cells.iloc[:, 0].eq(names[0]).to_numpy(bool, copy=True)  # files that were joined repeat it
    is_header[is_header] = cells[is_header].eq(names).all(axis=1).to_numpy(bool)
    names = [name.lstrip("#").strip() or f"column {place}" for place, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{table.path} has two columns named {repeated[0]!r}. Rename one.")
    table.cells = (cells[~is_header] if is_header.any() else cells).set_axis(names, axis=1).astype("string[pyarrow]")
    table.has_header = True
    return table
