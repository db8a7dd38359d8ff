"""What `featurize` and `predict` return."""

from dataclasses import dataclass
from pathlib import Path

from dymag_ode.features.options import Level


@dataclass(frozen=True, repr=False)
class WrittenTable:
    """A file of features or predictions that was written.

    Attributes:
        path: The file.
        level: Whether a row is a `"node"`, an `"edge"` or a `"graph"`.
        rows: How many rows it has.
        columns: The names of its features or predictions. The columns of ids come before them in the file.
        failed: How many graphs could not be read or failed their cross-check. Their rows hold no values.
        report: What was understood of the input, as it is printed unless `quiet`.

    Examples:
        >>> nx.write_edgelist(nx.path_graph(4), "path.txt", data=False)
        >>> written = dm.featurize("path.txt", "path.csv", quiet=True)
        >>> written
        WrittenTable('path.csv', 4 node rows, 200 columns)
        >>> written.columns[0]
        'heat_unit_t1_k1_m1'
    """

    path: Path
    level: Level
    rows: int
    columns: list[str]
    failed: int
    report: str

    def __repr__(self) -> str:
        parts = [repr(str(self.path)), f"{self.rows:,} {self.level} row{'s' * (self.rows != 1)}"]
        parts.append(f"{len(self.columns):,} column{'s' * (len(self.columns) != 1)}")
        return f"WrittenTable({', '.join(parts + [f'{self.failed:,} failed'] * bool(self.failed))})"
