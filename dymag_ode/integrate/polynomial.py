"""Hold a linear field's snapshots as Chebyshev series in the Laplacian, and apply the series to a signal."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.attributes import place
from dymag_ode.graph.chebyshev import chebyshev_terms, doubled
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.product import Operator
from dymag_ode.integrate.direct import InitialCondition
from dymag_ode.kernels.simd import LANES

_TERMS_AT_ONCE = 32


def _entries_at_once(device: torch.device) -> int:
    return 2**16 if device.type == "cpu" else 2**22


def _combined(series: Tensor, terms: list[Tensor]) -> Tensor:
    """`series` `[T, terms]` times the flat terms, in their precision.

    It is taken in float64: in float32, `torch.set_float32_matmul_precision` could cut it to three digits.
    """
    like, parts = terms[0], []
    for slices in zip(*(term.split(_entries_at_once(like.device) // 4) for term in terms), strict=True):
        stack = torch.stack(slices).double()
        u = torch.complex(series.real @ stack, series.imag @ stack) if series.is_complex() else series @ stack
        parts.append(place(u, like.device, like.dtype))
    return torch.cat(parts, 1)


@dataclass(eq=False)
class Polynomial:
    """u(t) = Σₖ c[t, 0, k]·Tₖ(S)·u0 + Σₖ c[t, 1, k]·Tₖ(S)·v0, with S = I − 2L/bound."""

    coefficients: Tensor  # [T, 1 or 2, degree + 1], float64 or complex128 on the host
    bound: float

    @property
    def degree(self) -> int:
        return self.coefficients.shape[-1] - 1

    @cached_property
    def tiles(self) -> np.ndarray:
        """The real series of u0 as the kernels read it, `[tiles, degree + 1, LANES]`, with times along the lanes."""
        series = self.coefficients.numpy(force=True)[:, 0]
        padded = np.pad(series, ((0, -len(series) % LANES), (0, 0)))
        return np.ascontiguousarray(padded.reshape(-1, LANES, self.degree + 1).transpose(0, 2, 1))

    @cached_property
    def _sensitivity(self) -> tuple[float, float]:
        """How far the series magnifies rounding: in the operator's entries, and in each term."""
        size, order = self.coefficients.detach().abs().numpy(), np.arange(self.degree + 1)
        return float((size @ order**2).max()), float((size @ (order + 1)).max())

    def precision(self, graph: Graph, dtype: torch.dtype) -> torch.dtype:
        """The recurrence's dtype, for results in `dtype`. A hub's long sum rounds more."""
        entries, terms = self._sensitivity
        has_hub = terms * graph.num_nodes > 2e4 and terms * graph.operator.pattern.longest_row > 2e4
        return torch.float64 if self.degree > 200 or entries > 300 or has_hub else dtype

    def doubled(self, laplacian: Operator) -> Operator:
        """2S, the operator of the recurrence."""
        return doubled(laplacian, self.bound)

    def apply(self, doubled: Operator, start: InitialCondition, entries: Tensor | None = None) -> Tensor:
        """The snapshots `[T, nodes, columns]`, or `[T, entries]` of each, placed as `doubled` is."""
        like, total = doubled.values, None
        for part, x in enumerate([start.u0] if start.v0 is None else [start.u0, start.v0]):
            terms = (term.reshape(-1) for term in chebyshev_terms(doubled, x.to(like), self.degree))
            terms = terms if entries is None else (term.index_select(0, entries) for term in terms)
            for series in self.coefficients[:, part].to(like.device).split(_TERMS_AT_ONCE, 1):
                u = _combined(series, list(islice(terms, series.shape[1])))
                total = u if total is None else total + u
        assert total is not None
        return total if entries is not None else total.view(len(total), *start.u0.shape)

    def evolve(self, graph: Graph, start: InitialCondition, device: torch.device, dtype: torch.dtype) -> Tensor:
        """The snapshots on a whole graph, in the precision of `dtype`. A few columns' terms are held at a time."""
        doubled = self.doubled(graph.operator).to(device, self.precision(graph, dtype))
        width = max(_entries_at_once(device) // graph.num_nodes // LANES, 1) * LANES
        parts = (start.columns(slice(first, first + width)) for first in range(0, start.u0.shape[1], width))
        return torch.cat([place(self.apply(doubled, part), device, dtype) for part in parts], 2)
