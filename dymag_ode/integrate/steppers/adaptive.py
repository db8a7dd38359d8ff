"""Choose each step's length from an estimate of its error, as Hairer, Nørsett and Wanner describe."""

import math
from typing import Any

import torch
from torch import Tensor

from dymag_ode.integrate.steppers.base import SLACK, Step, Stepper, Window
from dymag_ode.integrate.steppers.fastest_mode import FastestMode
from dymag_ode.integrate.steppers.sums import weighted_sum

_SAFETY, _GROWTH, _SHRINKAGE = 0.9, 10.0, 0.2  # torchdiffeq's, so that the steps are its steps
# The derivatives by a solve's inputs may be off by this many times rtol.
_DERIVATIVE_SLACK = 3
# With gradients, a step aims at this many times less error. Fewer are then rejected, which pays for the shorter steps,
# and across a kink the derivatives gain by them. It also leaves room to stretch a step, rather than end on a sliver.
_CAUTION, _STRETCH = 3, 1.2


def next_step_size(taken: float, error: float, order: int) -> float:
    """The step to try after one of length `taken`, whose error was `error` times what is allowed."""
    factor = _SAFETY / error ** (1 / order) if error else _GROWTH
    return taken * min(_GROWTH, max(factor, 1.0 if error < 1 else _SHRINKAGE))


class AdaptiveStepper(Stepper):
    """Bounds the error of each step. With `for_gradients`, the steps are also short enough for its derivatives.

    Step control sees only the state. One that is at rest, or smooth, or symmetric allows steps on which a small change
    of it would be followed inaccurately, or would blow up. So the fastest such change bounds the step too.
    """

    dt: float | None = None  # the length to try next
    horizon = math.inf  # the last time of the solve
    for_gradients = False

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.mode = FastestMode()
        self.accepted = 0
        self._next_update, self._entered = 0, self.t

    def enter(self, window: Window) -> None:
        if window != self.window:
            self._next_update, self._entered = self.accepted, self.t
        super().enter(window)

    @torch.no_grad()
    def first_step(self, slope: Tensor) -> float:
        y, order = self.y, self.method.order
        speed = self.error_ratio(slope, y)
        if (rate := self.mode.rate) and 0 < speed < math.inf:
            # With the fastest mode known, the step need not start ten times too short: y′, y″, … grow at most by it.
            reach = (rate / (_CAUTION * speed * (order + 1) * self.method.error_constant)) ** (1 / order)
            return min(reach, 2) / rate
        size = self.error_ratio(y, y)
        trial = 0.01 * size / speed if min(size, speed) >= 1e-5 and speed < math.inf else 1e-6
        later = self.evaluate(self.t + trial, weighted_sum([trial, 1.0], [slope, y]))
        change = max(speed, self.error_ratio(weighted_sum([1.0, -1.0], [later, slope]), y) / trial)
        dt = min(100 * trial, (0.01 / change) ** (1 / order) if change > 1e-15 else max(1e-6, trial / 1e3))
        return dt if 0 < dt < math.inf else 1e-6

    def longest_step(self, wanted: float) -> float:
        """What bounds the next step, other than its error."""
        longest = self.control.solver.step_size or math.inf
        if not self.for_gradients:
            return longest
        if self.accepted >= self._next_update:
            self.mode.update(self, self.slope(), min(wanted, longest))
            self._next_update = self.accepted + min(3 + 2 * self.accepted, 8)
        return min(longest, self.longest_for_gradients(self.method.tableau.stability_limit, self.control.rtol))

    def longest_for_gradients(self, stability_limit: float, rtol: float) -> float:
        rate, damping, method = self.mode.rate, self.mode.damping, self.method
        if not rate:
            return math.inf
        # The errors of a mode that does not decay add up over the whole solve.
        turns = max(rate * self.horizon * (1 - damping) ** 2, 1.0)
        reach = (_DERIVATIVE_SLACK * rtol / (method.error_constant * turns)) ** (1 / method.order)
        # Where modes decay, those that are left by now are the ones whose rates are a few times 1/t.
        slowest = max(1 / rate, damping**2 * (self.t - self._entered) * math.e / (method.order + 1))
        return min(reach * slowest, stability_limit / (1.1 * rate))

    def attempt(self, end: float) -> Step:
        self.count_step()
        return self.method(self, end, True)

    def proposed(self, taken: float, error: float) -> float:
        return next_step_size(taken, error, self.method.order)

    def step(self, limit: float) -> Step:
        longest = self.longest_step(self.dt or 0.0)
        wanted = self.dt or self.first_step(self.slope())
        caution, stretch = (_CAUTION, _STRETCH) if self.for_gradients else (1, 1)
        while True:
            dt = min(wanted, longest)
            end = limit if limit - self.t < min(stretch * wanted, longest) * (1 + SLACK) else self.t + dt
            if not end > self.t:
                raise self.diverged()
            step = self.attempt(end)
            proposed = self.proposed(end - self.t, math.inf if math.isnan(step.error) else caution * step.error)
            if step.error <= 1:
                # A step that was cut short says nothing against the longer one.
                self.dt = max(proposed, dt) if end == limit or step.error * caution <= 1 else proposed
                self.accepted += 1
                return self.accept(step)
            wanted, stretch = min(proposed, math.nextafter(end, -math.inf) - self.t), 1
