"""Keep finished blocks of features on disk, so that an interrupted job resumes and never holds them all in memory."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dymag_ode.cache import is_cached, write_cached
from dymag_ode.files import clear_folder, locked_folder
from dymag_ode.io.output.writers import Records


class Part(NamedTuple):
    """What one block gave."""

    rows: Records
    places: np.ndarray  # of the rows among those of the block's chunk, increasing
    facts: dict[str, Any]  # for the summary


class Parts:
    """The parts of one job. Another job's parts, in the same folder, have another fingerprint and are never read."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.folder, self.fingerprint = folder, fingerprint

    def _path(self, block: str) -> Path:
        return self.folder / f"{self.fingerprint}-{block}.arrow"

    def __contains__(self, block: str) -> bool:
        """Whether the block is there, and whole."""
        return is_cached(self._path(block))

    def files(self) -> list[Path]:
        return list(self.folder.glob(self._path("*").name))

    def save(self, block: str, part: Part) -> None:
        keys, features = part.rows
        flat = pa.FixedSizeListArray.from_arrays(features.ravel(), features.shape[1])
        table = keys.append_column("place", pa.array(part.places)).append_column("features", flat)
        table = table.replace_schema_metadata({"facts": json.dumps(part.facts)})

        def write(draft: Path) -> None:
            with draft.open("wb") as file, pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)

        write_cached(self._path(block), write)

    def _table(self, block: str) -> pa.Table:
        """The file is memory-mapped, so only the rows that are used are read. It is closed when the table is freed."""
        with pa.memory_map(str(self._path(block))) as file:
            return pa.ipc.open_file(file).read_all()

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
