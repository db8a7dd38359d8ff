"""Chebyshev series in a sparse matrix, applied to a dense signal in one pass."""

import numpy as np

from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import BLOCK, load_block, store

Array = np.ndarray
CACHE_LINE = 64  # bytes; a vector that straddles two lines is loaded at half the speed


@kernel
def separate_runs(indptr: Array, src: Array) -> Array:
    """The bounds of the shortest runs of rows that no entry of a symmetric pattern leaves, such as a batch's graphs."""
    bounds, count, reach = np.zeros(len(indptr), np.int64), 1, 0
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            reach = max(reach, src[entry])
        if reach <= row:
            bounds[count] = row + 1
            count += 1
    return bounds[:count]


@kernel(_nrt=False)  # counting references to the arrays would cost more than the copy
def _copy(source: Array, start: int, target: Array, place: int, width: int) -> None:
    """Copy up to `BLOCK` entries between two flat arrays."""
    if width == BLOCK:
        store(target, place, load_block(source, start))
    else:
        for lane in range(width):
            target[place + lane] = source[start + lane]


@kernel
def _next_term(
    indptr: Array, src: Array, values: Array, diagonal: Array, first: int, term: Array, before: Array, order: int
) -> None:
    """Overwrite the term `before` with the one of this order, on the run that starts at the row `first`."""
    for row in range(len(indptr) - 1):
        new = load_block(term, row * BLOCK) * diagonal[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            new = new + load_block(term, (src[entry] - first) * BLOCK) * values[entry]
        store(before, row * BLOCK, new * 0.5 if order == 1 else new - load_block(before, row * BLOCK))


@kernel
def series_kernel(
    indptr: Array,
    src: Array,
    values: Array,
    diagonal: Array,
    bounds: Array,
    series: Array,
    x: Array,
    out: Array,
    other: Array,
    overlaps: Array,
) -> None:
    """out[j, t, c] = Σₖ series[k, t, c]·(Tₖ(S)x)[j, c], where 2S is `values` on the pattern, plus `diagonal`.

    If `other` has rows, overlaps[k, c] also gains Σⱼ other[j, c]·(Tₖ(S)x)[j, c]. The last axis of `series` and of
    `overlaps` is a multiple of `BLOCK` long, and wraps round if x is wider. One of the runs of rows in `bounds` and
    one block of columns are worked on at a time, so that they stay in the cache.
    """
    (terms, times, period), columns, paired = series.shape, x.shape[1], len(other) > 0
    room = np.diff(bounds).max() * BLOCK
    work = np.zeros((3 + times) * room + CACHE_LINE, x.dtype)
    work = work[-np.int64(work.ctypes.data) % CACHE_LINE // x.itemsize :]
    term, before, partner, totals = work[:room], work[room:], work[2 * room :], work[3 * room :]
    flat_x, flat_out, flat_other = x.reshape(-1), out.reshape(-1), other.reshape(-1)
    for run in range(len(bounds) - 1):
        first, count = bounds[run], bounds[run + 1] - bounds[run]
        for column in range(0, columns, BLOCK):
            width, lanes = min(BLOCK, columns - column), column % period
            if width < BLOCK:
                term[: count * BLOCK] = 0
            for row in range(count):
                _copy(flat_x, (first + row) * columns + column, term, row * BLOCK, width)
                if paired:
                    _copy(flat_other, (first + row) * columns + column, partner, row * BLOCK, width)
            for order in range(terms):
                if order:
                    _next_term(
                        indptr[first : first + count + 1], src, values, diagonal[first:], first, term, before, order
                    )
                    term, before = before, term
                for time in range(times):
                    factor = load_block(series, (order * times + time) * period + lanes)
                    for row in range(count):
                        share, place = load_block(term, row * BLOCK) * factor, (time * count + row) * BLOCK
                        store(totals, place, share + load_block(totals, place) if order else share)
                if paired:
                    overlap = load_block(overlaps, order * period + lanes)
                    for row in range(count):
                        overlap = overlap + load_block(term, row * BLOCK) * load_block(partner, row * BLOCK)
                    store(overlaps, order * period + lanes, overlap)
            for row in range(count):
                for time in range(times):
                    place = ((first + row) * times + time) * columns + column
                    _copy(totals, (time * count + row) * BLOCK, flat_out, place, width)
