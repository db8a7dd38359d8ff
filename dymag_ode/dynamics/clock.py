"""Convert between a field's time and a solver's, which always runs forwards from zero."""

from typing import NamedTuple


class Clock(NamedTuple):
    """A solve that starts at `t0`, and goes forwards (`direction` 1) or backwards (−1)."""

    t0: float = 0.0
    direction: int = 1

    def time(self, elapsed: float) -> float:
        return self.t0 + self.direction * elapsed

    def elapsed(self, time: float) -> float:
        return self.direction * (time - self.t0)


FROM_ZERO = Clock()
