"""Everything that the package takes from torchdiffeq: its tableaux, step sizes, fixed-step methods and SciPy wrapper.

None of these is public there, so the version is pinned. `tests/integrate/test_torchdiffeq_internals.py` says which of
them another version has changed.
"""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torchdiffeq._impl.misc import _optimal_step_size, _select_initial_step
from torchdiffeq._impl.odeint import SOLVERS

from dymag_ode.dynamics.system import Derivative

# torchdiffeq's defaults
_SAFETY, _GROWTH, _SHRINKAGE = torch.tensor([0.9, 10.0, 0.2], dtype=torch.float64, device="cpu")


class ButcherTableau(NamedTuple):
    """The coefficients of an embedded Runge–Kutta method. The last three are weights of the stages."""

    order: int
    alpha: list[float]  # when each stage after the first is taken, as a share of the step
    beta: list[np.ndarray]  # the weights of the earlier stages in each of those
    solution: np.ndarray
    error: np.ndarray
    midpoint: np.ndarray


def butcher_tableau(method: str) -> ButcherTableau:
    solver = SOLVERS[method]
    alpha, beta, solution, error = solver.tableau
    weights = (each.numpy(force=True) for each in (solution, error, solver.mid))
    return ButcherTableau(solver.order, alpha.tolist(), [row.numpy(force=True) for row in beta], *weights)


@torch.no_grad()
def first_step_size(
    func: Derivative, t: float, y: Tensor, slope: Tensor, order: int, rtol: float, atol: Tensor | float
) -> float:
    """The step to try first, under a max norm. `slope` is `func(t, y)`."""
    start, settings = torch.tensor(t, dtype=torch.float64), (order - 1, rtol, atol, lambda each: each.abs().max())
    return float(_select_initial_step(lambda t, y: func(float(t), y), start, y, *settings, f0=slope))


def next_step_size(taken: float, error_ratio: Tensor, order: int) -> float:
    """The step to try after one of length `taken`, whose error was `error_ratio` times what is allowed."""
    length = torch.tensor(taken, dtype=torch.float64)
    return float(_optimal_step_size(length, error_ratio, _SAFETY, _GROWTH, _SHRINKAGE, order))


class FixedMethod:
    """A fixed-step method. A multistep one remembers the slopes of its earlier steps."""

    def __init__(self, method: str, func: Derivative, y: Tensor, rtol: float, atol: float) -> None:
        self._solver = SOLVERS[method](func, y[:0].detach(), rtol=rtol, atol=atol)
        self.is_multistep = hasattr(self._solver, "prev_f")

    def fork(self) -> Self:
        """A method that goes on from here without changing this one."""
        if not self.is_multistep:
            return self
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


def solve_with_scipy(
    func: Callable[[Tensor, Tensor], Tensor],
    y0: Tensor,
    times: tuple[float, ...],
    method: str,
    rtol: float,
    atol: np.ndarray,
    longest_step: float,
) -> Tensor:
    """The states at `times`, from t = 0, by a method of `solve_ivp`. If the solve fails, the later ones are missing."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The following arguments have no effect")  # the wrapper's own min_step
        wrapper = SOLVERS["scipy_solver"](func, y0, rtol, atol, max_step=longest_step, solver=method)
        return wrapper.integrate(torch.tensor((0, *times), dtype=torch.float64))[1:]
