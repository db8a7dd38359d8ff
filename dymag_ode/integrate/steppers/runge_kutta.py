"""Take one step of an explicit Runge–Kutta method."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.integrate.steppers.base import Interpolated, Step, Stepper, exactly, hermite
from dymag_ode.integrate.steppers.sums import StageSums, weighted_sum
from dymag_ode.integrate.steppers.tableaux import Tableau


def run_stages(
    evaluate: Callable[[Any, Tensor], Tensor], times: Sequence[Any], sums: StageSums, f0: Tensor, ends_at_solution: bool
) -> tuple[Tensor, list[Tensor]]:
    """The solution, and the stages that led to it. The stages after the first are taken at `times`."""
    y, stages = sums.y0, [f0]
    for t in times:
        y = sums.with_stage(stages[-1])
        stages.append(evaluate(t, y))
    return y if ends_at_solution else sums.with_stage(stages[-1]), stages


class RungeKutta:
    """The `Method` of a tableau."""

    def __init__(self, tableau: Tableau) -> None:
        self.tableau = tableau
        self.order, self.error_constant = tableau.order, tableau.error_constant

    def __call__(self, stepper: Stepper, end: float, with_error: bool) -> Step:
        tableau, dt, error = self.tableau, end - stepper.t, 0.0
        sums = StageSums((dt * tableau.weights).tolist(), tableau.starts, stepper.y, is_transformed())
        times = [stepper.t + alpha * dt for alpha in tableau.alpha]
        y1, stages = run_stages(stepper.evaluate, times, sums, stepper.slope(), tableau.ends_at_solution)
        if with_error and tableau.error is not None:
            with torch.no_grad():
                error = stepper.error_ratio(weighted_sum((dt * tableau.error).tolist(), stages), y1)
        bump = cache(partial(sums.with_stage, stages[-1])) if tableau.has_bump else None
        return self.finished(stepper, end, y1, stages[-1], bump, error)

    def finished(
        self, stepper: Stepper, end: float, y1: Tensor, last: Tensor, bump: Callable[[], Tensor] | None, error: float
    ) -> Step:
        """The step, with its interpolant. `last` is the last stage, and an adaptive method's next first one."""
        start, y0, f0, is_fixed = stepper.t, stepper.y, stepper.slope(), self.tableau.error is None
        before = stepper.fork() if self.order > 5 else None

        def inside(shares: np.ndarray) -> Interpolated:
            if before is not None:  # no interpolant on offer is as good as the method, so take shorter steps
                return exactly(*(self(before, start + x * (end - start), False).y1 for x in shares.tolist()))
            # A fixed method evaluates the slope at its end only now, when the stepper stands there.
            f1 = stepper.slope() if is_fixed else last
            return hermite(shares, end - start, y0, y1, f0, f1, bump and bump())

        return Step(start, end, y1, None if is_fixed else last, inside, error)
