"""Name each column of flattened features."""

from collections.abc import Sequence
from itertools import product

from dymag_ode.features.options import FeatureOptions


def signal_names(options: FeatureOptions, count: int, x_columns: Sequence[str] = ()) -> list[str]:
    """A name for each of the `count` signals of one field."""
    given = [each for each in (options.signal, options.velocity) if each is not None]
    if len(x_columns) == count and any(isinstance(each, str) and each == "x" for each in given):
        return list(x_columns)
    name = "unit" if not given else given[0] if isinstance(given[0], str) else "signal"
    return [name] if count == 1 else [f"{name}{place}" for place in range(1, count + 1)]


def distinct_names(fields: Sequence[str]) -> list[str]:
    """Fields of one name are numbered: `heat1`, `heat2`."""
    return [
        name if fields.count(name) == 1 else f"{name}{fields[: place + 1].count(name)}"
        for place, name in enumerate(fields)
    ]


def feature_names(fields: Sequence[str], signals: Sequence[str], options: FeatureOptions, pooled: bool) -> list[str]:
    """`heat_C_t2_k3_m1`, and with `_s2` if pooled into graphs, in the order of the flattened `[R, T, K, M, S]`.

    The last entry along K is called `context` if it holds that.
    """
    times = [f"t{time:.6g}" for time in options.time_values()]
    if len(set(times)) < len(times):
        times = [f"t{time!r}" for time in options.time_values()]
    counts = {"k": options.hops, "m": options.moments} | ({"s": options.orders} if pooled else {})
    axes = [[f"{letter}{place}" for place in range(1, count + 1)] for letter, count in counts.items()]
    axes[0] += ["context"] * options.context
    return ["_".join(parts) for parts in product(distinct_names(fields), signals, times, *axes)]
