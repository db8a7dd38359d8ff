"""Build the three Laplacians. A node that no arc enters has a zero row in each, so its heat stays."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.graph.derivatives import as_array
from dymag_ode.graph.options import Laplacian
from dymag_ode.graph.pattern import Pattern
from dymag_ode.graph.product import Matrix, Operator


def degrees(pattern: Pattern, weights: Tensor | None) -> Tensor:
    """The summed weight into each node, `[nodes]`, in float64 on the host."""
    if weights is None:
        return torch.from_numpy(pattern.counts.astype(np.float64))
    return Matrix(pattern, weights)(weights.new_ones(pattern.num_columns), exact=True)


def laplacian(pattern: Pattern, weights: Tensor | None, kind: Laplacian) -> Operator:
    """L, in float64 on the host."""
    # One formula for both array libraries: NumPy has a third of the overhead, and weights may need a gradient.
    degree: Any = pattern.counts.astype(np.float64) if weights is None else degrees(pattern, weights)
    negative: Any = -1.0 if weights is None else -weights
    safe = np.maximum(degree, 1) if weights is None else degree + (degree == 0)
    values: Any
    if kind == "combinatorial":
        values, diagonal = np.full(len(pattern.src), negative) if weights is None else negative, degree
    elif kind == "rw":
        values, diagonal = negative / safe[pattern.dst], degree / safe
    else:
        scale = safe**-0.5
        values, diagonal = negative * scale[pattern.dst] * scale[pattern.src], degree / safe
    if weights is None:
        values, diagonal = torch.from_numpy(values), torch.from_numpy(diagonal)
    return Operator(pattern, values, diagonal)


def spectral_bound(operator: Operator, kind: Laplacian) -> float:
    """A true upper bound on L's eigenvalues, rounded up to four levels an octave so that graphs share solves."""
    if kind != "combinatorial":
        return 2.0
    degree = as_array(operator.diagonal)
    bound = (degree[operator.pattern.src] + degree[operator.pattern.dst]).max(initial=0)  # Anderson and Morley
    return 2.0 ** (math.ceil(4 * math.log2(bound)) / 4) if bound > 0 else 1.0
