"""Slow targets, kept in the user's cache folder."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256

import numpy as np
from platformdirs import user_cache_path

from dymag_ode.files import atomic_path
from dymag_ode.graph.pattern import Pattern

FORMAT = 1  # raise it whenever a cached target's definition changes


def cached(settings: tuple, edges: Pattern, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What `compute` returns, which must depend on `settings` and `edges` alone."""
    key = sha256(repr((FORMAT, settings, edges.num_rows)).encode())
    for part in (edges.indptr, edges.src):
        key.update(part.astype("<i8").tobytes())
    path = user_cache_path("dymag-ode") / "targets" / f"{key.hexdigest()}.npz"
    # The archive carries a checksum. Damage surfaces as many kinds of error, and each one means a miss.
    with suppress(Exception), path.open("rb") as file:
        return np.load(file)["values"]
    values = compute()
    with suppress(OSError), atomic_path(path) as draft:  # a full or read-only cache only costs time
        np.savez(draft, values=values)
    return values
