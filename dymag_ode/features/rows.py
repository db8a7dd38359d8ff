"""Compute feature rows. For a linear field, one solve from a node serves all of its signal columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.errors import FieldError
from dymag_ode.features.context import context_chunks, evolved
from dymag_ode.features.engine import MAX_CHUNK_VALUES, MomentEngine
from dymag_ode.features.options import FeatureOptions
from dymag_ode.features.sources import Sources
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index
from dymag_ode.integrate.evolve import evolve
from dymag_ode.integrate.signals import node_values, with_velocity
from dymag_ode.integrate.stats import recording_to

ProgressFn = Callable[[int, int], None]  # called with the work done and the total


class Scaling(NamedTuple):
    """Says that each item of a chunk is the moments of one unit source, times a factor for each moment."""

    units: Index  # [items]
    factors: Tensor  # [items, M], float64


class FeatureChunk(NamedTuple):
    """Some of the features. Item i belongs to the row `rows[i]`, and to the column `columns[i]` along R."""

    rows: Index
    columns: Index | int
    h: Tensor  # [items, T, hops, M]; with a scaling, [unit sources, T, hops, M]
    scaling: Scaling | None = None

    def moments(self) -> Tensor:
        """`[items, T, hops, M]`, with any scaling applied."""
        if self.scaling is None:
            return self.h
        units = torch.from_numpy(self.scaling.units).to(self.h.device)
        return self.h.index_select(0, units) * self.scaling.factors.to(self.h.dtype)[:, None, None]


@dataclass
class FeatureRows:
    """The features of the sources at `source_nodes` `[rows, 1 or 2]`. Whatever `chunks` never yields is zero."""

    graph: Graph
    fields: list[ODEFunc]
    source_nodes: Index
    options: FeatureOptions
    dtype: torch.dtype
    progress: ProgressFn | None = None

    def __post_init__(self) -> None:
        graph, options = self.graph, self.options
        if mixing := [type(field).__name__ for field in self.fields if field.mixes_columns]:
            raise FieldError(
                f"{mixing[0]} mixes columns, but features need one independent column for each source. "
                "Use it with dm.solve."
            )
        self.device = graph.device if options.device is None else torch.device(options.device)
        self.signal = None if options.signal is None else node_values(graph, options.signal, "The signal")
        self.velocity = None
        if options.velocity is not None:
            signal = torch.ones(graph.num_nodes, 1, device=graph.device) if self.signal is None else self.signal
            self.signal, self.velocity = with_velocity(graph, self.fields, signal, options.velocity)
        self.channels = 1 if self.signal is None else self.signal.shape[1]
        self.shape = len(self.fields) * self.channels, options.num_times, options.num_hops, options.moments

    def chunks(self) -> Iterator[tuple[slice | None, FeatureChunk]]:
        """Each chunk, with the part of the K axis that it fills. None is all of it."""
        hops = self.options.hops
        for place, field in enumerate(self.fields if len(self.source_nodes) else ()):
            parts = [(slice(hops) if self.options.context else None, self._responses(place))]
            if self.options.context:
                parts.append((slice(hops, None), self._context(field)))
            for part, found in parts:
                for chunk in found:
                    yield part, chunk._replace(columns=chunk.columns + place * self.channels) if place else chunk

    def _responses(self, place: int) -> Iterator[FeatureChunk]:
        if self.signal is None:
            return (FeatureChunk(rows, 0, h) for rows, h in self._moment_chunks(place, Sources(self.source_nodes)))
        if self.fields[place].linear and self.velocity is None and self.source_nodes.shape[1] == 1:
            return self._scaled(place, self.signal)
        return self._separate(place, self.signal)

    def _context(self, field: ODEFunc) -> Iterator[FeatureChunk]:
        u = evolved(self.graph, field, self.signal, self.velocity, self.options, self.device)
        yield from starmap(FeatureChunk, context_chunks(u, self.source_nodes, self.options.moments))

    def _moment_chunks(self, place: int, sources: Sources) -> Iterator[tuple[Index, Tensor]]:
        engine = MomentEngine(self.graph, self.fields[place], sources, self.options, self.device, self.dtype)
        done, total = 0, len(self.source_nodes) * len(self.fields)
        for members, h in engine.moment_chunks():
            yield members, h
            done += len(members)
            if self.progress is not None:
                self.progress(len(self.source_nodes) * place + len(self.source_nodes) * done // len(sources), total)

    def _live(self) -> np.ndarray:
        """`[rows, R]`: where a source is not zero. There is always one, so that the result has a gradient."""
        given = (part.detach() != 0 for part in (self.signal, self.velocity) if part is not None)
        live = np.logical_or.reduce([part.cpu().numpy()[self.source_nodes].any(1) for part in given])
        live[0, 0] |= not live.any()
        return live

    def _scaled(self, place: int, signal: Tensor) -> Iterator[FeatureChunk]:
        """A linear response scales with its source, so one unit Dirac serves all R columns."""
        live = self._live()
        needed, widest = np.flatnonzero(live.any(1)), int(live.sum(1).max())
        powers = torch.arange(1, self.options.moments + 1, device=self.device)
        for members, h in self._moment_chunks(place, Sources(self.source_nodes[needed])):
            count = max(MAX_CHUNK_VALUES // (h[0].numel() * widest), 1)
            for first, some in zip(range(0, len(h), count), h.split(count), strict=True):
                units, columns = np.nonzero(live[needed[members[first : first + count]]])
                rows = needed[members[first + units]]
                size = signal[self.source_nodes[rows, 0], columns].abs().to(self.device, torch.float64)
                yield FeatureChunk(rows, columns, some, Scaling(units, size[:, None] ** powers))

    def _separate(self, place: int, signal: Tensor) -> Iterator[FeatureChunk]:
        """Solve from each row and signal column separately, as a non-linear field, an edge or a velocity needs."""
        live = self._live()
        if not (live.all() or self._rests(self.fields[place])):
            live[:] = True
        rows, columns = np.nonzero(live)
        index = self.source_nodes[rows], columns[:, None]
        sources = Sources(
            self.source_nodes[rows], signal[index], None if self.velocity is None else self.velocity[index]
        )
        return (FeatureChunk(rows[members], columns[members], h) for members, h in self._moment_chunks(place, sources))

    def _rests(self, field: ODEFunc) -> bool:
        """Whether a source of zero stays zero."""
        if field.linear:
            return True
        options, zero = self.options.model_copy(update={"check": None}), torch.zeros(self.graph.num_nodes, 1)
        with torch.no_grad(), recording_to():
            return not evolve(self.graph, field, zero, None, options, self.device).u.any()
