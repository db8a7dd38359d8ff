"""Take steps of one length: by a Runge–Kutta or an Adams method, and with noise by Euler–Maruyama."""

import copy
import math
from typing import Self

import torch
from torch import Tensor

from dymag_ode.integrate import torchdiffeq_internals
from dymag_ode.integrate.steppers.base import SLACK, Method, Step, Stepper, Window, exactly, hermite


class FixedStepper(Stepper):
    """Steps of `step_size`, with cubic snapshots between them."""

    def _end(self, limit: float) -> float:
        dt = self.control.solver.step_size or math.inf
        return limit if limit - self.t < dt * (1 + SLACK) else self.t + dt

    def step(self, limit: float) -> Step:
        self.count_step()
        return self.take(self._end(limit), self.method)


class AdamsStepper(FixedStepper):
    """A multistep method remembers the slopes of its earlier steps, which must be equal and have no jump between."""

    method = None
    history: torchdiffeq_internals.AdamsMethod | None = None

    def enter(self, window: Window) -> None:
        self.history = self.history if window == self.window else None
        super().enter(window)

    def fork(self) -> Self:
        forked = copy.copy(self)
        forked.history = self.history and self.history.fork()
        return forked

    def take(self, end: float, method: Method) -> Step:
        start, y0, f0, control = self.t, self.y, self.slope(), self.control
        # Without a history it takes a step of rk4, which may have any length.
        if self.history is None or not math.isclose(end - start, control.solver.step_size or 0, rel_tol=1e-6):
            name = control.solver.method
            self.history = torchdiffeq_internals.AdamsMethod(name, self.evaluate, y0, control.rtol, control.atol)
        y1 = y0 + self.history.increment(self.evaluate, start, end, y0, f0)
        return self.accept(Step(start, end, y1, None, lambda x: hermite(x, end - start, y0, y1, f0, self.slope())))


class NoisyStepper(FixedStepper):
    """Adds the field's `noise` at the start of each step, times a Wiener increment.

    A path is rough between its steps, so `step_to_times` ends a step at each snapshot.
    """

    generator: torch.Generator

    def take(self, end: float, method: Method) -> Step:
        assert self.equation.system is not None
        start, size = self.t, self.equation.system.derivative(self.seen_time(self.t), self.y, "noise")
        y1 = method(self, end, False).y1.addcmul(size, self._normals(), value=math.sqrt(end - start))
        return self.accept(Step(start, end, y1, None, lambda shares: exactly(*[y1] * len(shares))))

    def _normals(self) -> Tensor:
        y, generator = self.y, self.generator
        return torch.randn(y.shape, generator=generator, dtype=y.dtype, device=generator.device).to(y.device)
