"""List the graph files that a path stands for, and read them as one collection."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import pandas as pd

from dymag_ode.errors import InputError
from dymag_ode.files import is_result
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.contents import FileContents
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.recognition import format_of
from dymag_ode.io.registry import (
    FORMATS,
    TABLE_ENDINGS,
    FolderFormat,
    InputFile,
    all_formats,
    ending_of,
    formats_by_ending,
)
from dymag_ode.io.tables.table import (
    Table,
)


def _known_endings() -> tuple[str, ...]:
    return (*TABLE_ENDINGS, *formats_by_ending())


def ending_remover() -> Callable[[str], str]:
    """A function that turns `a/b.pdb.gz` into `a/b`, for the formats that are registered now."""
    ending = re.compile(rf"(?i)({'|'.join(map(re.escape, _known_endings()))})?(\.gz)?$")
    return lambda name: ending.sub("", name, count=1)


def _is_our_output(file: Path) -> bool:
    settings = file.with_name(f"{file.name}.json")
    return is_result(file) or (settings.is_file() and b'"written_by": "dymag-ode' in settings.read_bytes())


def _folder_formats() -> list[FolderFormat]:
    return [each for each in all_formats().values() if isinstance(each, FolderFormat)]


def _folder_format(path: Path) -> FolderFormat | None:
    """The format in which the whole folder is one data set, if there is one."""
    return next((each for each in _folder_formats() if path.is_dir() and each.files_in(path)), None)


def input_files(path: Path, options: ReadOptions) -> list[Path]:
    """The files that hold the graphs. In a folder of molecules or structures, tables are left out."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path; it is taken from {Path.cwd()}.")
    if not path.is_dir():
        return [path]
    if whole := _folder_format(path):
        return whole.files_in(path)
    endings = _known_endings()
    prefixes = tuple(prefix for each in all_formats().values() for prefix in each.name_prefixes)
    tables = {table.resolve() for table in (options.nodes, options.graphs) if table}
    files = [
        file
        for file in sorted(path.rglob("*"))
        if (ending_of(file) in endings or file.name.startswith(prefixes))
        and not re.search(r"(?i)(^|/)(\.|__MACOSX)|(^|/)(readme|licen[sc]e)[^/]*$", file.relative_to(path).as_posix())
        and file.is_file()
        and file.resolve() not in tables
        and not _is_our_output(file)
    ]
    for each in _folder_formats():
        if nested := [file.parent for file in files if each.marks_data_set(file)]:
            raise InputError(f"{path} holds {each.title} in folders, such as {nested[0]}. Read one at a time.")
    if {ending for ending, each in formats_by_ending().items() if each.skips_tables} & set(map(ending_of, files)):
        files = [file for file in files if ending_of(file) not in TABLE_ENDINGS]
    if not files:
        raise InputError(f"{path} holds no graph files. Their endings are {' '.join(endings)}.")
    return files


def read_contents(path: Path, options: ReadOptions, graph_options: GraphOptions) -> FileContents:
    """The graphs of a file or a folder. A graph that is a whole file has that file's name, less its ending, as id."""
    files = input_files(path, options)
    named = FORMATS[options.format] if options.format else None
    if whole := named if isinstance(named, FolderFormat) else _folder_format(path):
        return whole.read(InputFile(path, options, graph_options))
    inputs = (InputFile(file, options, graph_options) for file in files)  # one file's text in memory at a time
    parts = [format_of(each).read(each) for each in inputs]
    names = [file.relative_to(path).as_posix() if path.is_dir() else file.name for file in files]
    stems = list(map(ending_remover(), names))
    uses = Counter(stems)
    for part, name, stem in zip(parts, names, stems, strict=True):
        file_id = stem if uses[stem] == 1 else name
        if part.ids == [part.path.name]:
            part.ids = [file_id]
        elif len(parts) > 1 and part.kind == "network":
            part.ids = [f"{file_id}/{each}" for each in part.ids]
    return parts[0] if len(parts) == 1 else _joined(path, parts, options.decimal)


def _joined(folder: Path, parts: list[FileContents], decimal: str | None) -> FileContents:
    first = parts[0]
    builders = [getattr(part.build, "keywords", {}).keys() for part in parts]
    for part, builder in zip(parts, builders, strict=True):
        if (part.kind, builder) != (first.kind, builders[0]):
            raise InputError(
                f"{folder} mixes kinds of data, as in {first.path.name} and {part.path.name}. Read one at a time."
            )

    def records() -> Iterable[object]:
        return chain.from_iterable(part.records() for part in parts)

    whole = FileContents(folder, first.kind, [each for part in parts for each in part.ids], records, first.build)
    whole.parts, whole.signals, whole.is_clean = parts, first.signals, all(part.is_clean for part in parts)
    whole.weight = ", ".join(sorted({part.weight for part in parts if part.weight})) or None
    whole.notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if all(part.node_tables for part in parts):
        whole.node_tables = [table for part in parts for table in part.node_tables or ()]
    if tables := {str(part.path): part.graph_table.cells for part in parts if part.graph_table}:
        cells = pd.concat(tables).fillna("").astype("string[pyarrow]")
        whole.graph_table = Table(cells, folder, decimal, unit="file and line")
    return whole
