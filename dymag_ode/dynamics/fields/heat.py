"""Heat: u′ = −c·Lu."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("heat")
class Heat(ODEFunc):
    """Diffusion, u′ = −c·Lu, with c the diffusivity."""

    linear = True

    def __init__(self, diffusivity: Number = 1.0) -> None:
        super().__init__()
        self.diffusivity = number("diffusivity", diffusivity, least=0)

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        return -self.diffusivity * graph.laplacian(state)

    def closed_form(self, t: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
        decay = torch.exp(-self.diffusivity * t * lam)
        return decay, torch.zeros_like(decay)
