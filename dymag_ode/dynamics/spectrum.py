"""A stand-in for a graph, on which a linear field is solved for each eigenvalue of the Laplacian separately."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from dymag_ode.errors import FieldError
from dymag_ode.graph.chebyshev import ALMOST_ZERO
from dymag_ode.graph.filters import Filter, filter_values


@dataclass(eq=False)
class Spectrum:
    """A graph whose Laplacian is the diagonal `lam` `[Q]`, in float64 on the host, and which has nothing else."""

    lam: Tensor
    prepared: dict[str, Tensor] = field(default_factory=dict)
    device = torch.device("cpu")
    dtype = torch.float64
    was_filtered = False

    def __post_init__(self) -> None:
        self._column = self.lam[:, None]

    def laplacian(self, u: Tensor) -> Tensor:
        if u.shape[:1] != self.lam.shape:
            raise FieldError(
                f"graph.laplacian needs [nodes, columns], but got {list(u.shape)}. Pass one component at a time."
            )
        return (self._column if u.ndim == 2 else self.lam.view(-1, *[1] * (u.ndim - 1))) * u

    def filter(self, u: Tensor, function: Filter) -> Tensor:
        self.laplacian(u)  # refuses the wrong shape
        self.was_filtered = True
        lam = torch.where(self.lam > ALMOST_ZERO, self.lam, 0)
        return filter_values(function, lam).view(-1, *[1] * (u.ndim - 1)) * u

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise FieldError(
            f"A field with linear = True may use only graph.laplacian and graph.filter, but this one uses "
            f"graph.{name}. Remove linear = True, and it takes the direct route."
        )
