"""Run the Chebyshev kernels over many sources, on as many threads as torch may use."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.features.options import FeatureOptions
from dymag_ode.features.sources import Sources
from dymag_ode.graph.derivatives import as_array, first_order_only
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.memory import ALWAYS_FITS, free_memory, require_memory
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.kernels.chebyshev import ChebyshevSeries, Workspace, block_moments
from dymag_ode.kernels.simd import BLOCK, LANES

# Starting a thread costs about as much as this many products of an arc with a block.
_WORK_PER_THREAD = 300_000
_SMALL_NODES, _SMALL_DEGREE, _SMALL_SUMS = 128, 100, 1024
_NUMPY = {torch.float32: np.float32, torch.float64: np.float64}


class WorkspaceTooSmall(Exception):
    """A block's terms do not fit in memory all at once. The torch path holds only a few at a time."""


class CompiledMoments:
    """The moments of one real polynomial on one graph."""

    def __init__(self, graph: Graph, polynomial: Polynomial, options: FeatureOptions, dtype: torch.dtype) -> None:
        self.graph, self.polynomial, self.dtype = graph, polynomial, dtype
        self.shape = options.num_times, options.hops, options.moments
        self.precision = _NUMPY[polynomial.precision(graph, options.dtype)]
        operator, tiles = graph.operator, polynomial.tiles.astype(self.precision, copy=False)
        laplacian = as_array(operator.values), as_array(operator.diagonal)
        self.series = ChebyshevSeries(
            operator.pattern.indptr, operator.pattern.src, *laplacian, polynomial.bound, tiles
        )
        self.workspaces: list[Workspace] = []

    def _workspaces(self, threads: int) -> list[Workspace]:
        nodes, entries = self.graph.num_nodes, self.graph.num_nodes + len(self.series.src)
        sizes = self.polynomial.degree, *self.shape[1:], self.precision
        small = nodes <= _SMALL_NODES and entries <= _SMALL_NODES**2 and sizes[0] <= _SMALL_DEGREE
        if threads == 1 and small and sizes[1] * sizes[2] <= _SMALL_SUMS:
            return [_small_workspace(get_ident(), *sizes)]
        sums = 8 * BLOCK * LANES * sizes[1] * sizes[2] * (threads - len(self.workspaces))
        require_memory(sums, f"{sizes[2]:,} moments within {sizes[1]:,} hops", "Ask for fewer hops or moments.")
        self.workspaces += [_workspace(nodes, entries, *sizes) for _ in range(threads - len(self.workspaces))]
        return self.workspaces

    def run(self, sources: Sources, order: np.ndarray, h: np.ndarray, backward: bool = False) -> np.ndarray:
        """Fill the rows `order` of `h`; or, backwards, read them as a gradient and return the tiles' gradient."""
        blocks, (tiles, terms, _) = -(-len(order) // BLOCK), self.series.coefficients.shape
        work = blocks * terms * (10 * BLOCK + self.graph.num_arcs // self.graph.num_graphs)
        threads = max(min(torch.get_num_threads(), blocks, work // _WORK_PER_THREAD), 1)
        workspaces = self._workspaces(threads)
        amplitude = (
            np.ones(sources.nodes.shape) if sources.amplitude is None else sources.amplitude.double().numpy(force=True)
        )
        grads = np.zeros((threads, tiles, terms * backward, LANES))

        def share(thread: int) -> bool:
            mine, work = np.arange(thread, blocks, threads), workspaces[thread]
            return block_moments(self.series, sources.nodes, amplitude, order, mine, work, h, grads[thread])

        if threads == 1:
            fitted = share(0)
        else:
            with ThreadPoolExecutor(threads - 1) as pool:
                others = pool.map(share, range(1, threads))
                fitted = all([share(0), *others])
        if not fitted:
            raise WorkspaceTooSmall
        return grads

    def moments(self, sources: Sources) -> Tensor:
        """`[sources, T, K, M]`. Blocks are runs of the sources, so neighbours should be next to each other."""
        if torch.is_grad_enabled() and self.polynomial.coefficients.requires_grad:
            return _Moments.apply(self, sources, self.polynomial.coefficients)
        h = np.empty((len(sources), *self.shape), _NUMPY[self.dtype])
        self.run(sources, np.arange(len(sources)), h)
        return torch.from_numpy(h)


class _Moments(torch.autograd.Function):
    """The backward pass runs the recurrence again, so it stores nothing."""

    @staticmethod
    def forward(ctx: Any, compiled: CompiledMoments, sources: Sources, coefficients: Tensor) -> Tensor:
        ctx.compiled, ctx.sources = compiled, sources
        ctx.save_for_backward(coefficients)
        return compiled.moments(sources)

    @staticmethod
    @first_order_only("the features")
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        tiles = ctx.compiled.run(ctx.sources, np.arange(len(grad)), grad.contiguous().numpy(), backward=True).sum(0)
        by_time = tiles.transpose(0, 2, 1).reshape(-1, 1, tiles.shape[1])
        return None, None, torch.from_numpy(by_time[: grad.shape[1]])


def _workspace(nodes: int, entries: int, degree: int, hops: int, moments: int, precision: type) -> Workspace:
    row_bytes, kept = (degree + 1) * BLOCK * np.dtype(precision).itemsize, nodes
    if kept * row_bytes > ALWAYS_FITS:
        kept = min(kept, min(2**30, free_memory() // (4 * torch.get_num_threads())) // row_bytes)
    return Workspace(
        np.zeros(nodes, np.uint32),
        np.empty(nodes, np.uint32),
        np.empty(min(degree, (hops + degree) // 2) + 1, np.int64),
        np.empty(nodes + 1, np.uint64),
        np.empty(entries, np.uint32),
        np.empty(entries, precision),
        _aligned((2, nodes, BLOCK), precision),
        _aligned((kept, degree + 1, BLOCK), precision),
        np.empty((min(hops, degree) + 1, nodes), np.uint32),
        _aligned((BLOCK, hops, moments, LANES), np.float64),
    )


@lru_cache(maxsize=16)
def _small_workspace(thread: int, *sizes: Any) -> Workspace:
    """A thread's own, kept between calls: for one molecule, allocating takes longer than computing."""
    return _workspace(_SMALL_NODES, _SMALL_NODES**2, *sizes)


def _aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    count, line = math.prod(shape), 64
    flat: np.ndarray = np.empty(count + line, dtype)
    skip = -flat.__array_interface__["data"][0] % line // flat.itemsize
    return flat[skip : skip + count].reshape(shape)
