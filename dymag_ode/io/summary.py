"""The report that tells the user what was read from a file, and what was changed."""

from collections import Counter
from dataclasses import dataclass, field

_SHOWN = 20
_CLEANING = {
    "kept_loops": "kept {:,} self-loops",
    "self_loops": "dropped {:,} self-loops",
    "zero_weights": "dropped {:,} zero weights",
    "repeats": "merged {:,} repeated arcs",
    "mirrored": "mirrored {:,} arcs that were given one way",
}


@dataclass
class Summary:
    """`str(summary)` is the report.

    `counts` has `graphs`, `nodes`, `arcs` and the keys of `Graph.cleaning`. Among the arcs, `kept_loops` are
    self-loops, and `directed_arcs` are the others of directed graphs.
    """

    path: str
    directed: bool
    weight: str | None
    notes: list[str]
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)  # each with its place

    @property
    def _undirected(self) -> int:
        """How many edges are two arcs each."""
        counts = self.counts
        return 0 if self.directed else (counts["arcs"] - counts["kept_loops"] - counts["directed_arcs"]) // 2

    @property
    def edges(self) -> int:
        return self.counts["arcs"] - self._undirected

    def __str__(self) -> str:
        graphs, kind = self.counts["graphs"], "undirected"
        if self.directed or self.counts["directed_arcs"]:
            kind = "directed or undirected" if self._undirected else "directed"
        lines = [
            f"Read {self.path}: {graphs:,} graph{'s' * (graphs != 1)}, {self.counts['nodes']:,} nodes, "
            f"{self.edges:,} {kind} edges; weights: {self.weight or 'none'}.",
            *self.notes[:_SHOWN],
            *self.notes[_SHOWN:][-3:],  # the last are about x and y
        ]
        if changes := [text.format(self.counts[name]) for name, text in _CLEANING.items() if self.counts[name]]:
            lines.append(f"{', '.join(changes).capitalize()}.")
        if self.failures:
            lines += [f"{len(self.failures):,} could not be read, and stay as failed rows:"]
            lines += [f"  {failure}" for failure in self.failures[:_SHOWN]]
            lines += [f"  and {len(self.failures) - _SHOWN:,} more."] * (len(self.failures) > _SHOWN)
        return "\n  ".join(lines)
