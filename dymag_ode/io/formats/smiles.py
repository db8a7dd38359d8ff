"""Read molecules from a table with a column of SMILES, or from a `.smi` file."""

import re
from functools import partial
from pathlib import Path

import pandas as pd

from dymag_ode.errors import InputError
from dymag_ode.io.contents import FileContents
from dymag_ode.io.molecules.atoms import atom_columns, molecule_graphs
from dymag_ode.io.networks.edge_header import is_edge_header
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.registry import (
    Format,
    InputFile,
    formats_by_ending,
    register_format,
)
from dymag_ode.io.tables.delimited import SEPARATORS, IsHeader, find_layout, name_columns, read_table
from dymag_ode.io.tables.table import (
    NUMBER,
    Table,
    id_columns,
    plain,
)

# The likeliest first. "mol" and "structure" count only if what is under them parses.
_SMILES_NAMES = (r"smiles?", r"(canonical|isomeric) ?smiles", r".*smiles.*|smi")
_MAYBE_SMILES = r"mols?|molecules?|structures?|drug|compound"


def _is_smiles(cells: pd.Series) -> bool:
    sample = cells[cells.ne("")].head(20).tolist()
    return 2 * sum(not graph.failure for graph in molecule_graphs(sample, ())) > len(sample)


def _smiles_header(options: ReadOptions, loosely: bool = True) -> IsHeader:
    """A test of whether a row names the SMILES column."""
    pattern = "|".join([*_SMILES_NAMES, *[_MAYBE_SMILES] * loosely])
    if options.smiles and not options.smiles.isdecimal():
        pattern = re.escape(plain(options.smiles))
    return lambda names: any(re.fullmatch(pattern, plain(name)) for name in names)


def _looks_like_smiles(rows: list[list[str]]) -> bool:
    """Whether some column of these rows is made of SMILES' characters, with bonds or branches, and no others."""
    atoms = r"(?:Cl|Br|[BCNOFPSIcnops*]|\[[^\]]+\])(?:Cl|Br|[BCNOFPSIcnops*0-9()=#%@+./\\:-]|\[[^\]]+\])*"
    columns = [[row[place] for row in rows if len(row) > place] for place in range(max(map(len, rows), default=0))]
    return any(
        2 * sum(bool(re.fullmatch(atoms, cell)) for cell in cells) > len(rows)
        and any(re.fullmatch(atoms, cell) and re.search(r"[(=\[]|c1|CC[CO]", cell) for cell in cells)
        for cells in columns
    )


def _holds_molecules(text: str, options: ReadOptions) -> bool:
    if options.smiles or options.ends:
        return bool(options.smiles)
    names_smiles = _smiles_header(options, loosely=False)
    layout = find_layout(text, lambda row: is_edge_header(row) or names_smiles(row), options.separator, SEPARATORS)
    if layout.header:
        return not is_edge_header(layout.rows[layout.header])
    return _looks_like_smiles(list(layout.rows.values()))


def _smiles_column(table: Table, options: ReadOptions) -> str:
    if options.smiles:
        return table.column(options.smiles, "smiles")
    found = next(filter(None, map(table.named, _SMILES_NAMES)), [])
    if len(found) != 1:
        found = [name for name in found or table.names if _is_smiles(table.cells[name])]
    if len(found) != 1:
        cause = f"several columns of SMILES, {found}" if found else f"no column of SMILES among {table.names!s:.200}"
        raise InputError(f"{table.path} has {cause}. Set `smiles` to the column that holds the molecules.")
    return found[0]


def _tabbed(line: re.Match[str]) -> str:
    return "\t".join('"' + cell.replace('"', '""') + '"' for cell in (line[1], *line[2].split("\t")))


def _read_rows(text: str, path: Path, options: ReadOptions) -> FileContents:
    """Ids come from the column of ids or names; where there is none, a molecule's id is its SMILES."""
    is_header, separators = _smiles_header(options), SEPARATORS
    is_smi = re.search(r"(?i)\.smi(les)?(\.gz)?$", path.name) and not re.search("(?i)smiles", text[:1000])
    if is_smi and not options.separator and not re.match(r"\s*[^\s,;]+[,;]", text):
        # The name is the rest of the line, with any spaces and commas, after any CXSMILES extension.
        text = re.sub(r"(?m)^[ \t]*([^\s#]\S*(?: \|[^|\n]*\|)?)[ \t]*(.*)", _tabbed, text)
        separators = ("\t",)
    table = read_table(text, path, options, is_header, separators)
    column = _smiles_column(table, options)
    if not table.has_header and table.cells[column].iloc[0] and not _is_smiles(table.cells[column].iloc[:1]):
        first = table.cells.iloc[0]
        if options.header or (first[column].isalpha() and not any(re.fullmatch(NUMBER, cell) for cell in first)):
            place, table = table.names.index(column), name_columns(table)
            column = table.names[place]
    if not len(table.cells):
        raise InputError(f"{path} has a header but no molecules. Export it again.")
    taken = [column, *(table.find(name) for name in (*options.target, options.split) if name)]
    others = [name for name in table.names if name not in taken]
    named = id_columns(others) if table.has_header else others
    id_column = (options.id and (table.find(options.id) if options.graphs else table.column(options.id, "id"))) or (
        named[0] if named else column
    )
    smiles, ids = table.cells[column], table.cells[id_column]
    columns = atom_columns(() if options.nodes else options.columns)
    return FileContents(
        path,
        "molecule",
        ids.where(ids.ne(""), smiles).tolist(),
        smiles.tolist,
        partial(molecule_graphs, columns=columns),
        table.cells.index,
        table,
        signals=columns,
        is_clean=True,
        notes=[f"SMILES are in column {column!r}, and ids in column {id_column!r}.", *table.notes],
    )


@register_format("smiles")
class Smiles(Format):
    title = "SMILES"
    endings = (".smi", ".smiles")
    is_table = True
    priority = 2

    def read(self, file: InputFile) -> FileContents:
        return _read_rows(file.text, file.path, file.options)

    def recognises(self, file: InputFile) -> bool:
        return file.ending not in formats_by_ending() and _holds_molecules(file.text, file.options)
