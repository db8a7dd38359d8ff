"""Waves: u″ = −c²·Lu, as a first-order system."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("wave")
class Wave(ODEFunc):
    """Waves, u′ = v and v′ = −c²·Lu, with c the speed.

    The state is `[2, nodes, columns]`, u and then v. A snapshot is u.

    Args:
        speed: c ≥ 0. A tensor that needs a gradient gets one.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> u = dm.solve(nx.path_graph(2), dm.Wave(speed=2), [1.0, 0.0], times=[1]).u[-1, :, 0]
        >>> u.round(decimals=2)
        tensor([0.0200, 0.9800])
    """

    linear = True

    def __init__(self, speed: Number = 1.0) -> None:
        super().__init__()
        self.speed = number("speed", speed, least=0)

    def initial_state(self, u0: Tensor, v0: Tensor) -> Tensor:
        return torch.stack([u0, v0])

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        u, v = state
        return torch.stack([v, -(self.speed**2) * graph.laplacian(u)])

    def observe(self, state: Tensor) -> Tensor:
        return state[0]

    def closed_form(self, t: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
        phase = self.speed * t * lam.sqrt()
        return torch.cos(phase), t * torch.sinc(phase / torch.pi)
