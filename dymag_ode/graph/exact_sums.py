"""A float64 sparse product whose sums do not depend on the order of their terms.

Equivalent nodes sum the same terms in different orders. Rounding would set them apart, and chaos widens any gap.
Adding and subtracting a number far above a row's largest term rounds each term to one grid, on which every partial sum
is exact. A second, finer grid takes what the first left over (Demmel and Nguyen 2013).
"""

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.pattern import Index, Pattern
from dymag_ode.kernels import simd
from dymag_ode.kernels.simd import LANES, kernel, larger, load, magnitude, store, zeros

_EPSILON = 2.0**-52
_TERMS_AT_ONCE = 2**22


@kernel
def _kernel(indptr: Index, src: Index, values: np.ndarray, u: np.ndarray, headroom: float, out: np.ndarray) -> None:
    columns = u.shape[1]
    for row in range(len(indptr) - 1):
        first, last = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        if columns < LANES:
            for column in range(columns):
                peak = upper = lower = 0.0
                for entry in range(first, last):
                    peak = max(peak, abs(u[src[entry], column] * values[entry]))
                big, small = peak * headroom, peak * (headroom * headroom * _EPSILON)
                for entry in range(first, last):
                    value = u[src[entry], column] * values[entry]
                    head = (value + big) - big
                    upper, lower = upper + head, lower + ((value - head + small) - small)
                out[row, column] = upper + lower
            continue
        for start in range(0, columns, LANES):
            column = min(start, columns - LANES)  # the last vector overlaps the one before it
            largest, high, low = zeros(), zeros(), zeros()
            for entry in range(first, last):
                largest = larger(largest, magnitude(load(u, src[entry] * columns + column) * values[entry]))
            coarse, fine = largest * headroom, largest * (headroom * headroom * _EPSILON)
            for entry in range(first, last):
                term = load(u, src[entry] * columns + column) * values[entry]
                rounded = (term + coarse) - coarse
                high, low = high + rounded, low + ((term - rounded + fine) - fine)
            store(out, row * columns + column, high + low)


def _plain(pattern: Pattern, values: Tensor, u: Tensor, headroom: float) -> Tensor:
    src, dst = pattern.tensor("src", u.device), pattern.tensor("dst", u.device)
    terms, zero = u.index_select(0, src) * values[:, None], u.new_zeros(pattern.num_rows, u.shape[1])
    coarse = headroom * zero.scatter_reduce(0, dst[:, None].expand_as(terms), terms.abs(), "amax").index_select(0, dst)
    fine, rounded = coarse * (headroom * _EPSILON), (terms + coarse) - coarse
    return zero.index_add(0, dst, rounded) + zero.index_add(0, dst, (terms - rounded + fine) - fine)


def exact_product(pattern: Pattern, values: Tensor, u: Tensor) -> Tensor:
    """The matrix with `values` `[entries]` on `pattern`, times `u` `[columns of the pattern, width]`."""
    headroom = 4.0 * 2 ** pattern.longest_row.bit_length()
    if not simd.use_kernels(u.device):
        width = max(_TERMS_AT_ONCE // max(len(values), 1), 1)
        return torch.cat([_plain(pattern, values, part, headroom) for part in u.split(width, 1)], 1)
    out = u.new_empty(pattern.num_rows, u.shape[1])
    _kernel(pattern.indptr, pattern.src, values.contiguous().numpy(), u.contiguous().numpy(), headroom, out.numpy())
    return out
