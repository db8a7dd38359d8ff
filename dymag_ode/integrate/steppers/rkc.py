"""The Runge–Kutta–Chebyshev method of Sommeijer, Shampine and Verwer (1997), for stiff fields whose modes decay.

It is explicit and of second order, and s stages are stable up to |λ·dt| = 0.65·s².
"""

import math
from functools import lru_cache

import torch

from dymag_ode.integrate.steppers.base import Step, Stepper, hermite
from dymag_ode.integrate.steppers.sums import weighted_sum

STABILITY = 0.65


def stages_for(reach: float) -> int:
    """The fewest stages that are stable up to |λ·dt| = `reach`."""
    return 1 + int(math.sqrt(1 + reach / STABILITY))


@lru_cache(maxsize=64)
def _coefficients(stages: int) -> tuple[float, list[tuple[float, ...]]]:
    """The weight of the first slope in stage one. For each later stage: when its slope is taken, and four weights."""
    w0 = 1 + 2 / (13 * stages**2)
    value, slope, bend = [1.0, w0], [0.0, 1.0], [0.0, 0.0]  # the Chebyshev polynomials at w0, and their derivatives
    for _ in range(stages - 1):
        bend.append(4 * slope[-1] + 2 * w0 * bend[-1] - bend[-2])
        slope.append(2 * value[-1] + 2 * w0 * slope[-1] - slope[-2])
        value.append(2 * w0 * value[-1] - value[-2])
    w1 = slope[-1] / bend[-1]
    b = [bend[max(j, 2)] / slope[max(j, 2)] ** 2 for j in range(stages + 1)]
    rows: list[tuple[float, ...]] = []
    for j in range(2, stages + 1):
        by_slope = 2 * b[j] * w1 / b[j - 1]
        by_first = -(1 - b[j - 1] * value[j - 1]) * by_slope
        rows.append((b[j - 1] * w1 * slope[j - 1], by_slope, by_first, 2 * b[j] * w0 / b[j - 1], -b[j] / b[j - 2]))
    return b[1] * w1, rows


class Chebyshev:
    """The `Method` with a given number of stages."""

    order, error_constant = 2, 1 / 15

    def __init__(self, stages: int) -> None:
        self.stages = stages

    def __call__(self, stepper: Stepper, end: float, with_error: bool) -> Step:
        start, dt, y0, f0 = stepper.t, end - stepper.t, stepper.y, stepper.slope()
        first, rows = _coefficients(self.stages)
        before, y = y0, weighted_sum([dt * first, 1.0], [f0, y0])
        for share, by_slope, by_first, by_last, by_before in rows:
            weights = [dt * by_slope, dt * by_first, 1 - by_last - by_before, by_before, by_last]
            before, y = y, weighted_sum(weights, [stepper.evaluate(start + share * dt, y), f0, y0, before, y])
        f1, error = stepper.evaluate(end, y), 0.0
        if with_error:
            with torch.no_grad():
                error = stepper.error_ratio(weighted_sum([0.8, -0.8, 0.4 * dt, 0.4 * dt], [y0, y, f0, f1]), y)
        return Step(start, end, y, f1, lambda shares: hermite(shares, dt, y0, y, f0, f1), error)
