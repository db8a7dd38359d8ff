"""Kernels that multiply a matrix in compressed rows (CSR) by a dense one, and that give the gradient of its values."""

import numpy as np

from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import FEW, LANES, few_zeros, load, load_few, store, widen, zeros


@kernel
def csr_product(
    indptr: np.ndarray, src: np.ndarray, values: np.ndarray, diagonal: np.ndarray, u: np.ndarray, out: np.ndarray
) -> None:
    """Write the matrix times `u` `[rows of u, columns]` into `out`. Sums are taken in float64.

    `diagonal` is added to the matrix, unless it is empty.
    """
    columns, has_diagonal = u.shape[1], len(diagonal) > 0
    for row in range(len(indptr) - 1):
        first, last = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        column, here = 0, row * columns
        while column + 2 * LANES <= columns:
            left, right = zeros(), zeros()
            for entry in range(first, last):
                offset = src[entry] * columns + column
                left = left + widen(load(u, offset)) * values[entry]
                right = right + widen(load(u, offset + LANES)) * values[entry]
            if has_diagonal:
                left = left + widen(load(u, here + column)) * diagonal[row]
                right = right + widen(load(u, here + column + LANES)) * diagonal[row]
            store(out, here + column, left)
            store(out, here + column + LANES, right)
            column += 2 * LANES
        while column + LANES <= columns:
            left = zeros()
            for entry in range(first, last):
                left = left + widen(load(u, src[entry] * columns + column)) * values[entry]
            if has_diagonal:
                left = left + widen(load(u, here + column)) * diagonal[row]
            store(out, here + column, left)
            column += LANES
        while column < columns and columns >= FEW:
            column = min(column, columns - FEW)  # the last vector overlaps the one before it
            few = few_zeros()
            for entry in range(first, last):
                few = few + widen(load_few(u, src[entry] * columns + column)) * values[entry]
            if has_diagonal:
                few = few + widen(load_few(u, here + column)) * diagonal[row]
            store(out, here + column, few)
            column += FEW
        for rest in range(column, columns):
            total = 0.0
            for entry in range(first, last):
                total += np.float64(values[entry]) * u[np.uint64(src[entry]), rest]
            out[row, rest] = total + np.float64(diagonal[row]) * u[row, rest] if has_diagonal else total


@kernel
def csr_dot_products(indptr: np.ndarray, src: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """For each entry (i, j) of the matrix, write the dot product of `left[i]` and `right[j]` into `out`."""
    columns, lanes = left.shape[1], np.zeros(LANES)
    whole = columns // LANES * LANES
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            total, other = 0.0, src[entry]
            if whole:
                sums = zeros()
                for column in range(0, whole, LANES):
                    sums = sums + load(left, row * columns + column) * load(right, other * columns + column)
                store(lanes, 0, sums)
                for lane in range(LANES):
                    total += lanes[lane]
            for column in range(whole, columns):
                total += left[row, column] * right[other, column]
            out[entry] = total
