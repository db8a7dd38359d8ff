"""Step by Runge–Kutta–Chebyshev: always, or from when stability and not accuracy limits the steps of dopri5."""

import math
from typing import Any

import torch

from dymag_ode.integrate.steppers.adaptive import AdaptiveStepper, next_step_size
from dymag_ode.integrate.steppers.base import Step, Stepper
from dymag_ode.integrate.steppers.implicit import ScipyStepper
from dymag_ode.integrate.steppers.rkc import STABILITY, Chebyshev, stages_for
from dymag_ode.integrate.steppers.sparsity import jacobian_sparsity

_MOST_STAGES = 500
_MARGIN = 1.2  # on the estimate of the fastest rate, which approaches it from below
_STAGES_A_STEP = 25  # a longer step counts as several towards the step limit, and an implicit one may be cheaper
_WORTH_CHANGING = 300  # steps of dopri5 still to go
_WORTH_FACTORISING = 10_000  # evaluations of Runge–Kutta–Chebyshev still to go
_PATIENCE = 16  # steps between two looks at the stiffness


class NeedsDoublePrecision(Exception):
    """The equation is stiff. A long step magnifies the rounding of its slopes, so the solve starts again in float64."""


class ChebyshevStepper(AdaptiveStepper):
    """Gives each step as many stages as the fastest mode needs."""

    method: Any = Chebyshev(2)
    _was_rejected = False

    @property
    def is_stiff(self) -> bool:
        return isinstance(self.method, Chebyshev)

    def longest_step(self, wanted: float) -> float:
        if not self.is_stiff:
            return super().longest_step(wanted)
        if self.accepted >= self._next_update or self._was_rejected:
            self._follow_fastest_mode(wanted)
        rtol = self.control.rtol * self.control.second_order_scale
        most = min(max(math.sqrt(rtol / (10 * self.equation.rounding(self.y))), 3), _MOST_STAGES)
        longest = min(
            self.control.solver.step_size or math.inf, STABILITY * most**2 / (_MARGIN * self.mode.rate or 1e-300)
        )
        return min(longest, self.longest_for_gradients(math.inf, max(rtol, 3e-5))) if self.for_gradients else longest

    def _follow_fastest_mode(self, dt: float) -> None:
        self.mode.update(self, self.slope(), min(dt, 1 / (self.mode.rate or 1e-300)), tolerance=0.01)
        self._next_update, self._was_rejected = self.accepted + 5, False

    def attempt(self, end: float) -> Step:
        if not self.is_stiff:
            return super().attempt(end)
        self.method = Chebyshev(stages_for(_MARGIN * self.mode.rate * (end - self.t)))
        self.count_step(max(self.method.stages / _STAGES_A_STEP, 1))
        step = self.method(self, end, True)
        step = step._replace(error=step.error / self.control.second_order_scale)
        self._was_rejected |= not step.error <= 1
        return step

    def proposed(self, taken: float, error: float) -> float:
        return next_step_size(taken, error, 3 if self.is_stiff else self.method.order)


class AutoStepper(ChebyshevStepper):
    """Starts with an explicit method, and goes back to it if Chebyshev's steps turn out no longer.

    Where those need many evaluations, no gradient is wanted and the Jacobian is cheap to factorise, BDF takes over.
    """

    _explicit: Any = None
    _next_look, _patience, _taken = _PATIENCE, _PATIENCE, 0.0
    _may_go_implicit = True

    def step(self, limit: float) -> Step:
        if self.accepted >= self._next_look:
            self._reconsider()
            self._next_look = self.accepted + self._patience
        step = super().step(limit)
        self._taken = 0.75 * self._taken + 0.25 * (step.end - step.start)
        return step

    def _reconsider(self) -> None:
        if self.is_stiff:
            if self.mode.rate * self._taken < 1:
                self.method, self._patience = self._explicit, 2 * self._patience
        elif self.horizon - self.t > _WORTH_CHANGING * self._taken:
            self.mode.update(self, self.slope(), self._taken, tolerance=0.05)
            if self.mode.damping > 0.9 and self.mode.rate * self._taken > 2:
                if self.y.dtype != torch.float64:
                    raise NeedsDoublePrecision
                self._explicit, self.method = self.method, Chebyshev(2)

    def successor(self) -> Stepper:
        system = self.equation.system
        if not (self.is_stiff and self._may_go_implicit) or self.for_gradients or system is None or not self.y.is_cpu:
            return self
        stages, steps_left = self.method.stages, (self.horizon - self.t) / self._taken
        if not (
            steps_left > 50 if stages > _STAGES_A_STEP else stages > 4 and stages * steps_left > _WORTH_FACTORISING
        ):
            return self
        self._may_go_implicit = False
        if self.equation.rounding(self.y) > 1e-10 or not (sparsity := jacobian_sparsity(self)).is_cheap:
            return self
        implicit = ScipyStepper(self.equation, self.t, self.y, self.control, self.size)
        implicit.method, implicit.sparsity, implicit.steps, implicit.window = "BDF", sparsity, self.steps, self.window
        return implicit
