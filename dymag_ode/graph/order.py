"""Show a field the arcs in the caller's own order, followed by those that were added by mirroring."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from dymag_ode.graph.pattern import Index, Pattern


class ArcOrder:
    """Maps between that order and a pattern's, which is by destination. Nothing is computed until a field asks.

    `find_ranks` gives a number for each entry of the pattern, which sorts the arcs into the caller's order.
    """

    def __init__(self, pattern: Pattern, find_ranks: Callable[[], Index]) -> None:
        self.pattern, self.find_ranks = pattern, find_ranks

    @cached_property
    def ranks(self) -> Index:
        return self.find_ranks()

    @cached_property
    def entries(self) -> Index:
        """For each arc in the caller's order, its entry of the pattern."""
        return np.argsort(self.ranks, kind="stable")

    @cached_property
    def incidence(self) -> Pattern:
        """Nodes by arcs in the caller's order: it sums a value for each arc into that arc's destination."""
        arcs = np.empty_like(self.entries)
        arcs[self.entries] = np.arange(len(arcs))
        return Pattern(self.pattern.indptr, arcs, len(arcs))

    def select(self, pattern: Pattern, entries: Index) -> ArcOrder:
        """The order of another pattern, whose arcs are these entries of this one."""
        return ArcOrder(pattern, partial(self._ranks_at, entries))

    def _ranks_at(self, entries: Index) -> Index:
        return self.ranks[entries]
