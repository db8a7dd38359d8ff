"""Keep targets that are slow to compute in the user's cache folder."""

from collections.abc import Callable

import numpy as np
from platformdirs import user_cache_path

from dymag_ode.cache import cache_key, read_or_compute
from dymag_ode.graph.pattern import Pattern

FORMAT = 1  # raise it whenever a cached target's definition changes


def cached(settings: tuple, edges: Pattern, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """What `compute` returns, which must depend on `settings` and `edges` alone."""
    structure = [part.astype("<i8").tobytes() for part in (edges.indptr, edges.src)]
    key = cache_key(repr((FORMAT, settings, edges.num_rows)), *structure)
    return read_or_compute(user_cache_path("dymag-ode") / "targets" / f"{key}.npy", compute, np.load, np.save)
