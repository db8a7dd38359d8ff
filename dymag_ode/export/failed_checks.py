"""Give failed rows to a graph that fails its cross-check, so that the rest of its collection is still written."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import pyarrow as pa

from dymag_ode.integrate.check import collecting_failures
from dymag_ode.io.reader import Reader

_SHOWN = 20


def failed_checks(key_names: list[str]) -> AbstractContextManager[dict[int, str]]:
    """Collects the graphs that fail inside, by number. Where rows have no status, as for one network, they raise."""
    return collecting_failures() if "status" in key_names else nullcontext({})


def mark_failed(keys: pa.Table, values: np.ndarray, owners: np.ndarray, reasons: Mapping[int, str]) -> pa.Table:
    """Set the failed graphs' `values` to NaN in place, and return `keys` with the reasons as their status."""
    if not reasons:
        return keys
    values[np.isin(owners, list(reasons))] = np.nan
    pairs = zip(owners.tolist(), keys["status"].to_pylist(), strict=True)
    status = [f"failed: {reasons[owner]}" if owner in reasons else text for owner, text in pairs]
    return keys.set_column(keys.column_names.index("status"), "status", pa.array(status, pa.string()))


def failure_report(reader: Reader, reasons: Mapping[int, str]) -> str:
    """For graphs that are numbered through the whole input."""
    lines = [
        f"{reader.contents.place(number)}, {reader.ids[number]!r:.80}: {reasons[number]}" for number in sorted(reasons)
    ]
    more = [f"and {len(lines) - _SHOWN:,} more."] * (len(lines) > _SHOWN)
    return "\n  ".join([f"{len(lines):,} failed the cross-check, and stay as failed rows:", *lines[:_SHOWN], *more])
