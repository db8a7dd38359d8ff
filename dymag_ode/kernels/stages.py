"""Compute weighted sums of Runge–Kutta stages, and the size of a step's error, by a kernel or in plain torch.

torchdiffeq keeps the stages on the last axis of one tensor, and spends most of a large solve combining them. Here
each stage is its own tensor, and a sum reads each of them once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.kernels import switch
from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import BLOCK, LANES, array_at, larger, load, load_block, magnitude, store


@kernel
def _sum_kernel(addresses: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    whole = len(out) // BLOCK * BLOCK
    for offset in range(0, whole, BLOCK):
        total = load_block(array_at(addresses[0], out), offset) * weights[0]
        for term in range(1, len(weights)):
            total = total + load_block(array_at(addresses[term], out), offset) * weights[term]
        store(out, offset, total)
    # The rest is summed by the same instructions, so that equal entries stay exactly equal wherever they lie.
    rest = np.zeros((len(weights), BLOCK), out.dtype)
    for term in range(len(weights)):
        for offset in range(whole, len(out)):
            rest[term, offset - whole] = array_at(addresses[term], out)[offset]
    total = load_block(rest, 0) * weights[0]
    for term in range(1, len(weights)):
        total = total + load_block(rest, term * BLOCK) * weights[term]
    store(rest, 0, total)
    for offset in range(whole, len(out)):
        out[offset] = rest[0, offset - whole]


def _sum(weights: Sequence[float], terms: Sequence[Tensor]) -> Tensor:
    if not switch.use_kernels(terms[0].device):
        total = terms[0] * weights[0]
        for weight, term in zip(weights[1:], terms[1:], strict=True):
            total.add_(term, alpha=weight)
        return total
    out = torch.empty_like(terms[0])
    _sum_kernel(np.array([term.data_ptr() for term in terms]), np.array(weights), out.numpy().ravel())
    return out


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Sequence[float], *terms: Tensor) -> Tensor:
        ctx.weights = weights
        return _sum(weights, terms)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted = zip(ctx.weights, ctx.needs_input_grad[1:], strict=True)
        return None, *(
            (grad if weight == 1 else grad * weight) if needed and weight else None for weight, needed in wanted
        )


@kernel
def _ratio_kernel(error: np.ndarray, y0: np.ndarray, y1: np.ndarray, rtol: float, atol: float) -> float:
    worst, lanes = magnitude(load(error, 0)) * 0, np.empty(LANES)
    for start in range(0, len(error), LANES):
        offset = min(start, len(error) - LANES)
        size = larger(magnitude(load(y0, offset)), magnitude(load(y1, offset)))
        worst = larger(worst, magnitude(load(error, offset)) / (size * rtol + atol))
    store(lanes, 0, worst)
    return lanes.max()


def largest_ratio(error: Tensor, y0: Tensor, y1: Tensor, rtol: float, atol: Tensor | float) -> Tensor:
    """The largest error, as a share of what the tolerances allow it. NaN if any is."""
    if isinstance(atol, Tensor) or error.numel() < LANES or not switch.use_kernels(error.device):
        return error.abs_().div_(torch.maximum(y0.abs(), y1.abs()).mul_(rtol).add_(atol)).max()
    arrays = (each.numpy(force=True).ravel() for each in (error, y0, y1))
    return torch.tensor(_ratio_kernel(*arrays, rtol, atol))


def weighted_sum(weights: Sequence[float], terms: Sequence[Tensor]) -> Tensor:
    """Σ weight·term, for contiguous real tensors of one shape and dtype. Put the largest term last."""
    if torch.is_grad_enabled() and any(term.requires_grad for term in terms):
        return _Sum.apply(weights, *terms)
    return _sum(weights, terms)
