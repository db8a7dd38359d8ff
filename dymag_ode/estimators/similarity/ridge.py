"""Kernel ridge regression for several ridges at once, with the exact residuals of leaving each group of rows out.

Large products go through SciPy's BLAS, as the factorisations do. NumPy has a BLAS of its own, whose threads would keep
a core busy while they wait for more work, and so double the time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cholesky, lapack

RIDGES = (0.01, 0.1, 1.0)  # for a kernel of unit variance
_INTERCEPT = 100.0  # its prior variance, wide enough to leave it free
_JITTER = 1e-3  # outweighs the rounding of a kernel in float32
_BLOCK_ROWS = 1024  # a larger group is left out in parts of this size


@dataclass(frozen=True)
class Solution:
    """New rows are estimated by `kernel @ coefficients + intercept`."""

    coefficients: np.ndarray  # [centres, outputs]
    intercept: np.ndarray  # [outputs]
    residuals: np.ndarray  # [rows, outputs], each of a fit without the row's group


def exact(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> Iterator[Solution]:
    """A solution for each ridge, in which every row is a centre. `kernel` is `[rows, rows]`."""
    batches, matrix = list(_batches(groups)), np.empty(kernel.shape)
    for ridge in RIDGES:
        np.add(kernel, _INTERCEPT, out=matrix, dtype=float)
        matrix[np.diag_indices(len(matrix))] += ridge + _JITTER
        root = _inverse_factor(matrix)
        coefficients, residuals = _solved(root, targets), np.empty(targets.shape)
        for members in batches:
            residuals[members] = np.linalg.solve(_products(root.T[members]), coefficients[members])
        yield Solution(coefficients, _INTERCEPT * coefficients.sum(0), residuals)


def low_rank(kernel: np.ndarray, targets: np.ndarray, groups: np.ndarray, rows: np.ndarray) -> Iterator[Solution]:
    """Likewise for a `kernel` of `[all rows, centres]`, whose first rows are the centres. `targets` are of `rows`.

    A group is left out together with its centres, since a new row has no centre of its own either.
    """
    width, batches = kernel.shape[1], list(_batches(groups))
    parts = [slice(first, first + _BLOCK_ROWS) for first in range(0, len(rows), _BLOCK_ROWS)]
    mean = np.sum([kernel[rows[part]].sum(0, dtype=float) for part in parts], 0) / len(rows)
    level = targets.mean(0)
    gram, moments = np.zeros((width, width), order="F"), np.zeros((width, targets.shape[1]))
    for part in parts:
        block = kernel[rows[part]] - mean
        gram = blas.dsyrk(1.0, block.T, beta=1.0, c=gram, lower=True, overwrite_c=True)
        moments += blas.dgemm(1.0, block.T, targets[part] - level)
    matrix = np.empty((width, width))
    for ridge in RIDGES:
        np.add(gram.T, np.multiply(kernel[:width], ridge, out=matrix, dtype=float), out=matrix)
        matrix[np.diag_indices(width)] += ridge * _JITTER
        root = _inverse_factor(matrix)
        coefficients, single = _solved(root, moments), root.astype(np.float32)
        residuals = np.empty(targets.shape)
        for members in batches:
            block = kernel[rows[members]] - mean
            fitted = blas.dgemm(1.0, block.reshape(-1, width).T, coefficients, trans_a=True)
            errors = targets[members] - level - fitted.reshape(*members.shape, -1)
            flat = blas.strmm(1.0, single, block.reshape(-1, width).astype(np.float32).T, lower=True, overwrite_b=True)
            whitened, unit = flat.T.reshape(block.shape), np.eye(members.shape[1])
            leverage = _products(whitened).astype(float) + 1 / len(rows)
            if len(some := np.flatnonzero((is_centre := rows[members] < width).any(1))):
                own, is_own = rows[members[some]].clip(max=width - 1), is_centre[some, :, None]
                columns = root.T[own] * is_own
                shared = columns @ whitened[some].mT
                shares = np.linalg.solve(_products(columns) + unit * ~is_own, shared).mT
                leverage[some] -= shares @ shared
                errors[some] += shares @ coefficients[own]
            residuals[members] = np.linalg.solve((1 + 1e-6) * unit - leverage, errors)
        yield Solution(coefficients, level - mean @ coefficients, residuals)


def _inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """The lower triangular R for which RᵀR is the inverse of `matrix`. It reads and overwrites the upper triangle."""
    factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def _solved(root: np.ndarray, right: np.ndarray) -> np.ndarray:
    """RᵀR·`right`, for the R of `_inverse_factor`."""
    return blas.dtrmm(1.0, root, blas.dtrmm(1.0, root, right, lower=True), lower=True, trans_a=True)


def _products(rows: np.ndarray) -> np.ndarray:
    """The products of each group's rows with each other, from `[groups, size, columns]` to `[groups, size, size]`."""
    return np.einsum("gic,gic->gi", rows, rows)[..., None] if rows.shape[1] == 1 else rows @ rows.mT


def _batches(groups: np.ndarray) -> Iterator[np.ndarray]:
    """The places of the members of some groups of one size, `[groups, size]`."""
    order = np.argsort(groups, kind="stable")
    ranks = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    starts = np.flatnonzero(ranks % _BLOCK_ROWS == 0)
    sizes = np.diff(starts, append=len(groups))
    for size in np.unique(sizes).tolist():
        members, count = order[starts[sizes == size, None] + np.arange(size)], _BLOCK_ROWS // size
        yield from np.split(members, range(count, len(members), count))
