"""Read Cytoscape's simple interaction format: a source, a relation, and one or more targets on each line."""

import re
from pathlib import Path

import pandas as pd

from dymag_ode.errors import InputError
from dymag_ode.io.contents import FileContents, network
from dymag_ode.io.networks.edge_columns import numbered_nodes
from dymag_ode.io.networks.edge_header import is_edge_header
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.tables.delimited import COMMENT, SEPARATORS, find_layout, split_row
from dymag_ode.io.tables.table import (
    NUMBER,
)

_RELATION = (
    r"(?i)pp|pd|pr|rc|cr|gl|pm|mp|-+[>|]|(activat|inhibit|repress|regulat)(es|s|ion)|binds|interacts([ _-]with)?"
)


def _recognised_separator(text: str, path: Path, options: ReadOptions) -> str | None:
    """The separator, if a table's second column holds relations between the nodes on either side of it."""
    if options.ends or options.header:
        return None
    layout = find_layout(text, lambda _: False, options.separator, SEPARATORS)
    rows = [cells for row in layout.rows.values() if len(cells := list(filter(None, row))) > 1]
    if not rows or min(map(len, rows)) < 3:
        return None
    sources, relations = {row[0] for row in rows}, {row[1] for row in rows}
    targets = {row[2] for row in rows}
    if relations & (sources | targets):
        return None
    if not all(re.fullmatch(_RELATION, relation) for relation in relations):
        comes_again = {cell for row in rows[1:] for cell in row}.intersection(rows[0])
        are_words = not any(re.fullmatch(NUMBER, cell) for cell in targets)
        if not (sources & targets and are_words and comes_again) or (
            is_edge_header(rows[0]) and rows[0][1] not in comes_again and rows[0][0] not in comes_again
        ):
            return None
    has_amounts = any(re.fullmatch(NUMBER, relation) for relation in relations - {"1", "-1"})
    if has_amounts or min(map(len, rows)) == max(map(len, rows)) > 3:
        raise InputError(
            f"{path} has rows such as {rows[0]!s:.100}, with an edge's ends in columns 1 and 3. Set `ends` to "
            "[1, 3]; or, if each row is a source, a relation and its targets, set `format` to sif."
        )
    return layout.separator


def _read_lines(text: str, path: Path, separator: str | None) -> FileContents:
    """A directed graph. A line with one name is a node, and names may hold spaces if the file has tabs."""
    separator = separator or ("\t" if "\t" in text else " ")
    sources, targets, alone = [], [], []
    for place, line in enumerate(text.split("\n"), 1):
        row = [] if re.match(COMMENT, line.strip()) else list(filter(None, split_row(line, separator)))
        if len(row) == 2:
            raise InputError(
                f"{path}, line {place}: {line!r:.80} is not a source, a relation and its targets. Fix the line, or "
                "set `format` to edges if the file has no relations."
            )
        sources += row[:1] * len(row[2:])
        targets += row[2:]
        alone += row * (len(row) == 1)
    if not sources:
        raise InputError(f"{path} has no line with a source, a relation and a target. Set `separator` or `format`.")
    ids, index = numbered_nodes(*(pd.Series(ends + alone, dtype="string[pyarrow]") for ends in (sources, targets)))
    graph = network(ids, index[:, : len(sources)], {})
    graph.directed = True
    notes = ["Each line is a source, a relation and its targets. Every relation counts as one arc."]
    return FileContents(path, "network", [path.name], [graph].copy, notes=notes)


@register_format("sif")
class Sif(Format):
    title = "SIF"
    endings = (".sif",)
    is_table = True

    def read(self, file: InputFile) -> FileContents:
        text, path, options = file.text, file.path, file.options
        is_named = options.format or file.ending in self.endings
        return _read_lines(text, path, options.separator if is_named else _recognised_separator(text, path, options))

    def recognises(self, file: InputFile) -> bool:
        return bool(_recognised_separator(file.text, file.path, file.options))
