"""What solves cost."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from uuid import uuid4

from dymag_ode.integrate.stats import record


@dataclass
class Cost:
    """What some solves took. `error` is the cross-check's, and None where there was none."""

    route: str = ""
    nfe: int = 0
    backward_nfe: int = 0
    error: float | None = None
    seconds: float = 0.0
    token: str = field(default_factory=lambda: uuid4().hex)  # equal for solves that are one and the same


def total(costs: Iterable[Cost]) -> Cost:
    """The sum, in which a solve that was shared counts once, with the largest error."""
    parts = list({cost.token: cost for cost in costs}.values())
    return Cost(
        ", ".join(sorted({part.route for part in parts} - {""})),
        sum(part.nfe for part in parts),
        sum(part.backward_nfe for part in parts),
        max((part.error for part in parts if part.error is not None), default=None),
        sum(part.seconds for part in parts),
    )


@contextmanager
def measured() -> Iterator[Cost]:
    """The cost of the solves inside, filled in when the block ends."""
    cost, start = Cost(), perf_counter()
    with record() as stats:
        try:
            yield cost
        finally:
            cost.route, cost.nfe, cost.backward_nfe = str(stats.route or ""), stats.nfe, stats.backward_nfe
            cost.error, cost.seconds = stats.error, perf_counter() - start
