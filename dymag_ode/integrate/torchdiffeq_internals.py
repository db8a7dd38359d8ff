"""What the package takes from torchdiffeq's insides: the tableaux of its adaptive methods, and its Adams methods.

None of these is public there, so the version is pinned. `tests/integrate/test_torchdiffeq_internals.py` says which of
them another version has changed.
"""

import copy
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor
from torchdiffeq._impl.odeint import SOLVERS

from dymag_ode.dynamics.system import Derivative


class ButcherTableau(NamedTuple):
    """The coefficients of an embedded Runge–Kutta method. The last three are weights of the stages."""

    order: int
    beta: list[np.ndarray]  # the weights of the earlier stages in each later one
    solution: np.ndarray
    error: np.ndarray
    midpoint: np.ndarray


def butcher_tableau(method: str) -> ButcherTableau:
    solver = SOLVERS[method]
    _, beta, solution, error = solver.tableau
    weights = (each.numpy(force=True) for each in (solution, error, solver.mid))
    return ButcherTableau(solver.order, [row.numpy(force=True) for row in beta], *weights)


class AdamsMethod:
    """A multistep method, with the slopes of its earlier steps."""

    def __init__(self, method: str, func: Derivative, y: Tensor, rtol: float, atol: float) -> None:
        self._solver = SOLVERS[method](func, y.new_zeros(1), rtol=rtol, atol=atol)

    def fork(self) -> Self:
        """A method that goes on from here without changing this one."""
        forked = copy.copy(self)
        forked._solver = copy.copy(self._solver)
        forked._solver.prev_f = self._solver.prev_f.copy()
        return forked

    def increment(self, func: Derivative, start: float, end: float, y0: Tensor, slope: Tensor) -> Tensor:
        """y(end) − y0, in one step. `slope` is `func(start, y0)`, which is not evaluated again."""

        def reusing_slope(t: float, y: Tensor, perturb: Any = None) -> Tensor:
            return slope if y is y0 else func(t, y)

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Functional iteration")  # the cross-check catches an inaccurate result
            return self._solver._step_func(reusing_slope, start, end - start, end, y0)[0]
