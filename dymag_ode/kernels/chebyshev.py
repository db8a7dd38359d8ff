"""The kernels that compute a linear field's features by a Chebyshev recurrence, for `BLOCK` sources at a time.

They visit only the part of the graph that matters. The term of order k is zero beyond k hops. Of a series of degree d,
it matters only within K + d − k hops, since nothing farther has time to come back within K. Rows are numbered in
breadth-first order from the sources, so both bounds are a prefix of the rows.
"""

from typing import NamedTuple

import numpy as np

from dymag_ode.kernels.jit import kernel
from dymag_ode.kernels.simd import BLOCK, LANES, load, load_block, lowest_bit, magnitude, sign, store, widen, zeros

Array = np.ndarray


class ChebyshevSeries(NamedTuple):
    """The Laplacian in float64, and the series to apply. A tile is `LANES` times, which share one vector."""

    indptr: Array
    src: Array
    values: Array
    diagonal: Array
    bound: float
    coefficients: Array  # [tiles, degree + 1, LANES], in the recurrence's precision


class Workspace(NamedTuple):
    """One thread's memory. Only the part that a block reaches is ever touched."""

    row_of: Array  # [nodes]: a node's row plus one, and zero between blocks
    node_of: Array  # [rows]
    within: Array  # [radius + 1]: how many rows lie within each number of hops
    indptr: Array  # [rows + 1], with `columns` and `values`: 2S on those rows, the diagonal included
    columns: Array
    values: Array
    latest: Array  # [2, rows, BLOCK]: the last two terms
    terms: Array  # [rows within K hops, degree + 1, BLOCK]
    reached: Array  # [K + 1, rows]: a bit for each source that lies within that many hops of the row
    sums: Array  # [BLOCK, K, M, LANES], float64


@kernel
def _gather(series: ChebyshevSeries, source_nodes: Array, work: Workspace) -> None:
    """Number the rows around the block's sources, and copy 2S = 2I − 4L/bound on them."""
    row_of, node_of, radius = work.row_of, work.node_of, len(work.within) - 1
    count = entries = row = 0
    for node in source_nodes.flat:
        if not row_of[node]:
            node_of[count] = node
            count += 1
            row_of[node] = count
    scale = -4 / series.bound
    work.indptr[0] = 0
    for level in range(radius + 1):
        work.within[level] = last = count
        while row < last:
            node = node_of[row]
            work.columns[entries], work.values[entries] = row, 2 + scale * series.diagonal[node]
            entries += 1
            for arc in range(np.uint64(series.indptr[node]), np.uint64(series.indptr[node + 1])):
                other = np.uint64(series.src[arc])
                if not row_of[other]:
                    if level == radius:
                        continue
                    node_of[count] = other
                    count += 1
                    row_of[other] = count
                work.columns[entries], work.values[entries] = row_of[other] - 1, scale * series.values[arc]
                entries += 1
            row += 1
            work.indptr[row] = entries
    for row in range(count):
        row_of[node_of[row]] = 0


@kernel
def _start(source_nodes: Array, amplitude: Array, work: Workspace) -> None:
    """Put each source in its lane, and spread its bit hop by hop."""
    rows, reached, indptr, columns = work.within[-1], work.reached, work.indptr, work.columns
    for part in range(2):
        work.latest[part].reshape(-1)[: rows * BLOCK] = 0
    reached[:, :rows] = 0
    for row in range(work.within[0]):
        for lane in range(len(source_nodes)):
            for end in range(source_nodes.shape[1]):
                if source_nodes[lane, end] == work.node_of[row]:
                    work.latest[0, row, lane] = amplitude[lane, end]
                    reached[0, row] |= np.uint32(1 << lane)
    for level in range(1, len(reached)):
        before, now = reached[level - 1], reached[level]
        for row in range(work.within[level]):
            bits = np.uint32(0)
            for entry in range(indptr[row], indptr[row + 1]):
                bits |= before[columns[entry]]
            now[row] = bits


@kernel
def _recur(work: Workspace) -> None:
    """Tₖ = 2S·Tₖ₋₁ − Tₖ₋₂, keeping every term of the rows within K hops."""
    terms, indptr, columns, values = work.terms, work.indptr, work.columns, work.values
    hops, count = len(work.reached) - 1, terms.shape[1]
    for row in range(work.within[0]):
        store(terms, row * count * BLOCK, load_block(work.latest[0], row * BLOCK))
    for order in range(1, count):
        source, target = work.latest[(order - 1) % 2], work.latest[order % 2]
        kept, factor = work.within[hops], 0.5 if order == 1 else 1.0
        for row in range(work.within[min(order, hops + count - 1 - order)]):
            total = load_block(source, row * BLOCK) * values[indptr[row]] - load_block(target, row * BLOCK)
            for entry in range(indptr[row] + np.uint64(1), indptr[row + 1]):
                total = total + load_block(source, columns[entry] * BLOCK) * values[entry]
            total = total * factor
            store(target, row * BLOCK, total)
            if row < kept:
                store(terms, (row * count + order) * BLOCK, total)


@kernel
def _reduce(coefficients: Array, work: Workspace, grad: Array) -> None:
    """Visit each source's response at each row within K hops, for one tile of times.

    Forwards, `grad` is empty and the powers are added to `sums`, shell by shell. Backwards, `sums` holds each shell's
    incoming gradient, and the coefficients' gradient is added to `grad` `[degree + 1, LANES]`.
    """
    terms, reached, sums = work.terms.reshape(-1), work.reached, work.sums
    count, (_, shells, moments, _) = len(coefficients), sums.shape
    for row in range(work.within[len(reached) - 1]):
        before = np.intp(0)
        for level in range(len(reached)):
            bits, before = np.intp(reached[level, row]) & ~before, np.intp(reached[level, row])
            while bits:
                lane = lowest_bit(bits)
                bits &= bits - 1
                first = row * count * BLOCK + lane
                u = load(coefficients, level * LANES) * terms[np.uint64(first + level * BLOCK)]
                for order in range(level + 1, count):
                    u = u + load(coefficients, order * LANES) * terms[np.uint64(first + order * BLOCK)]
                size, offset = widen(magnitude(u)), (lane * shells + max(level - 1, 0)) * moments * LANES
                if not len(grad):
                    power = size
                    for moment in range(moments):
                        store(sums, offset + moment * LANES, load(sums, offset + moment * LANES) + power)
                        power = power * size
                    continue
                slope = zeros()
                for moment in range(moments, 0, -1):
                    slope = slope * size + load(sums, offset + (moment - 1) * LANES) * moment
                slope = slope * sign(u)
                for order in range(level, count):
                    term = terms[np.uint64(first + order * BLOCK)]
                    store(grad, order * LANES, load(grad, order * LANES) + slope * term)


@kernel
def _write(sums: Array, tile: int, rows: Array, h: Array) -> None:
    """Add up the shells into `h[rows]`, `[sources, T, K, M]`."""
    flat, width = sums.reshape(-1), sums.shape[1] * sums.shape[2]
    for lane in range(len(rows)):
        for place in range(lane * width + sums.shape[2], (lane + 1) * width):
            store(flat, place * LANES, load(flat, place * LANES) + load(flat, (place - sums.shape[2]) * LANES))
        out = h[rows[lane]].reshape(-1)
        for time in range(min(LANES, h.shape[1] - tile * LANES)):
            for place in range(width):
                out[np.uint64((tile * LANES + time) * width + place)] = flat[
                    np.uint64((lane * width + place) * LANES + time)
                ]


@kernel
def _read(sums: Array, tile: int, rows: Array, h: Array) -> None:
    """The transpose of `_write`: each shell's gradient, from that of `h[rows]`."""
    for lane in range(len(rows)):
        for time in range(min(LANES, h.shape[1] - tile * LANES)):
            for moment in range(h.shape[3]):
                total = 0.0
                for hop in range(h.shape[2] - 1, -1, -1):
                    total += h[rows[lane], tile * LANES + time, hop, moment]
                    sums[lane, hop, moment, time] = total


@kernel
def block_moments(
    series: ChebyshevSeries,
    source_nodes: Array,
    amplitude: Array,
    order: Array,
    blocks: Array,
    work: Workspace,
    h: Array,
    grad: Array,
) -> bool:
    """Fill `h` for the given blocks of the sources, taken in `order`. False if `work.terms` is too small for one.

    If `grad`, in the shape of the coefficients, has any terms, `h` is read as a gradient and `grad` is added to.
    """
    for block in blocks:
        rows = order[block * BLOCK : (block + 1) * BLOCK]
        _gather(series, source_nodes[rows], work)
        if work.within[len(work.reached) - 1] > len(work.terms):
            return False
        _start(source_nodes[rows], amplitude[rows], work)
        _recur(work)
        for tile in range(len(series.coefficients)):
            work.sums.reshape(-1)[:] = 0
            if grad.size:
                _read(work.sums, tile, rows, h)
            _reduce(series.coefficients[tile], work, grad[tile])
            if not grad.size:
                _write(work.sums, tile, rows, h)
    return True
