"""Decide which format a file is in, and refuse a file that would only pass for an edge list."""

import re
from pathlib import Path

from dymag_ode.errors import InputError
from dymag_ode.io.registry import (
    FORMATS,
    Format,
    InputFile,
    all_formats,
    formats_by_ending,
)
from dymag_ode.io.tables.table import (
    NUMBER,
)

_EXPORT = "Export an edge list, GraphML, SDF or PDB instead."
_UNREAD_ENDINGS = {
    "Unpack it, or save it as CSV.": "xlsx xls ods parquet feather json jsonl npz npy pt pkl mat h5 zip tar tgz bz2 xz",
    _EXPORT: "gexf net paj dot gv gdf tgf lgl adjlist metis nwk gfa mol2 xyz gro pdbqt fasta fa obj ply off stl vtk",
}
_POINT = rf"(?:[ \t]+{NUMBER}){{3}}"
_FAILED_DOWNLOADS = (
    ("a web page", r"\A(?i:<!doctype html|<html)"),
    ("a Git LFS pointer to the real file", r"\Aversion \S+git-lfs"),
)
# How each format that cannot be read begins, or a line that only it has
_UNREAD_SIGNATURES = (
    ("an OBJ mesh", rf"\A(?:(?:#|mtllib |usemtl |[og] ).*\n|\n)*(?:v{_POINT}.*\n\n*){{3}}"),
    (
        "a mesh",
        r"\A(?:ply\nformat |C?N?OFF\s+(?:#.*\s+)*\d+ +\d+ +\d|solid.*\n\s*facet |# vtk DataFile|\$MeshFormat)",
    ),
    ("a Pajek network", r"(?i:^\*vertices +\d)"),
    ("a Graphviz graph", r"^(?:strict +)?(?:di)?graph\b[^,;\t\n{]*\s*\{(?!['}])"),
    ("a DIMACS graph", r"\A(?:c(?: .*)?\n|\n)*p +[a-z]+ +\d+ +\d+ *$"),
    ("a GDF, DL or LEDA graph", r"\A(?i:nodedef>|dl[\s,]+n *=|LEDA\.GRAPH)"),
    ("a GFA assembly", r"\AH\tVN:Z:|^S\t\S+\t[ACGT]{8}"),
    ("a Newick tree", r"\A\([^\n]*,[^\n]*\)[^\s,]*;\s*\Z"),
    ("FASTA", r"\A>.*\n[A-Za-z*-]+$"),
    ("XYZ coordinates", rf"\A\d+ *\n.*\n *[A-Z][a-z]?{_POINT}"),
    ("a MOL2 molecule", r"^@<TRIPOS>"),
    ("JSON", r'\A(?:\{\s*"|\[\s*[\[{])'),
    ("XML", r"\A<(?:\?xml|gexf)"),
)


def format_of(file: InputFile) -> Format:
    """The `format` option decides, or else the file's ending. A table's text has a say too."""
    named = FORMATS[file.options.format] if file.options.format else formats_by_ending().get(file.ending)
    if named is None:
        _refuse_ending(file.path, file.ending)
    elif not named.is_table:
        return named
    formats = sorted(all_formats().values(), key=lambda each: -each.priority)
    for each in formats:
        if each.banner and file.text.startswith(each.banner):
            return each
    if named and (file.options.format or not named.is_fallback):
        return named
    _refuse_other_format(file)
    recognised = next((each for each in formats if each.recognises(file)), None)
    return recognised or next(each for each in formats if each.is_fallback)


def _refuse_ending(path: Path, ending: str) -> None:
    for remedy, endings in _UNREAD_ENDINGS.items():
        if ending[1:] in endings.split():
            raise InputError(f"{path} is a {ending} file, which cannot be read. {remedy}")


def _refuse_other_format(file: InputFile) -> None:
    start, unread = file.text[:10_000].lstrip(), f"That format cannot be read. {_EXPORT}"
    for title, signature, remedy in (
        *((*each, unread) for each in _FAILED_DOWNLOADS),
        *((each.title, each.signature, f"Set `format` to {name}.") for name, each in all_formats().items()),
        *((*each, unread) for each in _UNREAD_SIGNATURES),
    ):
        if signature and re.search(signature, start, re.MULTILINE):
            raise InputError(f"{file.path} looks like {title}, and not like a table of edges. {remedy}")
