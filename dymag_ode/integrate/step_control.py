"""Fill in the tolerances that a user's `Solver` leaves open, and derive those of the check and of the adjoint."""

from dataclasses import dataclass, replace
from typing import Self

import torch

from dymag_ode.integrate.solver import DEFAULT_SOLVER, FIXED_METHODS, Solver

TIGHTENINGS = 3
# Below this, a float32 step's rounding is as large as the error that it is asked to control.
FLOAT32_RTOL = 0.99e-6
# A second-order method needs ten times the steps for each hundredth of the error, so it starts looser.
_TIGHTEST_START = {"adaptive_heun": 1e-4}
# The error estimate of these methods is far below their true error.
_OPTIMISTIC = {"fehlberg2": 1e-2}


@dataclass(frozen=True)
class StepControl:
    """What decides the steps of one solve: the user's `solver`, and the `rtol` and `atol` that are really used."""

    solver: Solver
    rtol: float
    atol: float
    time_resolution: float | None = None  # for a field that reads the time: the longest step that the library trusts

    @classmethod
    def pick(cls, solver: Solver, rtol: float, atol: float, time_resolution: float | None = None) -> Self:
        """Take the library's tolerances where the user gave none. Given one, the other keeps its proportion."""
        if solver.rtol is None and solver.atol is None:
            solver = (
                solver
                if time_resolution is None
                else solver.model_copy(update={"step_size": solver.step_size or time_resolution})
            )
            wanted = max(rtol, _TIGHTEST_START.get(solver.method, 0))
            factor = max(wanted * _OPTIMISTIC.get(solver.method, 1), min(wanted, 1e-7)) / rtol
            return cls(solver, rtol * factor, atol * factor, time_resolution)
        return cls(solver, solver.rtol or rtol, solver.atol or atol * (solver.rtol or rtol) / rtol, time_resolution)

    @property
    def is_fixed(self) -> bool:
        return self.solver.method in FIXED_METHODS

    def attempts(self) -> list[Self]:
        """These tolerances, then the tighter ones to try if it was the library that picked them."""
        picked = self.solver.rtol is None and self.solver.atol is None and not self.is_fixed
        rounds = range(1 + TIGHTENINGS * picked)
        return [replace(self, rtol=self.rtol / 10**each, atol=self.atol / 10**each) for each in rounds]

    def reference(self, rtol: float) -> "StepControl":
        """The solve that checks this one: at least 100 times tighter, and at least as tight as `rtol`."""
        longest = None if self.is_fixed else self.solver.step_size
        if self.time_resolution is not None:  # on a finer grid, it sees a pulse that this solve steps over
            longest = min(longest or self.time_resolution, self.time_resolution / 2.7)
        rtol = max(min(rtol, self.rtol / 100), 1e-14)
        solver = Solver(step_size=longest, max_steps=max(3 * self.solver.max_steps, DEFAULT_SOLVER.max_steps))
        return StepControl(solver, rtol, max(min(rtol, self.atol) / 100, 1e-16))

    def backward(self) -> "StepControl":
        """The step control of the adjoint's backward pass."""
        solver = self.solver
        method = solver.adjoint_method or solver.method
        # The adjoint jumps at each snapshot, which a multistep method cannot follow. rk4 is what starts those.
        method = "rk4" if method.endswith("adams") else method
        changed = solver.model_copy(update={"method": method})
        # A gradient may be off by 1e-3, so it does not need the last digits that the library may pick for a state.
        slack = 10 if solver.rtol is None and self.rtol < FLOAT32_RTOL else 1
        return StepControl(changed, solver.adjoint_rtol or slack * self.rtol, solver.adjoint_atol or slack * self.atol)

    def precision(self, dtype: torch.dtype) -> torch.dtype:
        """The state's dtype, for results in `dtype`."""
        tight = self.solver.method == "scipy_solver" or (self.rtol < FLOAT32_RTOL and not self.is_fixed)
        return torch.float64 if tight else dtype

    def __str__(self) -> str:
        settings = (
            f"step_size={self.solver.step_size:g}" if self.is_fixed else f"rtol={self.rtol:g}, atol={self.atol:g}"
        )
        return f"{self.solver.method} with {settings}"
