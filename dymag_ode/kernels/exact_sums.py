"""The kernel of a float64 sparse product whose sums do not depend on the order of their terms.

`graph/exact_sums.py` explains the method, and has the same in plain torch.
"""

import numpy as np

from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import LANES, larger, load, magnitude, store, zeros

EPSILON = 2.0**-52


@kernel
def exact_csr_product(
    indptr: np.ndarray, src: np.ndarray, values: np.ndarray, u: np.ndarray, headroom: float, out: np.ndarray
) -> None:
    """Write the matrix times `u` into `out`. `headroom` is a power of two, well above the longest row's length."""
    columns = u.shape[1]
    for row in range(len(indptr) - 1):
        first, last = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        if columns < LANES:
            for column in range(columns):
                peak = upper = lower = 0.0
                for entry in range(first, last):
                    peak = max(peak, abs(u[src[entry], column] * values[entry]))
                big, small = peak * headroom, peak * (headroom * headroom * EPSILON)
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
            coarse, fine = largest * headroom, largest * (headroom * headroom * EPSILON)
            for entry in range(first, last):
                term = load(u, src[entry] * columns + column) * values[entry]
                rounded = (term + coarse) - coarse
                high, low = high + rounded, low + ((term - rounded + fine) - fine)
            store(out, row * columns + column, high + low)
