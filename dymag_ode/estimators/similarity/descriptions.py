"""From the snapshots of a graph's nodes to one row that describes the graph."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular

from dymag_ode.estimators.core.arrays import Arrays
from dymag_ode.estimators.core.quantiles import Quantiles
from dymag_ode.estimators.similarity.snapshots import Snapshots

_FLAT = 1e-6  # a column with less spread than this differs only by rounding
_SMALL_GRAPH = 64  # nodes; larger graphs take fewer draws, since each node is a sample too
_BITS_FOR_AN_ENTRY, _MAX_BITS = 6, 2**21
_MAX_PAIRS = 2048


class Description(Arrays):
    """Reads the wave at `times`. It is fitted on a sample of the training graphs, without their targets."""

    def __init__(self, times: Sequence[float]) -> None:
        super().__init__()
        self.times = times

    def fit(self, sample: Snapshots, random: np.random.Generator) -> None:
        raise NotImplementedError


class Bins(Description):
    """How many of a graph's nodes fall in each of many random bins, as a row of bits.

    A draw cuts the nodes' values at random thresholds, and gives bins at each of `depths` cuts. The k-th node in a bin
    sets a hashed bit, so the bits that two graphs share count the nodes that can be matched between them.
    """

    columns: np.ndarray  # [draws, cuts]
    thresholds: np.ndarray  # [draws, cuts]
    codes: np.ndarray  # [draws, depths, cuts]: a node's bin is the sum of the codes of the cuts that it lies above
    bits: np.ndarray

    def __init__(self, times: Sequence[float], depths: Sequence[int], draws: int) -> None:
        super().__init__(times)
        self.depths, self.draws = depths, draws

    def fit(self, sample: Snapshots, random: np.random.Generator) -> None:
        view, size = sample.view(self.times), max(np.quantile(sample.sizes, 0.9), 1)
        draws = int(np.ceil(self.draws * min(1, (_SMALL_GRAPH / size) ** 0.5)))
        shape, spread = (draws, max(self.depths)), view.std(0)
        self.columns = _in_proportion(spread, shape, random)
        low, high = view.min(0)[self.columns], view.max(0)[self.columns]
        thresholds = np.where(spread[self.columns] > _FLAT, low + (high - low) * random.random(shape), np.inf)
        self.thresholds = thresholds.astype(np.float32)
        codes = random.integers(2**24 // shape[1], size=shape)  # their sums are exact in float32
        self.codes = (codes[:, None] * (np.arange(shape[1]) < np.c_[list(self.depths)])).astype(np.float32)
        entries = size * draws * len(self.depths)
        self.bits = np.array(min(int(np.ceil(_BITS_FOR_AN_ENTRY * entries / 512)) * 512, _MAX_BITS))

    def forward(self, snapshots: Snapshots) -> np.ndarray:
        view, graphs = snapshots.view(self.times).T.astype(np.float32, order="C"), len(snapshots.sizes)
        owners = np.repeat(np.arange(graphs, dtype=np.uint64), snapshots.sizes) << 24
        bits, places = np.zeros((graphs, int(self.bits)), bool), np.arange(len(owners), dtype=np.uint64)
        for draw, (columns, thresholds, codes) in enumerate(
            zip(self.columns, self.thresholds, self.codes, strict=True)
        ):
            bins = np.sort((codes @ (view[columns] > thresholds[:, None])).astype(np.uint64) | owners)
            is_first = np.ones(bins.shape, bool)
            is_first[:, 1:] = bins[:, 1:] != bins[:, :-1]
            rank = places - np.maximum.accumulate(places * is_first, 1)
            kind = np.arange(draw * len(codes), (draw + 1) * len(codes), dtype=np.uint64)[:, None]
            entries = rank << 40 | kind << 24 | bins & 2**24 - 1
            bits.ravel()[((owners >> 24) * bits.shape[1] + (_hashed(entries) * bits.shape[1] >> 32)).view(int)] = True
        return np.packbits(bits, 1)


class Landmarks(Description):
    """How near a graph's nodes lie to each of some training nodes, summed and whitened (Nyström's method).

    The product of two rows is about the sum, over all pairs of their nodes, of exp(−`sharpness` · distance²).
    """

    landmarks: np.ndarray
    whitening: np.ndarray

    def __init__(self, times: Sequence[float], sharpness: float, count: int) -> None:
        super().__init__(times)
        self.sharpness, self.count = sharpness, count

    def _nearness(self, view: np.ndarray) -> np.ndarray:
        view = view.astype(np.float32)
        nearness = view @ (2 * self.sharpness * self.landmarks.T)
        nearness -= self.sharpness * np.square(view).sum(1, keepdims=True)
        nearness -= self.sharpness * np.square(self.landmarks).sum(1)
        return np.exp(nearness.clip(-30, 0, out=nearness), out=nearness)  # far smaller numbers are slow

    def fit(self, sample: Snapshots, random: np.random.Generator) -> None:
        chosen = random.permutation(sample.in_order)[: self.count]
        self.landmarks = sample.view(self.times)[chosen].astype(np.float32)
        unit = np.eye(len(chosen))
        factor = np.linalg.cholesky(self._nearness(self.landmarks) + 0.01 * unit)
        self.whitening = solve_triangular(factor, unit, lower=True).T.astype(np.float32)

    def forward(self, snapshots: Snapshots) -> np.ndarray:
        sums = snapshots.sums(self._nearness(snapshots.view(self.times)))
        return (sums.astype(float) @ self.whitening).astype(np.float32)


class Pairs(Description):
    """How much of one attribute the wave has carried to another: XᵀW(t)X, which tells how far apart they lie."""

    chosen: np.ndarray
    scale: np.ndarray

    def _all(self, snapshots: Snapshots, chosen: np.ndarray) -> np.ndarray:
        waves = snapshots.values.transpose(1, 0, 2)[:, snapshots.places(self.times)]
        start, waves = snapshots.values[0], waves.reshape(len(waves), waves.shape[1] * waves.shape[2])
        pairs = [(start[first:last].T @ waves[first:last]).take(chosen) for first, last in pairwise(snapshots.ptr)]
        return _soft_root(np.reshape(pairs, (len(pairs), len(chosen))))

    def fit(self, sample: Snapshots, random: np.random.Generator) -> None:
        columns = np.arange(sample.values.shape[2])
        distinct = np.flatnonzero(columns[:, None] <= np.tile(columns, len(self.times)))  # W is symmetric
        spread = self._all(sample, distinct).std(0)
        size = np.where(spread > _FLAT, spread / np.sqrt(spread + 0.05), 0)
        # Pairs are drawn in proportion to their size, and weighted so that a sum over them stands for one over all.
        places, counts = np.unique(_in_proportion(size, (_MAX_PAIRS,), random), return_counts=True)
        self.chosen, self.scale = distinct[places], counts / spread[places].clip(_FLAT) * (spread[places] > _FLAT)

    def forward(self, snapshots: Snapshots) -> np.ndarray:
        return (self._all(snapshots, self.chosen) * self.scale).astype(np.float32)


class Statistics(Description):
    """The total, mean, spread and extremes of each column over a graph, as quantiles among the training graphs."""

    def __init__(self, times: Sequence[float]) -> None:
        super().__init__(times)
        self.quantiles = Quantiles()

    def _all(self, snapshots: Snapshots) -> np.ndarray:
        view, has_nodes = snapshots.view(self.times), snapshots.sizes > 0
        mean, square = (snapshots.sums(each) / snapshots.sizes.clip(1)[:, None] for each in (view, view**2))
        extremes = np.zeros((2, *mean.shape))
        for extreme, pick in zip(extremes, (np.maximum, np.minimum), strict=True):
            extreme[has_nodes] = pick.reduceat(view, snapshots.ptr[:-1][has_nodes])
        sizes = [
            snapshots.sums(snapshots.values[0]),
            *(snapshots.sums(snapshots.values[place] ** 2) for place in snapshots.places(self.times)),
        ]
        return np.column_stack([*sizes, mean, square - mean**2, *extremes])

    def fit(self, sample: Snapshots, random: np.random.Generator) -> None:
        self.quantiles.fit(np.round(self._all(sample) / np.pi, 6) * np.pi)  # π keeps plain fractions off the ties

    def forward(self, snapshots: Snapshots) -> np.ndarray:
        return self.quantiles(self._all(snapshots))


def _in_proportion(sizes: np.ndarray, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Random places in `sizes`, each as often as its size says, to within one."""
    count, ends = int(np.prod(shape)), np.cumsum(np.where(sizes > _FLAT, sizes, 0))
    places = np.searchsorted(ends, (np.arange(count) + random.random()) / count * ends[-1])
    return random.permutation(places).reshape(shape)


def _soft_root(values: np.ndarray) -> np.ndarray:
    """A signed square root that is straight near zero, where a true one would magnify rounding."""
    return np.sign(values) * (np.sqrt(np.abs(values) + 0.05) - 0.05**0.5)


def _hashed(keys: np.ndarray) -> np.ndarray:
    """32 well-mixed bits of each key, by the steps of SplitMix64."""
    keys = (keys ^ keys >> 30) * 0xBF58476D1CE4E5B9
    return (keys ^ keys >> 27) * 0x94D049BB133111EB >> 32
