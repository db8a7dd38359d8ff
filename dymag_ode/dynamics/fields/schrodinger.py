"""The Schrödinger equation: ψ′ = −i·c·Lψ."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("schrodinger")
class Schrodinger(ODEFunc):
    """A quantum walk, ψ′ = −i·c·Lψ, with c the hopping rate. Its second moment is the probability.

    Snapshots are complex, and features are taken of their modulus.

    Args:
        rate: c, of either sign.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> u = dm.solve(nx.path_graph(2), dm.Schrodinger(), [1.0, 0.0], times=[1]).u[-1, :, 0].abs() ** 2
        >>> u.round(decimals=2)  # the probabilities
        tensor([0.2900, 0.7100])
    """

    linear = True

    def __init__(self, rate: Number = 1.0) -> None:
        super().__init__()
        self.rate = number("rate", rate)

    def initial_state(self, u0: Tensor, v0: Tensor) -> Tensor:
        return u0 + 0j

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        return -1j * self.rate * graph.laplacian(state)

    def closed_form(self, t: Tensor, lam: Tensor) -> tuple[Tensor, Tensor]:
        turn = torch.exp(-1j * self.rate * t * lam)
        return turn, torch.zeros_like(turn)
