"""Choose the sources that the cross-check solves twice, and measure the error of their features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.features.sources import Sources
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index

# The check takes this many sources, or more if their states together have at most this many entries.
CHECKED_SOURCES, CHECKED_ENTRIES = 16, 2**13
# A feature's allowed error is RELATIVE·|exact| + ABSOLUTE·sᵐ, for a source of size s.
RELATIVE, ABSOLUTE = 2e-3, 1e-5


def is_checked_whole(sources: Any, nodes: Any) -> Any:
    """Whether the check takes all of this many sources, on graphs of this many nodes. Arrays work too."""
    return sources <= np.maximum(CHECKED_SOURCES, 4 * CHECKED_ENTRIES / nodes)


def checked_sources(graph: Graph, sources: Sources, owners: Index) -> Index:
    """The sources to check: the largest and smallest, hubs, and others spread evenly. All, if they are few.

    `owners` is each source's graph.
    """
    roots, count = sources.nodes[:, 0], len(sources)
    nodes = np.diff(graph.ptr)[owners].mean()
    wanted = max(CHECKED_SOURCES, int(CHECKED_ENTRIES / nodes))
    if is_checked_whole(count, nodes):  # then the check's solve is also the result
        return np.arange(count)
    sizes, hubs = sources.sizes(), np.argsort(graph.hops.counts[roots], kind="stable")[-wanted // 8 :]
    special = np.unique([sizes.argmax(), np.where(sizes > 0, sizes, np.inf).argmin(), *hubs])
    rest = np.delete(np.arange(count), special)
    return np.union1d(special, rest[np.linspace(0, len(rest) - 1, wanted - len(special)).astype(int)])


def feature_errors(sources: Sources, h: Tensor, exact: Tensor) -> np.ndarray:
    """The largest error of each source's moments `[sources, T, K, M]`. Half of the allowed error gives `CHECK`.

    Checking the snapshots is not enough: a small moment can be far off while each entry is close, relative to its
    source.
    """
    size, powers = sources.sizes().astype(float), np.arange(1, h.shape[-1] + 1)
    floor = torch.from_numpy(np.where(size > 0, size, 1)[:, None, None, None] ** powers).to(exact)
    errors = ((h - exact).abs() / (exact + floor * ABSOLUTE / RELATIVE)).nan_to_num(0)
    return errors.flatten(1).amax(1).numpy(force=True)
