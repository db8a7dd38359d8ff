"""Read a protein from an mmCIF file, through gemmi."""

from pathlib import Path

from dymag_ode.io.contents import FileContents
from dymag_ode.io.molecules.residues import Residue, import_gemmi, model_residues, read_structure
from dymag_ode.io.registry import (
    Format,
    InputFile,
    register_format,
)
from dymag_ode.io.text import parsing


def _parse(text: str, path: Path, model: int) -> tuple[list[Residue], list[str]]:
    gemmi = import_gemmi()
    with parsing(path, "mmCIF"):
        structure = gemmi.make_structure_from_block(gemmi.cif.read_string(text)[0])
    residues = model_residues(structure, path, "mmCIF", model)
    return residues, [chain for chain, _, _ in residues]


@register_format("mmcif")
class Mmcif(Format):
    title = "mmCIF"
    endings = (".cif", ".mmcif")
    signature = r"\A(?:#.*\n)*data_\S*\n(?:#.*\n|\n)*(?:_|loop_)"
    skips_tables = True

    def read(self, file: InputFile) -> FileContents:
        return read_structure(file.path, _parse, file.options)
