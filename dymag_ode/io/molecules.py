"""Files of molecules: a table with a SMILES column, `.smi` and SDF."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from dymag_ode.errors import InputError, LimitError
from dymag_ode.io.atoms import atom_columns, molecule_graphs, rdkit, without_rdkit_log
from dymag_ode.io.delimited import SEPARATORS, IsHeader, name_columns, read_table
from dymag_ode.io.networks import attribute_table
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.source import Source
from dymag_ode.io.table import NUMBER, Table, id_columns, plain
from dymag_ode.io.text import text_pieces

MAX_RECORD = 20_000_000  # characters of an SDF; a protein of 100,000 atoms takes half

# The likeliest first. "mol" and "structure" count only if what is under them parses.
_SMILES_NAMES = (r"smiles?", r"(canonical|isomeric) ?smiles", r".*smiles.*|smi")
_MAYBE_SMILES = r"mols?|molecules?|structures?|drug|compound"


def _is_smiles(cells: pd.Series) -> bool:
    sample = cells[cells.ne("")].head(20).tolist()
    return 2 * sum(not graph.failure for graph in molecule_graphs(sample, ())) > len(sample)


def smiles_header(options: ReadOptions, loosely: bool = True) -> IsHeader:
    """A test of whether a row names the SMILES column."""
    pattern = "|".join([*_SMILES_NAMES, *[_MAYBE_SMILES] * loosely])
    if options.smiles and not options.smiles.isdecimal():
        pattern = re.escape(plain(options.smiles))
    return lambda names: any(re.fullmatch(pattern, plain(name)) for name in names)


def looks_like_smiles(rows: list[list[str]]) -> bool:
    """Whether some column of these rows is made of SMILES' characters, with bonds or branches, and no others."""
    atoms = r"(?:Cl|Br|[BCNOFPSIcnops*]|\[[^\]]+\])(?:Cl|Br|[BCNOFPSIcnops*0-9()=#%@+./\\:-]|\[[^\]]+\])*"
    columns = [[row[place] for row in rows if len(row) > place] for place in range(max(map(len, rows), default=0))]
    return any(
        2 * sum(bool(re.fullmatch(atoms, cell)) for cell in cells) > len(rows)
        and any(re.fullmatch(atoms, cell) and re.search(r"[(=\[]|c1|CC[CO]", cell) for cell in cells)
        for cells in columns
    )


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


def read_smiles(text: str, path: Path, options: ReadOptions) -> Source:
    """Ids come from the column of ids or names; where there is none, a molecule's id is its SMILES."""
    is_header, separators = smiles_header(options), SEPARATORS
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
    return Source(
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


def _tabbed(line: re.Match[str]) -> str:
    return "\t".join('"' + cell.replace('"', '""') + '"' for cell in (line[1], *line[2].split("\t")))


def _records(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Each record of an SDF with its first line, without holding the file in memory."""
    start, rest = 1, ""
    for piece in chain(text_pieces(path, encoding), ["\n\n$$$$\n"]):
        *records, rest = re.split(r"\n\$\$\$\$[^\n]*\n", rest + piece)
        for record in records:
            if record.strip():
                # The counts are on a record's fourth line, whatever empty lines were added or trimmed above.
                counts = re.search(r"(?m)^.*V[23]000 *$", record)
                extra = record.count("\n", 0, counts.start()) - 3 if counts else 0
                yield start + max(extra, 0), "\n" * -extra + record.split("\n", max(extra, 0))[-1] + "\n"
            start += record.count("\n") + 2
        if len(rest) > MAX_RECORD:
            raise LimitError(
                f"{path}, line {start}: the record has more than {MAX_RECORD:,} characters, which is the limit. "
                "Check that the file is an SDF, in which a line of $$$$ ends each molecule."
            )


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    return (record for _, record in _records(path, encoding))


def _properties(record: str) -> dict[str, str]:
    """The data fields of a record. They are read under an empty molecule, so that a broken one keeps them."""
    supplier = rdkit().SDMolSupplier()
    supplier.SetData(
        "\n\n\n  0  0  0  0  0  0  0  0  0  0999 V2000\nM  END" + record.partition("M  END")[2] + "\n$$$$\n"
    )
    mol = next(supplier, None)
    return {} if mol is None else {name: mol.GetProp(name) for name in mol.GetPropNames()}


def read_sdf(path: Path, options: ReadOptions) -> Source:
    """Ids are the titles, or the field that `id` names; where that is empty, the record's number."""
    lines, ids, fields = [], [], []
    with without_rdkit_log():
        for line, record in _records(path, options.encoding):
            lines.append(line)
            ids.append(record.partition("\n")[0].strip())
            fields.append(_properties(record) if options.target or options.split or options.id else {})
    if not lines:
        raise InputError(f"{path} is empty. Export or download it again.")
    table = attribute_table(fields, lines, path, "line")
    if options.id and (table.find(options.id) or not options.graphs):
        ids = table.cells[table.column(options.id, "id")].tolist()
    ids = [name or (path.name if len(ids) == 1 else str(place)) for place, name in enumerate(ids, 1)]
    columns = atom_columns(() if options.nodes else options.columns)
    records, build = partial(_blocks, path, options.encoding), partial(molecule_graphs, columns=columns, blocks=True)
    return Source(path, "molecule", ids, records, build, lines, table, signals=columns, is_clean=True)
