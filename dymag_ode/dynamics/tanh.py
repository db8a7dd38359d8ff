"""Sprott's non-linearity in one pass. On a CPU, torch's tanh takes half of a solve."""

from typing import Any

import numpy as np
import torch
from numpy.polynomial import polynomial
from torch import Tensor

from dymag_ode.graph.derivatives import is_transformed
from dymag_ode.kernels import simd
from dymag_ode.kernels.simd import LANES, clamp, kernel, load, store


def _fraction(depth: int) -> tuple[tuple[float, float], ...]:
    """Lambert's tanh(x) = x / (1 + x² / (3 + x² / (5 + …))) as x·P(x²)/Q(x²): pairs from the highest power down."""
    below, above = np.array([2.0 * depth + 1]), np.ones(1)
    for level in reversed(range(depth)):
        below, above = polynomial.polyadd((2 * level + 1) * below, polynomial.polymulx(above)), below
    return tuple(zip((above / below[0])[::-1].tolist(), (below / below[0])[::-1].tolist(), strict=True))


# Where tanh rounds to one, and a fraction that is exact to a few roundings up to there.
_SETTINGS = {torch.float32: (9.1, _fraction(16)), torch.float64: (19.1, _fraction(32))}


@kernel
def _kernel(x: np.ndarray, u: np.ndarray, damping: float, limit: float, fraction: Any, out: np.ndarray) -> None:
    for start in range(0, len(x), LANES):
        offset = min(start, len(x) - LANES)  # the last vector overlaps the one before it
        value = clamp(load(x, offset), limit)
        square = value * value
        above = below = square * 0
        for upper, lower in fraction:
            above, below = above * square + upper, below * square + lower
        store(out, offset, value * above / below - load(u, offset) * damping)


def damped_tanh(x: Tensor, damping: float | Tensor, u: Tensor) -> Tensor:
    """tanh(x) − damping·u, for two tensors of one shape and dtype."""
    plain = isinstance(damping, Tensor) or x.requires_grad or u.requires_grad or not simd.use_kernels(x.device)
    if plain or is_transformed() or x.dtype not in _SETTINGS or u.dtype != x.dtype or x.numel() < LANES:
        return torch.tanh(x) - damping * u
    out = np.empty_like(flat := x.numpy().ravel())
    _kernel(flat, u.numpy().ravel(), damping, *_SETTINGS[x.dtype], out)
    return torch.from_numpy(out.reshape(x.shape))
