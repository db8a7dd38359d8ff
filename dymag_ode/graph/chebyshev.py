"""Fit a Chebyshev series to a function of the Laplacian's eigenvalues, and compute its terms on a graph."""

from collections.abc import Iterator

import torch
from torch import Tensor

from dymag_ode.graph.derivatives import unwrapped
from dymag_ode.graph.product import Operator

ALMOST_ZERO = 1e-30  # stands in for the eigenvalue zero, at which a closed form such as sin(t√λ)/√λ is 0/0


def chebyshev_nodes(intervals: int, bound: float) -> Tensor:
    """The extrema of a Chebyshev polynomial on [0, bound]. They include both ends, so no steep response is missed."""
    angle = torch.linspace(0, torch.pi / 2, intervals + 1, dtype=torch.float64)
    return (bound * angle.sin() ** 2).clamp(min=ALMOST_ZERO)


def chebyshev_coefficients(values: Tensor) -> Tensor:
    """The series through `values` `[..., Q]` at the nodes: a cosine transform, as the FFT of their mirror image."""
    intervals = values.shape[-1] - 1
    mirrored = torch.cat([values, values[..., 1:-1].flip(-1)], -1)
    series = torch.fft.fft(mirrored)[..., : intervals + 1] if values.is_complex() else torch.fft.rfft(mirrored).real
    scale = torch.full((intervals + 1,), 1 / intervals, dtype=torch.float64)
    scale[[0, -1]] /= 2
    return series * scale


def chebyshev_terms(doubled: Operator, x: Tensor, degree: int) -> Iterator[Tensor]:
    """Tₖ(S)·x for k = 0..degree, where `doubled` is 2S."""
    yield x
    before, term = x, x
    for order in range(degree):
        before, term = term, doubled(term) - before if order else doubled(term) / 2
        yield term


def doubled(laplacian: Operator, bound: float) -> Operator:
    """2S, the operator of the recurrence, where S = I − 2L/bound."""
    scale = -4 / bound
    return Operator(laplacian.pattern, scale * laplacian.values, 2 + scale * laplacian.diagonal)


def terms_needed(series: Tensor, tail: float, rounding: float = 4e-16) -> int:
    """How many terms of `series` `[..., terms]` to keep, so that the rest, less their rounding, add at most `tail`."""
    size = series.detach().abs()
    size = (size - rounding * size.sum(-1, keepdim=True)).clamp(min=0)
    tails = size.flip(-1).cumsum(-1).flip(-1).reshape(-1, size.shape[-1]).amax(0)
    return max(int(unwrapped((tails > tail).sum()).max()), 1)
