"""Fill in the tolerances that a user's `Solver` leaves open, and derive those of the check and of the adjoint."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from dymag_ode.dynamics.clock import FROM_ZERO, Clock
from dymag_ode.integrate.solver import (
    ADAMS_METHODS,
    DEFAULT_SOLVER,
    FIXED_METHODS,
    SCIPY_METHODS,
    STIFF_METHODS,
    Solver,
)

TIGHTENINGS = 3
# Below this, a float32 step's rounding is as large as the error that it is asked to control.
FLOAT32_RTOL = 0.99e-6
# A second-order method needs ten times the steps for each hundredth of the error, so it starts looser.
_TIGHTEST_START = {"adaptive_heun": 1e-4}
# The error estimate of these methods is far below their true error.
_OPTIMISTIC = {"fehlberg2": 1e-2}
# The library's first tolerance for Runge–Kutta–Chebyshev, whose second order adds up more errors than dopri5's fifth.
_SECOND_ORDER_RTOL = 3e-6


@dataclass(frozen=True)
class StepControl:
    """What decides the steps of one solve: the user's `solver`, and the `rtol` and `atol` that are really used."""

    solver: Solver
    rtol: float
    atol: float
    time_resolution: float | None = None  # for a field that reads the time: the longest step that the library trusts
    second_order_scale: float = 1.0  # Runge–Kutta–Chebyshev's tolerances are this times the others
    clock: Clock = FROM_ZERO
    is_checked: bool = True

    @classmethod
    def pick(cls, solver: Solver, rtol: float, atol: float, time_resolution: float | None = None, **more: Any) -> Self:
        """Take the library's tolerances where the user gave none. Given one, the other keeps its proportion."""
        if solver.rtol is None and solver.atol is None:
            solver = (
                solver
                if time_resolution is None
                else solver.model_copy(update={"step_size": solver.step_size or time_resolution})
            )
            wanted = max(rtol, _TIGHTEST_START.get(solver.method, 0))
            factor = max(wanted * _OPTIMISTIC.get(solver.method, 1), min(wanted, 1e-7)) / rtol
            return cls(
                solver, rtol * factor, atol * factor, time_resolution, _SECOND_ORDER_RTOL / (rtol * factor), **more
            )
        return cls(
            solver, solver.rtol or rtol, solver.atol or atol * (solver.rtol or rtol) / rtol, time_resolution, **more
        )

    @property
    def is_fixed(self) -> bool:
        return self.solver.method in FIXED_METHODS

    def attempts(self) -> list[Self]:
        """These tolerances, then the tighter ones to try if it was the library that picked them."""
        picked = self.solver.rtol is None and self.solver.atol is None and not self.is_fixed
        rounds = range(1 + TIGHTENINGS * picked)
        return [replace(self, rtol=self.rtol / 10**each, atol=self.atol / 10**each) for each in rounds]

    def reference(self, rtol: float, factor: float = 100) -> StepControl:
        """The solve that checks this one: at least `factor` times tighter, and at least as tight as `rtol`."""
        longest = None if self.is_fixed else self.solver.step_size
        if self.time_resolution is not None:  # on a finer grid, it sees a pulse that this solve steps over
            longest = min(longest or self.time_resolution, self.time_resolution / 2.7)
        rtol = max(min(rtol, self.rtol / factor), 1e-14)
        method = self.solver.method if self.solver.method in ("bdf", "radau") else "auto"
        solver = Solver(method, step_size=longest, max_steps=max(3 * self.solver.max_steps, DEFAULT_SOLVER.max_steps))
        scale = self.second_order_scale * self.rtol / factor / rtol  # any tighter would be costly
        return StepControl(solver, rtol, max(min(rtol, self.atol) / factor, 1e-16), None, scale, self.clock)

    def backward(self) -> StepControl:
        """The step control of the continuous adjoint's backward pass."""
        solver = self.solver
        method = solver.adjoint_method or solver.method
        # The adjoint jumps at each snapshot, which a multistep method cannot follow. rk4 is what starts those.
        method = "rk4" if method in ADAMS_METHODS else "dopri5" if method in ("auto", "rkc") else method
        changed = solver.model_copy(update={"method": method})
        # A gradient may be off by 1e-3, so it does not need the last digits that the library may pick for a state.
        slack = 10 if solver.rtol is None and self.rtol < FLOAT32_RTOL else 1
        rtol, atol = solver.adjoint_rtol or slack * self.rtol, solver.adjoint_atol or slack * self.atol
        return StepControl(changed, rtol, atol, clock=self.clock)

    def precision(self, dtype: torch.dtype) -> torch.dtype:
        """The state's dtype, for results in `dtype`."""
        tight = self.solver.method in (*SCIPY_METHODS, *STIFF_METHODS) or (
            self.rtol < FLOAT32_RTOL and not self.is_fixed
        )
        return torch.float64 if tight else dtype

    def __str__(self) -> str:
        settings = (
            f"step_size={self.solver.step_size:g}" if self.is_fixed else f"rtol={self.rtol:g}, atol={self.atol:g}"
        )
        return f"{self.solver.method} with {settings}"
