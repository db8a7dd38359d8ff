"""Applying Chebyshev series in the Laplacian to a signal, where each column may have a series of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.chebyshev import chebyshev_terms
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.memory import require_memory
from dymag_ode.graph.pattern import Index
from dymag_ode.graph.product import Operator
from dymag_ode.integrate.polynomial import Polynomial
from dymag_ode.kernels import switch
from dymag_ode.kernels.series import separate_runs, series_kernel
from dymag_ode.kernels.simd import BLOCK

# The kernel works on `BLOCK` columns at once, which a narrower signal would mostly waste.
FEWEST_COLUMNS = 4


@dataclass(eq=False)
class Convolution:
    """The recurrence of a polynomial on one graph, placed on a device and in the precision that it needs."""

    doubled: Operator  # 2S
    is_symmetric: bool  # in its values; its pattern always is

    @classmethod
    def on(cls, graph: Graph, polynomial: Polynomial, device: torch.device, dtype: torch.dtype) -> Convolution:
        doubled = polynomial.doubled(graph.operator).to(device, polynomial.precision(graph, dtype))
        return cls(doubled, graph.kind != "rw")

    def __call__(self, series: Tensor, x: Tensor) -> Tensor:
        """Σₖ series[k, t, c]·(Tₖ(S)x)[j, c] as `[nodes, T, C]`, for real `series` `[terms, T, C or 1]`."""
        like, (terms, times, _), (nodes, columns) = self.doubled.values, series.shape, x.shape
        series, x = series.to(like), x.to(like)
        learns_weights = like.requires_grad and torch.is_grad_enabled()
        compiled = switch.use_kernels(like.device) and columns >= FEWEST_COLUMNS and not learns_weights
        if compiled:
            values = times * x.numel() + (3 + times) * BLOCK * int(np.diff(self._runs).max())
        else:
            values = x.numel() * (times + 4 + 4 * terms * torch.is_grad_enabled())
        what = f"{times:,} snapshots of {nodes:,} nodes by {columns:,} columns"
        require_memory(values * x.itemsize, what, "Ask for fewer times or columns at once.", x.device)
        return _Compiled.apply(self, series, x) if compiled else self.plain(series, x)

    def plain(self, series: Tensor, x: Tensor) -> Tensor:
        """In torch's own operations, for other devices, for gradients to the weights, and for second derivatives."""
        total = x.new_zeros(len(x), series.shape[1], x.shape[1])
        for factors, term in zip(series, chebyshev_terms(self.doubled, x, len(series) - 1), strict=True):
            total.addcmul_(term[:, None], factors)
        return total

    @cached_property
    def _runs(self) -> Index:
        return separate_runs(self.doubled.pattern.indptr, self.doubled.pattern.src)

    def compiled(self, series: Tensor, x: Tensor, other: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The same by the kernel, and the overlaps `[terms, C or 1]` of each term with `other`.

        Given `other`, S is transposed, so that for a gradient x these are the gradients of the signal and the series.
        """
        pattern, values, width = self.doubled.pattern, self.doubled.values.numpy(force=True), series.shape[2]
        if other is not None and not self.is_symmetric:
            values = values[pattern.by_column]
        lanes = np.zeros((*series.shape[:2], -(-width // BLOCK) * BLOCK), values.dtype)
        lanes[..., : width if width > 1 else BLOCK] = series.numpy(force=True)
        out, overlaps = x.new_empty(len(x), series.shape[1], x.shape[1]), np.zeros((len(lanes), lanes.shape[2]))
        signal, partner = (each.contiguous().numpy(force=True) for each in (x, x[:0] if other is None else other))
        matrix = pattern.indptr, pattern.src, values, self.doubled.diagonal.numpy(force=True)
        series_kernel(*matrix, self._runs, lanes, signal, out.numpy(), partner, overlaps)
        overlaps = overlaps[:, :width] if width > 1 else overlaps.sum(1, keepdims=True)
        return out, torch.from_numpy(overlaps.astype(values.dtype))


class _Compiled(torch.autograd.Function):
    """Keeps no term for the backward pass, where one recurrence for each snapshot gives both gradients."""

    @staticmethod
    def forward(ctx: Any, convolution: Convolution, series: Tensor, x: Tensor) -> Tensor:
        ctx.convolution = convolution
        ctx.save_for_backward(series, x)
        return convolution.compiled(series, x)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        series, x = ctx.saved_tensors
        if torch.is_grad_enabled():  # the gradient is to be differentiated again
            # A view keeps each derivative partial, even if the signal was itself computed from the series.
            inputs = [
                each.view_as(each) if each.requires_grad else each.detach().requires_grad_() for each in (series, x)
            ]
            by_series, by_signal = torch.autograd.grad(ctx.convolution.plain(*inputs), inputs, grad, create_graph=True)
            return None, by_series, by_signal
        total, overlaps = None, []
        for time in range(series.shape[1]):
            share, overlap = ctx.convolution.compiled(series[:, time, None], grad[:, time], x)
            total = share[:, 0] if total is None else total.add_(share[:, 0])
            overlaps.append(overlap)
        return None, torch.stack(overlaps, 1), total
