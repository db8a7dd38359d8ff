"""Damped waves: u″ = −c²·Lu − γu′."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("damped_wave")
class DampedWave(ODEFunc):
    """Waves that lose energy, u″ = −c²·Lu − γu′, with c the speed and γ the damping.

    The state is `[2, nodes, columns]`, u and then u′. A snapshot is u.

    Args:
        speed: c ≥ 0.
        damping: γ ≥ 0.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> u = dm.solve(nx.path_graph(2), dm.DampedWave(damping=1), [1.0, 0.0], times=[20]).u[-1, :, 0]
        >>> u.round(decimals=2)  # the wave has died down
        tensor([0.5000, 0.5000])
    """

    linear = True

    def __init__(self, speed: Number = 1.0, damping: Number = 0.2) -> None:
        super().__init__()
        self.speed = number("speed", speed, least=0)
        self.damping = number("damping", damping, least=0)

    def initial_state(self, u0: Tensor, v0: Tensor) -> Tensor:
        return torch.stack([u0, v0])

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        return torch.stack([state[1], -(self.speed**2) * graph.laplacian(state[0]) - self.damping * state[1]])

    def observe(self, state: Tensor) -> Tensor:
        return state[0]

    def closed_form(self, t: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
        # The roots are −γ/2 ± r. A complex r covers ringing, and the tiny shift makes critical damping no 0/0.
        r = torch.sqrt(self.damping**2 / 4 - self.speed**2 * lam + 1e-12j)
        slow, gap = torch.exp((r - self.damping / 2) * t), torch.expm1(-2 * r * t)
        to_velocity = -slow * gap / (2 * r)
        return (slow * (1 + gap / 2) + self.damping / 2 * to_velocity).real, to_velocity.real
