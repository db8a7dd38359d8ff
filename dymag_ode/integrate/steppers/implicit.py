"""Step by one of SciPy's solvers: BDF and Radau for stiff reactions, and LSODA or RK45 as `scipy_solver`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import SolverError
from dymag_ode.integrate.steppers.base import Interpolated, Step, Stepper, exactly
from dymag_ode.integrate.steppers.sparsity import Sparsity, jacobian_sparsity

# LSODA keeps a dense Jacobian.
_LSODA_ENTRIES = 1000


def scipy_method(name: str, y: Tensor) -> str:
    return {"bdf": "BDF", "radau": "Radau"}.get(name, "LSODA" if y.numel() <= _LSODA_ENTRIES else "RK45")


class ScipyStepper(Stepper):
    """`method` is the name of SciPy's class. The state crosses to the host for each evaluation, outside autograd."""

    sparsity: Sparsity | None = None
    _solver: Any = None

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=self.y.dtype, device=self.y.device).view(self.y.shape)

    def _derivative(self, t: float, values: np.ndarray) -> np.ndarray:
        return self.evaluate(t, self._tensor(values)).numpy(force=True).ravel()

    def _started(self, limit: float) -> Any:
        from scipy import integrate

        share = 0.1 if self.method == "LSODA" else self.y.numel() ** -0.5  # the others average the entries' errors
        atol = self.atol.numpy(force=True).ravel() if isinstance(self.atol, Tensor) else self.atol
        rtol, longest = max(share * self.control.rtol, 1e-13), self.control.solver.step_size or math.inf
        settings: dict[str, Any] = {"rtol": rtol, "atol": share * atol, "max_step": longest}
        if self.method in ("BDF", "Radau"):
            if self.equation.rounding(self.y) > 1e-10:
                raise SolverError(
                    f"{self.control.solver.method} needs a field that works in float64. Use method='rkc'."
                )
            self.sparsity = self.sparsity or jacobian_sparsity(self)
            settings["jac_sparsity"] = self.sparsity.matrix()
        return getattr(integrate, self.method)(
            self._derivative, self.t, self.y.numpy(force=True).ravel().copy(), limit, **settings
        )

    @torch.no_grad()
    def step(self, limit: float) -> Step:
        self.count_step()
        if self._solver is None or self._solver.t_bound != limit:
            if not self.slope().isfinite().all():
                raise self.diverged()
            self._solver = self._started(limit)
        solver, start = self._solver, self.t
        try:
            with np.errstate(all="ignore"):
                solver.step()
        except (RuntimeError, ValueError) as error:  # a Jacobian that is singular or not finite
            if type(error) not in (RuntimeError, ValueError):
                raise
            raise self.diverged() from error
        if solver.status == "failed" or not solver.t > start:
            raise self.diverged()

        def inside(shares: np.ndarray) -> Interpolated:
            return exactly(*map(self._tensor, solver.dense_output()(start + shares * (solver.t - start)).T.copy()))

        return self.accept(Step(start, float(solver.t), self._tensor(solver.y), None, inside))
