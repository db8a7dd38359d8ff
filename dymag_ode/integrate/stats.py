"""Record the route, the cost and the error of the solves inside a `with` block."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Lock


@dataclass(eq=False, repr=False)
class Stats:
    """What the solves inside a `record` block did.

    Attributes:
        route: The route of the latest call.
        nfe: The number of evaluations of the field in the solves that gave results, summed over blocks of sources. The
            check's own solves are left out. A spectral solve counts once, however many calls share it.
        backward_nfe: Evaluations in the adjoint's backward passes, replays included.
        check_nfe: Evaluations in the check's reference solves, and in the solves that it turned down.
        error: The largest error that the cross-check found, or None if nothing was checked.

    Examples:
        >>> with dm.record() as stats:
        ...     h = dm.node_features(nx.path_graph(4), "heat")
        >>> stats
        Stats(route='spectral', nfe=..., backward_nfe=0, check_nfe=0, error=...)
    """

    route: str | None = None
    nfe: int = 0
    backward_nfe: int = 0
    error: float | None = None
    check_nfe: int = 0
    _counted: set[Hashable] = field(default_factory=set)

    def __repr__(self) -> str:
        error = None if self.error is None else f"{self.error:.2g}"
        counts = f"nfe={self.nfe}, backward_nfe={self.backward_nfe}, check_nfe={self.check_nfe}"
        return f"Stats(route={self.route!r}, {counts}, error={error})"


_OPEN: ContextVar[tuple[Stats, ...]] = ContextVar("records", default=())
_COUNTING = Lock()


@contextmanager
def record() -> Iterator[Stats]:
    """Collect the route, the evaluations and the cross-check's error of the calls in a `with` block. Blocks may nest.

    Yields:
        A `Stats`, which is filled in as the calls are made.

    Examples:
        >>> with dm.record() as stats:
        ...     solution = dm.solve(nx.path_graph(3), "kuramoto", [1.0, 0.0, 0.0])
        >>> stats.route, stats.error < 1e-3
        ('direct', True)
    """
    stats = Stats()
    with recording_to(*_OPEN.get(), stats):
        yield stats


@contextmanager
def recording_to(*records: Stats) -> Iterator[None]:
    """Let only these records see the calls inside."""
    token = _OPEN.set(records)
    try:
        yield
    finally:
        _OPEN.reset(token)


class StatsRecorder:
    """Writes to the records that were open when a call began, since its backward pass may come after they close."""

    def __init__(self) -> None:
        self.records = _OPEN.get()

    def route(self, route: str, error: float | None) -> None:
        for stats in self.records:
            stats.route = route
            if error is not None:
                stats.error = max(error, stats.error or 0.0)

    def forward(self, nfe: int, shared: Hashable = None) -> None:
        """Count a solve. One that calls share under the name `shared` counts once."""
        for stats in self.records:
            if shared not in stats._counted:
                stats.nfe += nfe
            if shared is not None:
                stats._counted.add(shared)

    def check(self, nfe: int) -> None:
        with _COUNTING:  # blocks are checked in several threads
            for stats in self.records:
                stats.check_nfe += nfe

    def backward(self, nfe: int) -> None:
        for stats in {*self.records, *_OPEN.get()}:
            stats.backward_nfe += nfe
