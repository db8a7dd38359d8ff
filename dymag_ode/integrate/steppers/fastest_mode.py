"""Estimate the fastest mode of an equation: the eigenvalue of its Jacobian that is largest in size."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from dymag_ode.integrate.steppers.base import Stepper
from dymag_ode.kernels.stages import one_sum

_MOST_ROUNDS = 10


@cache
def _random_values(device: torch.device, dtype: torch.dtype) -> Tensor:
    """Repeated, they start the iteration. Their count is prime, so they line up with no axis of a state."""
    return torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, 4099)).to(device, dtype)


def _dot(one: Tensor, other: Tensor) -> float:
    return torch.dot(one.view(-1), other.view(-1)).item()


def _length(tensor: Tensor) -> float:
    square = _dot(tensor, tensor)
    return math.sqrt(square) if 1e-30 < square < 1e30 else torch.linalg.vector_norm(tensor.double()).item()


def _largest(tensor: Tensor) -> float:
    least, most = torch.stack(tensor.aminmax()).tolist()
    return max(-least, most)


class FastestMode:
    """Power iteration by finite differences, which goes on from step to step.

    `rate` is the eigenvalue's size. `damping` is near one if the mode just decays, and zero if it oscillates or grows.
    """

    def __init__(self) -> None:
        self.rate, self.damping = 0.0, 0.0
        self._direction: Tensor | None = None
        self._length = 0.0
        self._latest: tuple[float, float] | None = None  # the last round's stretch and damping

    @torch.no_grad()
    def update(self, stepper: Stepper, slope: Tensor, dt: float, tolerance: float = 0.25) -> None:
        """Iterate at the stepper's state until the rate changes by less than the share `tolerance`."""
        y, count = stepper.y, stepper.y.numel()
        floor = stepper.atol.min().item() if isinstance(stepper.atol, Tensor) else stepper.atol
        size = max(_largest(y), dt * _largest(slope), floor / stepper.control.rtol)
        # Just clear of rounding: a fast species of a reaction is scarce, and a larger nudge would swamp it.
        reach = stepper.equation.rounding(y) ** 0.7 * size
        for _ in range(_MOST_ROUNDS):
            if self._direction is None:
                values = _random_values(y.device, y.dtype)
                self._direction = values.repeat(-(-count // len(values)))[:count].view(y.shape)
                self._length = _length(self._direction)
            nudge = reach * self._length / _largest(self._direction)
            moved = one_sum([nudge / self._length, 1.0], [self._direction, y])
            change = one_sum([1 / nudge, -1 / nudge], [stepper.evaluate(stepper.t, moved), slope])
            if not 0 < (stretch := _length(change)) < math.inf:  # nothing moves, or the nudge left the field's domain
                self._direction, self._latest, self.rate = None, None, self.rate if stretch else 0.0
                return
            damping = max(-_dot(change, self._direction) / (stretch * self._length), 0.0)
            before, earlier = self.rate, self._latest
            self._direction, self._length, self._latest = change, stretch, (stretch, damping)
            if earlier is not None:
                # A wave's stretch alternates between its two components, so there two rounds give the rate.
                self.damping = min(damping, earlier[1])
                self.rate = stretch if self.damping > 0.7 else math.sqrt(stretch * earlier[0])
                if abs(self.rate - (before or earlier[0])) <= tolerance * self.rate:
                    return
