"""Write rows to a .npz, .parquet or .csv file, a batch at a time."""

import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from dymag_ode import __version__
from dymag_ode.errors import LimitError, SettingError
from dymag_ode.files import atomic_path, is_result
from dymag_ode.io.reader import Reader

FORMAT = 1
METADATA_KEY = "dymag_ode"
_SLICE_BYTES = 2**22
# NumPy pads every text of an array to the longest. An array is refused only if it is past all three limits.
MAX_PADDED_BYTES, MAX_TEXT_LENGTH, MAX_TIMES_MEAN_LENGTH = 10**9, 1000, 100


class Records(NamedTuple):
    keys: pa.Table  # ids, and any other column that is not a feature
    features: np.ndarray  # [rows, columns]


Batches = Callable[[], Iterable[Records]]
"""Gives at least one batch, and may be called twice."""


def output_path(output: object) -> Path:
    if not isinstance(output, str | PathLike):
        raise SettingError(f"The output must be the name of a file, not {output!r:.80}.")
    return Path(output).expanduser()


def check_output(path: Path, reader: Reader | None = None, endings: Iterable[str] = ()) -> None:
    """Refuse a name that cannot be written, or that would replace an input, before any work is done."""
    endings = tuple(endings or _WRITERS)
    if path.suffix.lower() not in endings or path.is_dir():
        raise SettingError(f"The output {path} must be a file whose name ends in {', '.join(endings)}.")
    if is_result(path.resolve()):
        raise SettingError(f"The output {path} belongs to a run or a study, and would be lost. Choose another name.")
    if files := [parent for parent in path.parents if parent.is_file()]:
        raise SettingError(f"The output {path} cannot be written, because {files[0]} is a file. Choose another place.")
    if reader and path.exists() and any(path.samefile(each) for each in reader.files()):
        raise SettingError(f"The output {path} is one of the inputs, which would be lost. Choose another name.")


def write_rows(path: Path, batches: Batches, columns: Sequence[str], settings: dict[str, Any], scratch: Path) -> None:
    """Replace `path` in one step. The drafts lie in `scratch`, a folder on the same disk."""
    ending = path.suffix.lower()
    text = json.dumps({"format": FORMAT, "written_by": f"dymag-ode {__version__}", **settings}, indent=1)
    whole, beside = scratch / f"whole{ending}", path.with_name(f"{path.name}.json")
    with atomic_path(whole) as draft:
        _WRITERS[ending](draft, batches, columns, text)
        if ending == ".csv":  # a comment line would break most readers of CSV
            with atomic_path(scratch / beside.name) as settings_draft:
                settings_draft.write_text(text + "\n", "utf-8")
    if ending == ".csv":
        beside.unlink(missing_ok=True)  # so that old settings never stand beside new rows
    whole.replace(path)
    if ending == ".csv":
        (scratch / beside.name).replace(beside)


def _tables(batches: Batches, columns: Sequence[str]) -> tuple[pa.Schema, Iterator[pa.Table]]:
    tables = (
        pa.table([*keys.columns, *np.ascontiguousarray(features.T)], [*keys.column_names, *columns])
        for keys, features in batches()
    )
    first = next(tables)
    return first.schema, chain([first], tables)


def _write_parquet(path: Path, batches: Batches, columns: Sequence[str], settings: str) -> None:
    schema, tables = _tables(batches, columns)
    schema = schema.with_metadata({METADATA_KEY: settings})
    with parquet.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
        for table in tables:
            writer.write_table(table)


def _as_text(cells: Any) -> Any:
    """An apostrophe before whatever a spreadsheet would run. A number such as -1 is no formula."""
    runs = pc.match_substring_regex(cells, r"^\s*[=+\-@＝＋－＠]|^[\t\r]")
    is_number = pc.match_substring_regex(cells, r"^[-+][0-9]+(\.[0-9]+)?$")
    return pc.if_else(pc.and_not(runs, is_number), pc.binary_join_element_wise("'", cells, ""), cells)


def write_csv_rows(path: Path, batches: Batches, columns: Sequence[str], settings: str) -> None:
    schema, tables = _tables(batches, columns)
    names = _as_text(pa.array(schema.names)).to_pylist()
    schema = pa.schema(zip(names, schema.types, strict=True))
    with path.open("wb") as file, csv.CSVWriter(file, schema) as writer:  # the writer would leave its own file open
        for table in tables:
            writer.write(pa.table([_as_text(each) if each.type == pa.string() else each for each in table], names))


def _start_array(archive: zipfile.ZipFile, name: str, dtype: np.dtype, shape: tuple[int, ...]) -> IO[bytes]:
    entry = zipfile.ZipInfo(f"{name}.npy")
    # NumPy pads every text to the longest, which deflating takes back. Features hardly compress.
    entry.compress_type = zipfile.ZIP_DEFLATED if dtype.kind == "U" else zipfile.ZIP_STORED
    file = archive.open(entry, "w", force_zip64=True)
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return file


def _text_dtype(name: str, cells: Any) -> np.dtype:
    lengths = pc.utf8_length(cells)
    longest, mean = pc.max(lengths).as_py() or 1, pc.mean(lengths).as_py() or 0
    size = 4 * longest * len(cells)
    if size > MAX_PADDED_BYTES and longest > max(MAX_TEXT_LENGTH, MAX_TIMES_MEAN_LENGTH * mean):
        text = cells[pc.index(lengths, longest).as_py()].as_py()
        raise LimitError(
            f"{text[:30]!r}... among the {name} has {longest:,} characters. An .npz pads all {len(cells):,} to "
            f"that length, which takes {size / 1e9:,.1f} GB; the limit is {MAX_PADDED_BYTES / 1e9:g} GB. Shorten it, "
            "or write a .parquet or .csv file."
        )
    return np.dtype(f"U{longest}")


def _write_npz(path: Path, batches: Batches, columns: Sequence[str], settings: str) -> None:
    """What `numpy.savez` writes, without holding the features in memory and without pickles."""
    keys = pa.concat_tables(rows.keys for rows in batches())
    arrays = {"ids" if name == "id" else name: keys[name] for name in keys.column_names}
    with zipfile.ZipFile(path, "w") as archive:
        for name, cells in (arrays | ({"columns": pa.array(columns)} if columns else {})).items():
            if cells.type == pa.string():
                cells = cells.fill_null("")
                dtype = _text_dtype(name, cells)
            else:
                dtype = cells.to_numpy().dtype
            step = max(_SLICE_BYTES // dtype.itemsize, 1)
            with _start_array(archive, name, dtype, (len(cells),)) as file:
                for start in range(0, len(cells), step):
                    file.write(cells[start : start + step].to_numpy(zero_copy_only=False).astype(dtype).tobytes())
        with archive.open("settings.npy", "w") as file:
            np.save(file, np.array(settings))
        if columns:
            dtype = next(iter(batches())).features.dtype
            with _start_array(archive, "features", dtype, (len(keys), len(columns))) as file:
                for rows in batches():
                    file.write(rows.features.tobytes())


_WRITERS = {".npz": _write_npz, ".parquet": _write_parquet, ".csv": write_csv_rows}
