"""Comparisons of every row of one table with every row of another, for which BLAS has no routine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numba.core import types

from dymag_ode.kernels import simd, switch
from dymag_ode.kernels.jit import kernel

_HOST = torch.device("cpu")
_TILE = 16  # rows that stay in the cache while the other table goes by
_JOB_ROWS = 128


@simd.intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@kernel
def _shared_bits_kernel(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for first in range(0, len(left), _TILE):
        for column in range(len(right)):
            for row in range(first, min(first + _TILE, len(left))):
                total = np.uint64(0)
                for word in range(left.shape[1]):
                    total += _count_bits(left[row, word] & right[column, word])
                out[row, column] = total


@kernel(fastmath={"reassoc"})
def _manhattan_kernel(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Two rows of each table at a time, which halves the loads."""
    for first in range(0, len(left), _TILE):
        for column in range(0, len(right), 2):
            next_column = min(column + 1, len(right) - 1)
            for row in range(first, min(first + _TILE, len(left)), 2):
                next_row = min(row + 1, len(left) - 1)
                a, b, x, y = left[row], left[next_row], right[column], right[next_column]
                ax = ay = bx = by = np.float32(0)
                for place in range(len(a)):
                    ax += abs(a[place] - x[place])
                    ay += abs(a[place] - y[place])
                    bx += abs(b[place] - x[place])
                    by += abs(b[place] - y[place])
                out[row, column], out[row, next_column] = ax, ay
                out[next_row, column], out[next_row, next_column] = bx, by


def _all_pairs(compare: Callable[..., None], left: np.ndarray, right: np.ndarray, is_same: bool) -> np.ndarray:
    """On torch's number of threads. Of a table with itself only half is computed."""
    out = np.empty((len(left), len(right)))

    def job(first: int) -> None:
        rows = slice(first, first + _JOB_ROWS)
        compare(left[rows], right[: rows.stop] if is_same else right, out[rows])
        if is_same:
            out[:first, rows] = out[rows, :first].T

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(job, range(0, len(left), _JOB_ROWS)))
    return out


def shared_bits(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How many bits each two rows share, `[left, right]`. A row is bytes, in a multiple of eight."""
    if switch.use_kernels(_HOST):
        left_words, right_words = (np.ascontiguousarray(each).view(np.uint64) for each in (left, right))
        return _all_pairs(_shared_bits_kernel, left_words, right_words, left is right)
    out = np.zeros((len(left), len(right)))
    for first in range(0, left.shape[1], 512):
        rows, columns = (np.unpackbits(each[:, first : first + 512], 1).astype(np.float32) for each in (left, right))
        out += rows @ columns.T
    return out


def manhattan(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The summed absolute difference of each two rows, `[left, right]`, taken in float32."""
    is_same = left is right
    left, right = (np.ascontiguousarray(each, np.float32) for each in (left, right))
    if not switch.use_kernels(_HOST):
        return torch.cdist(torch.from_numpy(left), torch.from_numpy(right), p=1).double().numpy()
    return _all_pairs(_manhattan_kernel, left, right, is_same)
