"""Heat: u′ = −c·Lu."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("heat")
class Heat(ODEFunc):
    """Diffusion, u′ = −c·Lu, with c the diffusivity.

    Args:
        diffusivity: c ≥ 0, how fast values spread along edges. A tensor that needs a gradient gets one.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> u = dm.solve(nx.path_graph(2), dm.Heat(diffusivity=0.5), [1.0, 0.0], times=[1]).u[-1, :, 0]
        >>> u.round(decimals=2)
        tensor([0.6800, 0.3200])
    """

    linear = True

    def __init__(self, diffusivity: Number = 1.0) -> None:
        super().__init__()
        self.diffusivity = number("diffusivity", diffusivity, least=0)

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        return -self.diffusivity * graph.laplacian(state)

    def closed_form(self, t: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
        decay = torch.exp(-self.diffusivity * t * lam)
        return decay, torch.zeros_like(decay)
