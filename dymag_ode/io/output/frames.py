"""Write the tables of runs and studies as CSV files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from dymag_ode.files import atomic_path
from dymag_ode.io.output.writers import Records, write_csv_rows


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text stays text in a spreadsheet, and a missing value is an empty cell."""
    cells = {
        name: pa.array(column) if column.dtype.kind in "iuf" else pa.array(column.astype("string")).cast(pa.string())
        for name, column in table.items()
    }
    with atomic_path(path) as draft:
        write_csv_rows(draft, lambda: [Records(pa.table(cells), np.empty((len(table), 0)))], (), "")
