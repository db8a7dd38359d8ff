"""Compute weighted sums of a step's stages, and the size of its error, by a kernel or in plain torch.

torchdiffeq keeps the stages on the last axis of one tensor, and spends most of a large solve combining them. Here
each stage is its own tensor, and a sum reads each of them once. All tensors are contiguous, real and of one dtype.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dymag_ode.kernels import switch
from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import BLOCK, LANES, array_at, larger, load, load_block, magnitude, store

_CHUNK = 32 * BLOCK  # this much of each term stays in the fastest cache while all the sums read it
_EMPTY = {torch.float32: np.empty(0, np.float32), torch.float64: np.empty(0, np.float64)}


@kernel
def _sums_kernel(addresses: np.ndarray, given: np.ndarray, size: int, like: np.ndarray) -> None:
    """`addresses` are those of the terms and then those of the sums, and `given` the weights, a sum after another."""
    weights = given.astype(like.dtype)
    sums, terms = weights.shape
    whole = size // BLOCK * BLOCK
    for first in range(0, whole, _CHUNK):
        for row in range(sums):
            out = array_at(addresses[terms + row], like)
            for offset in range(first, min(first + _CHUNK, whole), BLOCK):
                total = load_block(array_at(addresses[0], like), offset) * weights[row, 0]
                for term in range(1, terms):
                    total = total + load_block(array_at(addresses[term], like), offset) * weights[row, term]
                store(out, offset, total)
    # The rest is summed by the same instructions, so that equal entries stay exactly equal wherever they lie.
    rest = np.zeros((terms + 1, BLOCK), like.dtype)
    for term in range(terms):
        for offset in range(whole, size):
            rest[term, offset - whole] = array_at(addresses[term], like)[offset]
    for row in range(sums):
        total = load_block(rest, 0) * weights[row, 0]
        for term in range(1, terms):
            total = total + load_block(rest, term * BLOCK) * weights[row, term]
        store(rest, terms * BLOCK, total)
        for offset in range(whole, size):
            array_at(addresses[terms + row], like)[offset] = rest[terms, offset - whole]


def _row_addresses(rows: Tensor) -> range:
    first, size = rows.data_ptr(), rows.nbytes
    return range(first, first + size, size // rows.shape[0])


def plain_sum(weights: Sequence[float] | Tensor, terms: Sequence[Tensor]) -> Tensor:
    """Σ weight·term in torch's own operations."""
    total = terms[0] * weights[0]
    for place in range(1, len(terms)):
        weight = weights[place]
        total = total + weight * terms[place] if isinstance(weight, Tensor) else total.add(terms[place], alpha=weight)
    return total


def one_sum(weights: Sequence[float], terms: Sequence[Tensor]) -> Tensor:
    """Σ weight·term, outside autograd. Put the largest term last."""
    if not switch.use_kernels(terms[0].device):
        with torch.no_grad():
            return plain_sum(weights, terms)
    out = torch.empty_like(terms[0])
    addresses = np.array([*map(Tensor.data_ptr, terms), out.data_ptr()])
    _sums_kernel(addresses, np.array([weights], float), out.numel(), _EMPTY[out.dtype])
    return out


def write_sums(weights: np.ndarray, terms: Sequence[Tensor], out: Tensor) -> None:
    """Fill `out` `[sums, ...]` with `weights` `[sums, terms]` times the terms, outside autograd."""
    if switch.use_kernels(out.device) and out.numel():
        addresses = np.array([*map(Tensor.data_ptr, terms), *_row_addresses(out)])
        _sums_kernel(addresses, np.ascontiguousarray(weights), terms[0].numel(), _EMPTY[out.dtype])
        return
    out.zero_()
    for column, term in zip(_columns(weights, out), terms, strict=True):
        out.addcmul_(column, term)


def sums_of_rows(weights: np.ndarray, rows: Tensor) -> list[Tensor]:
    """For each column of `weights` `[rows, sums]`, its sum of the rows of a tensor."""
    if torch.is_grad_enabled() or not (switch.use_kernels(rows.device) and rows.numel()):
        return [(column * rows).sum(0) for column in _columns(weights, rows)]
    first = rows[0]
    sums = [torch.empty_like(first) for _ in range(weights.shape[1])]
    addresses = np.array([*_row_addresses(rows), *map(Tensor.data_ptr, sums)])
    _sums_kernel(addresses, np.ascontiguousarray(weights.T), sums[0].numel(), _EMPTY[rows.dtype])
    return sums


def _columns(weights: np.ndarray, rows: Tensor) -> Tensor:
    """Each column of the weights, shaped to scale the rows. A matrix product could be rounded to three digits."""
    return torch.from_numpy(weights.T).to(rows).reshape(*weights.T.shape, *[1] * (rows.ndim - 1))


@kernel
def _ratio_kernel(addresses: np.ndarray, size: int, rtol: float, atol: float, like: np.ndarray) -> float:
    """`addresses` are those of the error, y0, y1 and, unless it is `atol` throughout, each entry's atol."""
    error, y0, y1 = array_at(addresses[0], like), array_at(addresses[1], like), array_at(addresses[2], like)
    worst, lanes = magnitude(load(error, 0)) * 0, np.empty(LANES)
    for start in range(0, size, LANES):
        offset = min(start, size - LANES)
        allowed = larger(magnitude(load(y0, offset)), magnitude(load(y1, offset))) * rtol + atol
        if len(addresses) > 3:
            allowed = allowed + load(array_at(addresses[3], like), offset)
        worst = larger(worst, magnitude(load(error, offset)) / allowed)
    store(lanes, 0, worst)
    return lanes.max()


def plain_ratio(error: Tensor, y0: Tensor, y1: Tensor, rtol: Tensor | float, atol: Tensor | float) -> Tensor:
    """`largest_ratio` in torch's own operations."""
    return (error.detach().abs() / (torch.maximum(y0.detach().abs(), y1.detach().abs()) * rtol + atol)).max()


def largest_ratio(error: Tensor, y0: Tensor, y1: Tensor, rtol: float, atol: Tensor | float) -> float:
    """The largest error, as a share of what the tolerances allow it. NaN if any is. A tensor `atol` has its shape."""
    if error.numel() < LANES or not switch.use_kernels(error.device):
        return plain_ratio(error, y0, y1, rtol, atol).item()
    tensors, floor = ((error, y0, y1, atol), 0.0) if isinstance(atol, Tensor) else ((error, y0, y1), atol)
    return _ratio_kernel(np.array([*map(Tensor.data_ptr, tensors)]), error.numel(), rtol, floor, _EMPTY[error.dtype])
