"""Apply a function of the Laplacian's eigenvalues to a signal, by the cheapest way that is accurate."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor

from dymag_ode.errors import FieldError, LimitError
from dymag_ode.graph.chebyshev import chebyshev_coefficients, chebyshev_nodes, chebyshev_terms, doubled, terms_needed
from dymag_ode.graph.derivatives import is_differentiated, unwrapped
from dymag_ode.graph.laplacian import spectral_bound
from dymag_ode.graph.options import Laplacian
from dymag_ode.graph.pattern import Index
from dymag_ode.graph.product import Operator

Filter = Callable[[Tensor], Tensor]
DENSE_NODES = 3000  # the largest connected component whose eigenvectors are computed
SMOOTH_DEGREE, LARGEST_DEGREE = 128, 2**14


def filter_values(function: Filter, lam: Tensor) -> Tensor:
    """`function` at the eigenvalues `lam` `[Q]`."""
    values = function(lam)
    if not isinstance(values, Tensor) or values.shape != lam.shape:
        given = list(values.shape) if isinstance(values, Tensor) else f"a {type(values).__name__}"
        raise FieldError(
            f"graph.filter needs a function from eigenvalues {list(lam.shape)} to as many values, not {given}."
        )
    return values


def bridged(values: Tensor, lam: Tensor, gap: float) -> Tensor:
    """Values `[..., Q]` at `lam`, whose first is zero, made smooth below `gap`, where the graph has no eigenvalue.

    A function such as √λ is rough only at zero, so a polynomial then fits it.
    """
    return values - (values - values[..., :1]) * torch.exp(-25 * (lam / gap) ** 4)


class SpectralFilters:
    """Functions of one Laplacian, which is in float64 on the host and whose eigenvalues are real and not negative."""

    def __init__(self, operator: Operator, kind: Laplacian, degree: np.ndarray) -> None:
        self.operator, self.bound = operator, spectral_bound(operator, kind)
        root = np.sqrt(degree + (degree == 0))
        self._scale = root if kind == "rw" else np.ones_like(root)  # scale·L/scale is symmetric
        self._resting = (
            np.ones_like(root) if kind == "combinatorial" else root
        )  # and is zero on this, in each component
        self._placed: dict[tuple[torch.device, torch.dtype], list[tuple[Tensor, ...]]] = {}

    def apply(self, function: Filter, u: Tensor, laplacian: Operator) -> Tensor:
        """function(L)·u, for `u` `[nodes, columns]`. `laplacian` is L, placed as `u` is."""
        like = laplacian.values
        series = self._series(function, like, SMOOTH_DEGREE, None)
        if series is None and is_differentiated(like):
            raise FieldError(
                "graph.filter gives gradients to the edge weights only for a smooth function. Shift a fractional "
                "power away from zero, as in (lam + 0.1) ** 0.5, or detach the weights."
            )
        if series is None and len(self._components[-1]) <= DENSE_NODES:
            return self._by_eigenvectors(function, u, like)
        if series is None and (series := self._series(function, like, LARGEST_DEGREE, self.gap)) is None:
            raise LimitError(
                f"graph.filter found no polynomial of degree {LARGEST_DEGREE:,} for this function, and a connected "
                f"graph of over {DENSE_NODES:,} nodes is too large for eigenvectors. Use a smoother function."
            )
        terms = chebyshev_terms(doubled(laplacian, self.bound), u, len(series) - 1)
        return sum((factor * term for factor, term in zip(series, terms, strict=True)), torch.zeros_like(u))

    def _series(self, function: Filter, like: Tensor, most: int, gap: float | None) -> Tensor | None:
        """The Chebyshev series of the function, or None if it needs more than `most` terms."""
        intervals, is_single = SMOOTH_DEGREE, like.dtype == torch.float32
        while intervals <= most:
            lam = chebyshev_nodes(intervals, self.bound).index_fill(0, torch.tensor(0), 0)
            values = filter_values(function, lam.to(like)).cpu()
            values = values.to(torch.promote_types(values.dtype, torch.float64))
            series = chebyshev_coefficients(values if gap is None else bridged(values, lam, gap))
            size = unwrapped(values.detach().abs().max()).max().item()
            tail, noise = (1e-6, 3e-8) if is_single else (1e-10 if gap is None else 1e-8, 4e-16)
            if math.isfinite(size) and (terms := terms_needed(series, tail * size, noise)) <= 0.75 * intervals:
                # A term's derivative by a parameter matters before the term does.
                kept = series[: terms + 4 * is_differentiated(series)]
                return kept.to(like.device, like.dtype.to_complex() if kept.is_complex() else like.dtype)
            intervals *= 2
        return None

    def _by_eigenvectors(self, function: Filter, u: Tensor, like: Tensor) -> Tensor:
        if (groups := self._placed.get(key := (like.device, like.dtype))) is None:
            groups = [
                (torch.from_numpy(nodes).to(like.device), *(torch.from_numpy(each).to(like) for each in parts))
                for nodes, *parts in self._eigenvectors
            ]
            self._placed[key] = groups
        scale, parts = torch.from_numpy(self._scale).to(like)[:, None], []
        for nodes, lam, vectors in groups:
            values = filter_values(function, lam.flatten()).view(*lam.shape, 1)
            basis = vectors.to(torch.promote_types(torch.promote_types(values.dtype, u.dtype), like.dtype))
            parts.append((basis @ (values * (basis.mT @ (scale * u)[nodes].to(basis)))).flatten(0, 1))
        order = torch.cat([nodes.flatten() for nodes, _, _ in groups]).argsort()
        return torch.cat(parts)[order] / scale

    @cached_property
    def _symmetric(self) -> sp.csr_array:
        values, diagonal = (each.numpy(force=True) for each in (self.operator.values, self.operator.diagonal))
        matrix = self.operator.pattern.to_scipy(values) + sp.diags_array(diagonal)
        return sp.csr_array(sp.diags_array(self._scale) @ matrix @ sp.diags_array(1 / self._scale))

    @cached_property
    def _components(self) -> list[Index]:
        """The nodes of each connected component, the smallest first."""
        labels = connected_components(self._symmetric != 0, directed=False)[1]
        return sorted(np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1]), key=len)

    @cached_property
    def _eigenvectors(self) -> list[tuple[np.ndarray, ...]]:
        """For the small components of each size n: their nodes and eigenvalues `[count, n]`, and eigenvectors."""
        by_size: dict[int, list[Index]] = {}
        for nodes in self._components:
            if len(nodes) <= DENSE_NODES:
                by_size.setdefault(len(nodes), []).append(nodes)
        groups: list[tuple[np.ndarray, ...]] = []
        for same in by_size.values():
            lam, vectors = np.linalg.eigh(np.stack([self._symmetric[nodes][:, nodes].toarray() for nodes in same]))
            lam[:, 0] = 0  # a root would magnify its rounding error
            groups.append((np.stack(same), lam.clip(min=0), vectors))
        return groups

    @cached_property
    def gap(self) -> float:
        """A number just below the smallest eigenvalue that is not zero."""
        smallest = [lam[:, 1].min() for _, lam, _ in self._eigenvectors if lam.shape[1] > 1]
        smallest += [self._second_eigenvalue(nodes) for nodes in self._components if len(nodes) > DENSE_NODES]
        return max(0.9 * min(smallest, default=self.bound), 1e-12 * self.bound)

    def _second_eigenvalue(self, nodes: Index) -> float:
        matrix, null = self._symmetric[nodes][:, nodes], self._resting[nodes] / np.linalg.norm(self._resting[nodes])
        lifted = LinearOperator(matrix.shape, lambda x: matrix @ x + self.bound * null * (null @ x), dtype=float)
        start = np.random.default_rng(0).normal(size=len(nodes))
        return float(eigsh(lifted, 1, which="SA", v0=start, ncv=min(64, len(nodes)), tol=1e-3)[0][0])
