"""The kernel of Sprott's non-linearity, tanh(x) − damping·u. On a CPU, torch's own tanh takes half of a solve."""

from typing import Any

import numpy as np
import torch
from numpy.polynomial import polynomial

from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import LANES, clamp, load, store


def _fraction(depth: int) -> tuple[tuple[float, float], ...]:
    """Lambert's tanh(x) = x / (1 + x² / (3 + x² / (5 + …))) as x·P(x²)/Q(x²): pairs from the highest power down."""
    below, above = np.array([2.0 * depth + 1]), np.ones(1)
    for level in reversed(range(depth)):
        below, above = polynomial.polyadd((2 * level + 1) * below, polynomial.polymulx(above)), below
    return tuple(zip((above / below[0])[::-1].tolist(), (below / below[0])[::-1].tolist(), strict=True))


# Where tanh rounds to one, and a fraction that is exact to a few roundings up to there.
TANH_FRACTIONS = {torch.float32: (9.1, _fraction(16)), torch.float64: (19.1, _fraction(32))}


@kernel
def damped_tanh_kernel(
    x: np.ndarray, u: np.ndarray, damping: float, limit: float, fraction: Any, out: np.ndarray
) -> None:
    for start in range(0, len(x), LANES):
        offset = min(start, len(x) - LANES)  # the last vector overlaps the one before it
        value = clamp(load(x, offset), limit)
        square = value * value
        above = below = square * 0
        for upper, lower in fraction:
            above, below = above * square + upper, below * square + lower
        store(out, offset, value * above / below - load(u, offset) * damping)
