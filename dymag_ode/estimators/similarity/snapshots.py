"""The attributes of nodes after they have flowed for a while, with every time on one scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dymag_ode.estimators.core.arrays import Arrays
from dymag_ode.estimators.core.flowing import flow_graph
from dymag_ode.features.waveform import waveforms
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.solver import Solver

Moment = tuple[str, float]  # a field, and a time
_BLOCK_NODES, _BLOCK_GRAPHS = 4096, 512
# The series is as long as float64 can use. A shorter one would depend on the largest degree in the block, and a node
# near a cut would change its bin with the other graphs of its file.
_EXACT: dict[str, Any] = {"route": "chebyshev", "dtype": torch.float64, "solver": Solver(rtol=1e-13), "device": "cpu"}


@dataclass
class Snapshots:
    """Of some whole graphs. `values` is `[moments, nodes, columns]`, and graph g has the nodes `ptr[g]:ptr[g + 1]`."""

    moments: Sequence[Moment]
    values: np.ndarray
    ptr: np.ndarray
    mean: np.ndarray  # [moments, 1, columns], in training
    size: np.ndarray  # [moments, 1, 1]: a training node's typical distance from the mean

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.ptr)

    def places(self, times: Sequence[float], field: str = "wave") -> list[int]:
        return [self.moments.index((field, time)) for time in times]

    def view(self, times: Sequence[float], field: str = "wave") -> np.ndarray:
        """`[nodes, times × columns]`: these snapshots side by side, centred, and typically of unit length."""
        view = np.empty((self.values.shape[1], len(times), self.values.shape[2]))
        for column, place in enumerate(self.places(times, field)):
            np.subtract(self.values[place], self.mean[place], out=view[:, column])
            view[:, column] /= self.size[place] * len(times) ** 0.5
        return view.reshape(len(view), len(times) * view.shape[2])

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """From `[nodes, columns]` to `[graphs, columns]`."""
        nodes = len(rows)
        return sp.csr_array((np.ones(nodes, rows.dtype), np.arange(nodes), self.ptr), (len(self.sizes), nodes)) @ rows

    @cached_property
    def in_order(self) -> np.ndarray:
        """The nodes, sorted by their values. A random draw from them does not depend on how they were numbered."""
        directions = np.random.default_rng(0).normal(size=(len(self.values), self.values.shape[2], 1))
        return np.argsort((self.values @ directions).sum(0)[:, 0])


class Flow(Arrays):
    """Lets attributes flow to each of `moments`, whose times are multiplied by `time_scale`."""

    mean: np.ndarray
    size: np.ndarray

    def __init__(self, moments: Sequence[Moment], time_scale: float) -> None:
        super().__init__()
        self.moments, self.time_scale = moments, time_scale
        self.muted: float | None = None  # the snapshots at this time are held at their mean

    def times(self) -> list[float]:
        return [time * self.time_scale for _, time in self.moments]

    def _values(self, graph: Graph, x: np.ndarray, are_atoms: bool) -> np.ndarray:
        """D − A is halved, so that its times mean about what the normalised Laplacian's do."""
        values, times = np.empty((len(self.moments), *x.shape)), self.times()
        values[np.equal(times, 0)] = x
        graph = flow_graph(graph, are_atoms)
        for field, rate in {"wave": 0.5**0.5, "heat": 0.5}.items():
            if places := [place for place, (name, _) in enumerate(self.moments) if name == field and times[place]]:
                later = [times[place] * (rate if graph.kind == "combinatorial" else 1) for place in places]
                start = torch.from_numpy(x).double()
                values[places] = waveforms(graph, field, start, later, laplacian=graph.kind, **_EXACT).transpose(0, 1)
        return values

    def fit(self, graph: Graph, x: np.ndarray, are_atoms: bool) -> Snapshots:
        """Learn the scale from a sample, and return its snapshots. One without nodes is given a blank one."""
        values = self._values(graph, x, are_atoms) if len(x) else np.zeros((len(self.moments), 1, x.shape[1]))
        self.mean = values.mean(1, keepdims=True)
        size = np.sqrt([each.var(0).sum() for each in values])[:, None, None]
        self.size = np.where(size > 1e-6, size, 1)
        return Snapshots(self.moments, values, graph.ptr if len(x) else np.arange(2), self.mean, self.size)

    def forward(self, graph: Graph, x: np.ndarray, are_atoms: bool) -> Snapshots:
        values, is_muted = self._values(graph, x, are_atoms), [time == self.muted for time in self.times()]
        values[is_muted] = self.mean[is_muted]
        return Snapshots(self.moments, values, graph.ptr, self.mean, self.size)


def blocks(graph: Graph, chosen: np.ndarray) -> Iterator[np.ndarray]:
    """The sorted graphs `chosen`, a few at a time, so that their snapshots fit the cache."""
    costs = np.diff(graph.ptr)[chosen].clip(_BLOCK_NODES // _BLOCK_GRAPHS)
    yield from np.split(chosen, np.flatnonzero(np.diff((costs.cumsum() - costs) // _BLOCK_NODES)) + 1)
