"""The coefficients of the Runge–Kutta methods, and what follows from them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polyval

from dymag_ode.integrate import torchdiffeq_internals

# The order, the weights of the earlier stages in each later one, and their weights in the solution. As in torchdiffeq,
# rk4 is Kutta's 3/8 rule.
_FIXED: dict[str, tuple[int, list[list[float]], list[float]]] = {
    "euler": (1, [], [1]),
    "midpoint": (2, [[1 / 2]], [0, 1]),
    "heun2": (2, [[1]], [1 / 2, 1 / 2]),
    "heun3": (3, [[1 / 3], [0, 2 / 3]], [1 / 4, 0, 3 / 4]),
    "rk4": (4, [[1 / 3], [-1 / 3, 1], [1, -1, 1]], [1 / 8, 3 / 8, 3 / 8, 1 / 8]),
}


@dataclass(frozen=True, eq=False)
class Tableau:
    """A method as the sums of `StageSums`: one for each stage after the first, and then at most one more.

    That last sum is the solution, unless the last stage was taken at the solution. Then it may be the interpolant's
    bump, which takes the cubic through the method's own midpoint.
    """

    order: int
    alpha: tuple[float, ...]  # when each stage after the first is taken, as a share of the step
    weights: np.ndarray  # [sums, stages]
    starts: tuple[float, ...]  # the weight of y0 in each sum
    error: np.ndarray | None  # [stages]
    ends_at_solution: bool
    error_constant: float  # on y′ = λy a step is off by this times |λ·dt| to the power order + 1
    stability_limit: float  # the largest |λ·dt| at which a decaying mode still decays

    @property
    def has_bump(self) -> bool:
        return not self.starts[-1]


@cache
def tableau_of(method: str) -> Tableau:
    error = middle = None
    if method in _FIXED:
        order, given, final = _FIXED[method]
        rows, solution = [np.array(row) for row in given], np.array(final, float)
    else:
        order, rows, solution, error, middle = torchdiffeq_internals.butcher_tableau(method)
    stages = np.array([np.pad(row, (0, len(solution) - len(row))) for row in [np.zeros(1), *rows]])
    sums, starts, ends_at_solution = list(stages[1:]), [1.0] * len(rows), not solution[-1]
    if not ends_at_solution:
        sums, starts = [*sums, solution], [*starts, 1.0]
    elif order == 5:  # below fifth order, the method's midpoint is rougher than the cubic's own
        first, last = np.eye(len(solution))[[0, -1]]
        sums, starts = [*sums, middle - solution / 2 - (first - last) / 8], [*starts, 0.0]
    growth = [1.0, *(solution @ np.linalg.matrix_power(stages, k).sum(1) for k in range(len(solution) + 1))]
    lengths = np.arange(0.05, 20, 0.05)
    limit = lengths[(abs(polyval(-lengths, growth)) > 1).argmax() - 1]
    constant = abs(growth[order + 1] - 1 / math.factorial(order + 1))
    alpha = tuple(stages[1:].sum(1).round(15).tolist())
    return Tableau(order, alpha, np.array(sums), tuple(starts), error, ends_at_solution, float(constant), float(limit))
