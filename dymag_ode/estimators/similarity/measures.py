"""Kernels: how alike two rows are, by one of their descriptions."""

from typing import Literal

import numpy as np
from scipy.linalg import blas

from dymag_ode.estimators.core.arrays import Arrays
from dymag_ode.kernels.distances import manhattan, shared_bits

Measure = Literal["linear", "tanimoto", "gaussian", "matern", "laplace"]
_BLOCK_ROWS = 256


class Centres(Arrays):
    """The descriptions of the training rows that new rows are compared with. Numbers are kept in half precision."""

    packed: np.ndarray
    scale: np.ndarray

    def keep(self, rows: np.ndarray) -> None:
        self.scale = np.abs(rows).max(0, initial=0).astype(np.float32).clip(1e-30)
        self.packed = rows.copy() if rows.dtype == np.uint8 else (rows / self.scale).astype(np.float16)

    def rows(self) -> np.ndarray:
        return self.packed if self.packed.dtype == np.uint8 else self.packed * self.scale


class Kernel(Arrays):
    """Compares the `description` of rows by a `measure`, with unit variance among the centres.

    A measure of distance has its `reach` as a multiple of the mean distance between centres.
    """

    distance: np.ndarray
    variance: np.ndarray
    coefficients: np.ndarray  # [centres, outputs]; empty if the blend has no use for this kernel

    def __init__(self, description: str, measure: Measure, reach: float = 1.0) -> None:
        super().__init__()
        self.description, self.measure, self.reach = description, measure, reach

    def _raw(self, rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """A similarity, or a distance."""
        if self.measure == "laplace":
            return manhattan(rows, centres)
        if rows.dtype == np.uint8:
            products = shared_bits(rows, centres)
            left, right = (np.bitwise_count(each.view(np.uint64)).sum(1, dtype=float) for each in (rows, centres))
        else:
            products = blas.dgemm(1.0, centres.T, rows.T, trans_a=True).T  # by the BLAS that `ridge` uses
            left, right = (np.einsum("ij,ij->i", each, each) for each in (rows, centres))
        if self.measure == "linear":
            return products
        if self.measure == "tanimoto":
            return products / (left[:, None] + right - products).clip(1e-12)
        return np.sqrt((left[:, None] + right - 2 * products).clip(0))

    def _similarity(self, raw: np.ndarray) -> np.ndarray:
        if self.measure in ("linear", "tanimoto"):
            return raw
        distance = raw / (self.reach * self.distance)
        if self.measure == "matern":
            return (1 + distance) * np.exp(-distance)
        return np.exp(-(distance**2 if self.measure == "gaussian" else distance))

    def _precise(self, rows: np.ndarray) -> np.ndarray:
        """A ridge's large coefficients would magnify the rounding of a product in float32."""
        return rows if rows.dtype == np.uint8 or self.measure == "laplace" else rows.astype(float)

    def fit(self, centres: np.ndarray, others: np.ndarray) -> np.ndarray:
        """`[centres + others, centres]`. It is in float32 if there are others, who may be many."""
        centres = self._precise(centres)
        raw = self._raw(centres, centres)
        self.distance = np.array(mean if (mean := raw.mean()) > 1e-4 else 1.0)
        square = self._similarity(raw)
        size = square.diagonal().mean()
        # A kernel that hardly varies is not blown up, since that would blow up its rounding too.
        self.variance = np.array(max(size - square.mean(), size / 50, 1e-12))
        kernel = np.empty((len(centres) + len(others), len(centres)), np.float32 if len(others) else float)
        np.divide(square, self.variance, out=kernel[: len(centres)])
        del raw, square
        for first in range(0, len(others), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            kernel[len(centres) :][block] = self._between(others[block], centres)
        return kernel

    def _between(self, rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
        return self._similarity(self._raw(self._precise(rows), centres)) / self.variance

    def forward(self, rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """This kernel's part of the scores, `[rows, outputs]`."""
        centres, parts = self._precise(centres), np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))
        return np.concatenate([self._between(part, centres) @ self.coefficients for part in parts])
