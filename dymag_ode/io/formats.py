"""Which files a path stands for, and which reader takes each."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pandas as pd

from dymag_ode.errors import InputError
from dymag_ode.files import is_result
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io import networks
from dymag_ode.io.delimited import SEPARATORS, find_layout
from dymag_ode.io.edge_header import is_edge_header
from dymag_ode.io.edges import read_edges
from dymag_ode.io.lookalikes import refuse_ending, refuse_other_format
from dymag_ode.io.molecules import looks_like_smiles, read_sdf, read_smiles, smiles_header
from dymag_ode.io.options import Format, ReadOptions
from dymag_ode.io.sif import read_sif, sif_separator
from dymag_ode.io.source import Source
from dymag_ode.io.structures import read_structure
from dymag_ode.io.table import Table
from dymag_ode.io.text import read_text
from dymag_ode.io.tu import read_tu, tu_files

_ENDINGS: dict[Format, str] = {
    "edges": "edges edgelist el ncol",
    "sif": "sif",
    "mtx": "mtx mm",
    "graphml": "graphml xml",
    "gml": "gml",
    "graph6": "g6 s6 graph6",
    "smiles": "smi smiles",
    "sdf": "sdf sd mol",
    "pdb": "pdb ent pdb1",
    "mmcif": "cif mmcif",
}
_FORMATS = {f".{ending}": name for name, endings in _ENDINGS.items() for ending in endings.split()}
_TABLES = (".csv", ".tsv", ".txt", ".tab", ".dat")
_NETWORKS = {
    "mtx": networks.read_mtx,
    "graphml": networks.read_graphml,
    "gml": networks.read_gml,
    "graph6": networks.read_graph6,
}


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def without_ending(name: str) -> str:
    """`a/b.pdb.gz` as `a/b`."""
    endings = "|".join(map(re.escape, (*_FORMATS, *_TABLES)))
    return re.sub(rf"(?i)({endings})?(\.gz)?$", "", name, count=1)


def _is_our_output(file: Path) -> bool:
    settings = file.with_name(f"{file.name}.json")
    return is_result(file) or (settings.is_file() and b'"written_by": "dymag-ode' in settings.read_bytes())


def input_files(path: Path, options: ReadOptions) -> list[Path]:
    """The files that hold the graphs. In a folder of molecules or structures, tables are left out."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path; it is taken from {Path.cwd()}.")
    if not path.is_dir():
        return [path]
    if parts := tu_files(path):
        return list(parts.values())
    tables = {table.resolve() for table in (options.nodes, options.graphs) if table}
    files = [
        file
        for file in sorted(path.rglob("*"))
        if (_ending(file) in (*_FORMATS, *_TABLES) or file.name.startswith("out."))
        and not re.search(r"(?i)(^|/)(\.|__MACOSX)|(^|/)(readme|licen[sc]e)[^/]*$", file.relative_to(path).as_posix())
        and file.is_file()
        and file.resolve() not in tables
        and not _is_our_output(file)
    ]
    if nested := [file.parent for file in files if "_graph_indicator." in file.name]:
        raise InputError(f"{path} holds TU data sets in folders, such as {nested[0]}. Read one at a time.")
    if any(_FORMATS.get(_ending(file)) in ("sdf", "pdb", "mmcif") for file in files):
        files = [file for file in files if _ending(file) not in _TABLES]
    if not files:
        raise InputError(f"{path} holds no graph files. Their endings are {' '.join((*_TABLES, *_FORMATS))}.")
    return files


def _holds_molecules(text: str, options: ReadOptions) -> bool:
    if options.smiles or options.ends:
        return bool(options.smiles)
    names_smiles = smiles_header(options, loosely=False)
    layout = find_layout(text, lambda row: is_edge_header(row) or names_smiles(row), options.separator, SEPARATORS)
    if layout.header:
        return not is_edge_header(layout.rows[layout.header])
    return looks_like_smiles(list(layout.rows.values()))


def _read_file(path: Path, options: ReadOptions, graph_options: GraphOptions) -> Source:
    name = options.format or _FORMATS.get(_ending(path))
    if name is None:
        refuse_ending(path, _ending(path))
    if name == "sdf":
        return read_sdf(path, options)
    if name in ("pdb", "mmcif"):
        return read_structure(path, name == "mmcif", options)
    text = read_text(path, options.encoding)
    if name in _NETWORKS or text.startswith("%%MatrixMarket"):
        return _NETWORKS.get(str(name), networks.read_mtx)(text, path, graph_options)
    if name == "sif":
        return read_sif(text, path, options.separator)
    if name != "smiles" and not options.format:
        refuse_other_format(text, path)
    if name == "smiles" or (name is None and _holds_molecules(text, options)):
        return read_smiles(text, path, options)
    if re.search(r"(?m)^\S+ \S+ \{('.*)?\}$", text[:10_000]):
        return networks.read_dict_edges(text, path, graph_options)
    if not options.format and (separator := sif_separator(text, path, options)):
        return read_sif(text, path, separator)
    return read_edges(text, path, options, graph_options.weight)


def read_source(path: Path, options: ReadOptions, graph_options: GraphOptions) -> Source:
    """The graphs of a file or a folder. A graph that is a whole file has that file's name, less its ending, as id."""
    files = input_files(path, options)
    if options.format == "tu" or (path.is_dir() and tu_files(path)):
        return read_tu(path, options, graph_options)
    sources = [_read_file(file, options, graph_options) for file in files]
    names = [file.relative_to(path).as_posix() if path.is_dir() else file.name for file in files]
    stems = Counter(map(without_ending, names))
    for source, name in zip(sources, names, strict=True):
        stem = without_ending(name) if stems[without_ending(name)] == 1 else name
        if source.ids == [source.path.name]:
            source.ids = [stem]
        elif len(sources) > 1 and source.kind == "network":
            source.ids = [f"{stem}/{each}" for each in source.ids]
    return sources[0] if len(sources) == 1 else _joined(path, sources, options.decimal)


def _joined(folder: Path, sources: list[Source], decimal: str | None) -> Source:
    first = sources[0]
    builders = [getattr(source.build, "keywords", {}).keys() for source in sources]
    for source, builder in zip(sources, builders, strict=True):
        if (source.kind, builder) != (first.kind, builders[0]):
            raise InputError(
                f"{folder} mixes kinds of data, as in {first.path.name} and {source.path.name}. Read one at a time."
            )

    def records() -> Iterable[object]:
        return chain.from_iterable(source.records() for source in sources)

    whole = Source(folder, first.kind, [each for source in sources for each in source.ids], records, first.build)
    whole.parts, whole.signals, whole.is_clean = sources, first.signals, all(source.is_clean for source in sources)
    whole.weight = ", ".join(sorted({source.weight for source in sources if source.weight})) or None
    whole.notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    if all(source.node_tables for source in sources):
        whole.node_tables = [table for source in sources for table in source.node_tables or ()]
    if tables := {str(source.path): source.graph_table.cells for source in sources if source.graph_table}:
        cells = pd.concat(tables).fillna("").astype("string[pyarrow]")
        whole.graph_table = Table(cells, folder, decimal, unit="file and line")
    return whole
