"""Finished blocks on disk, so that an interrupted job resumes and the whole never sits in memory."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dymag_ode.files import atomic_path, clear_folder, locked_folder
from dymag_ode.io.output.writers import Records

_CHECK = 4  # bytes of a checksum


def _checksum(content: memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECK, "little")


class Part(NamedTuple):
    """What one block gave."""

    rows: Records
    places: np.ndarray  # of the rows among those of the block's chunk, increasing
    facts: dict[str, Any]  # for the summary


class Parts:
    """The parts of one job. Another job's parts, in the same folder, have another fingerprint and are never read.

    A part is an Arrow file and then its checksum.
    """

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder, self.fingerprint = folder, fingerprint

    def _path(self, block: str) -> Path:
        return self.folder / f"{self.fingerprint}-{block}.arrow"

    def __contains__(self, block: str) -> bool:
        """Whether the block is there, and whole."""
        content = memoryview(self._path(block).read_bytes() if self._path(block).is_file() else b"")
        return len(content) > _CHECK and content[-_CHECK:] == _checksum(content[:-_CHECK])

    def files(self) -> list[Path]:
        return list(self.folder.glob(self._path("*").name))

    def save(self, block: str, part: Part) -> None:
        keys, features = part.rows
        flat = pa.FixedSizeListArray.from_arrays(features.ravel(), features.shape[1])
        table = keys.append_column("place", pa.array(part.places)).append_column("features", flat)
        table = table.replace_schema_metadata({"facts": json.dumps(part.facts)})
        stream = pa.BufferOutputStream()
        with pa.ipc.new_file(stream, table.schema) as writer:
            writer.write_table(table)
        content = memoryview(stream.getvalue())
        with atomic_path(self._path(block)) as draft, draft.open("wb") as file:
            file.writelines([content, _checksum(content)])

    def _table(self, block: str) -> pa.Table:
        """Mapped, so only what is touched is read, and it is let go with the table."""
        with pa.memory_map(str(self._path(block))) as file:
            return pa.ipc.open_file(file, footer_offset=file.size() - _CHECK).read_all()

    def facts(self, block: str) -> dict[str, Any]:
        return json.loads(self._table(block).schema.metadata[b"facts"])

    def in_order(self, blocks: Sequence[str], size: int) -> Iterator[Records]:
        """The rows of one chunk's blocks, `size` at a time."""
        for start in range(0, max(sum(len(self._table(block)) for block in blocks), 1), size):
            slices = []
            for table in map(self._table, blocks):
                first, last = np.searchsorted(table["place"].to_numpy(), [start, start + size])
                slices.append(table[first:last])
            table = pa.concat_tables(slices).sort_by("place").replace_schema_metadata()
            flat = table["features"].combine_chunks()
            features = flat.flatten().to_numpy().reshape(len(table), flat.type.list_size)
            yield Records(table.drop_columns(["place", "features"]), features)


@contextmanager
def work_folder(output: Path) -> Iterator[Path]:
    """A locked folder beside `output`. It outlives a failure if it holds any part, and nothing else does."""
    folder = output.with_name(f".{output.name}.parts")
    with locked_folder(folder, f"Another command is writing {output}. Wait for it, or choose another name."):
        finished = False
        try:
            clear_folder(folder, ".*")  # drafts left by a killed command
            yield folder
            finished = True
        finally:
            if finished or not any(folder.glob("*.arrow")):
                clear_folder(folder)
