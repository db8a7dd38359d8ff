"""Read molecules and their data fields from an SDF or MOL file, one record at a time."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from dymag_ode.errors import InputError, LimitError
from dymag_ode.io.contents import FileContents
from dymag_ode.io.molecules.atoms import atom_columns, molecule_graphs, rdkit, without_rdkit_log
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.tables.table import (
    attribute_table,
)
from dymag_ode.io.text import text_pieces

MAX_RECORD = 20_000_000  # characters of an SDF; a protein of 100,000 atoms takes half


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


@register_format("sdf")
class Sdf(Format):
    title = "an SDF"
    endings = (".sdf", ".sd", ".mol")
    signature = r"^[ \d]{6}.* V[23]000 *$"
    skips_tables = True

    def read(self, file: InputFile) -> FileContents:
        """Ids are the titles, or the field that `id` names; where that is empty, the record's number."""
        path, options = file.path, file.options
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
        records, build = (
            partial(_blocks, path, options.encoding),
            partial(molecule_graphs, columns=columns, blocks=True),
        )
        return FileContents(path, "molecule", ids, records, build, lines, table, signals=columns, is_clean=True)
