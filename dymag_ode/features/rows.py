"""From a signal and some fields to the rows of the features, computing no source that another one implies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.errors import FieldError
from dymag_ode.features.context import context_cells, evolved
from dymag_ode.features.engine import PIECE, Engine
from dymag_ode.features.options import FeatureOptions
from dymag_ode.features.sources import Sources
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index
from dymag_ode.integrate.signals import node_values, with_velocity
from dymag_ode.integrate.solve import evolve
from dymag_ode.integrate.stats import recording_to

Report = Callable[[int, int], None]  # called with the work done and the total


class Scaling(NamedTuple):
    """Each cell is the moments of one unit source, times a factor for each moment."""

    units: Index  # [cells]
    factors: Tensor  # [cells, M], float64


class Cells(NamedTuple):
    """Some of the features, at `rows` and at `columns` along R."""

    rows: Index
    columns: Index | int
    h: Tensor  # [cells, T, hops, M]; with a scaling, [unit sources, T, hops, M]
    scaling: Scaling | None = None

    def moments(self) -> Tensor:
        """`[cells, T, hops, M]`"""
        if self.scaling is None:
            return self.h
        units = torch.from_numpy(self.scaling.units).to(self.h.device)
        return self.h.index_select(0, units) * self.scaling.factors.to(self.h.dtype)[:, None, None]


@dataclass
class Rows:
    """The features of the sources at `ends`. Cells that `cells` never yields are zero."""

    graph: Graph
    fields: list[ODEFunc]
    ends: Index
    options: FeatureOptions
    dtype: torch.dtype
    progress: Report | None = None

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

    def cells(self) -> Iterator[tuple[slice | None, Cells]]:
        """Each with the part of the K axis that it fills. None is all."""
        hops = self.options.hops
        for place, field in enumerate(self.fields if len(self.ends) else ()):
            parts = [(slice(hops) if self.options.context else None, self._responses(place))]
            if self.options.context:
                parts.append((slice(hops, None), self._context(field)))
            for part, found in parts:
                for cells in found:
                    yield part, cells._replace(columns=cells.columns + place * self.channels) if place else cells

    def _responses(self, place: int) -> Iterator[Cells]:
        if self.signal is None:
            return (Cells(rows, 0, h) for rows, h in self._pieces(place, Sources(self.ends)))
        if self.fields[place].linear and self.velocity is None and self.ends.shape[1] == 1:
            return self._scaled(place, self.signal)
        return self._separate(place, self.signal)

    def _context(self, field: ODEFunc) -> Iterator[Cells]:
        u = evolved(self.graph, field, self.signal, self.velocity, self.options, self.device)
        yield from starmap(Cells, context_cells(u, self.ends, self.options.moments))

    def _pieces(self, place: int, sources: Sources) -> Iterator[tuple[Index, Tensor]]:
        engine = Engine(self.graph, self.fields[place], sources, self.options, self.device, self.dtype)
        done, total = 0, len(self.ends) * len(self.fields)
        for members, h in engine.pieces():
            yield members, h
            done += len(members)
            if self.progress is not None:
                self.progress(len(self.ends) * place + len(self.ends) * done // len(sources), total)

    def _live(self) -> np.ndarray:
        """`[rows, R]`: where a source is not zero. There is always one, so that the result has a gradient."""
        given = (part.detach() != 0 for part in (self.signal, self.velocity) if part is not None)
        live = np.logical_or.reduce([part.cpu().numpy()[self.ends].any(1) for part in given])
        live[0, 0] |= not live.any()
        return live

    def _scaled(self, place: int, signal: Tensor) -> Iterator[Cells]:
        """A linear response scales with its source, so one unit Dirac serves all R columns."""
        live = self._live()
        needed, widest = np.flatnonzero(live.any(1)), int(live.sum(1).max())
        powers = torch.arange(1, self.options.moments + 1, device=self.device)
        for members, h in self._pieces(place, Sources(self.ends[needed])):
            count = max(PIECE // (h[0].numel() * widest), 1)
            for first, some in zip(range(0, len(h), count), h.split(count), strict=True):
                units, columns = np.nonzero(live[needed[members[first : first + count]]])
                rows = needed[members[first + units]]
                size = signal[self.ends[rows, 0], columns].abs().to(self.device, torch.float64)
                yield Cells(rows, columns, some, Scaling(units, size[:, None] ** powers))

    def _separate(self, place: int, signal: Tensor) -> Iterator[Cells]:
        live = self._live()
        if not (live.all() or self._rests(self.fields[place])):
            live[:] = True
        rows, columns = np.nonzero(live)
        index = self.ends[rows], columns[:, None]
        sources = Sources(self.ends[rows], signal[index], None if self.velocity is None else self.velocity[index])
        return (Cells(rows[members], columns[members], h) for members, h in self._pieces(place, sources))

    def _rests(self, field: ODEFunc) -> bool:
        """Whether a source of zero stays zero."""
        if field.linear:
            return True
        options, zero = self.options.model_copy(update={"check": None}), torch.zeros(self.graph.num_nodes, 1)
        with torch.no_grad(), recording_to():
            return not evolve(self.graph, field, zero, None, options, self.device).u.any()
