"""Kuramoto's oscillators: θ′ᵢ = ω + K·Σⱼ wᵢⱼ sin(θⱼ − θᵢ)."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("kuramoto")
class Kuramoto(ODEFunc):
    """Phases that pull on each other, θ′ᵢ = ω + K·Σⱼ wᵢⱼ sin(θⱼ − θᵢ), with K the coupling and ω the frequency.

    Args:
        coupling: K. Above zero, neighbours draw together.
        frequency: ω, at which every phase turns.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> u = dm.solve(nx.path_graph(2), dm.Kuramoto(), [1.0, 0.0], times=[10]).u[-1, :, 0]
        >>> u.round(decimals=2)  # in step
        tensor([0.5000, 0.5000])
    """

    def __init__(self, coupling: Number = 1.0, frequency: Number = 0.0) -> None:
        super().__init__()
        self.coupling = number("coupling", coupling)
        self.frequency = number("frequency", frequency)

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        # The sine of a difference, expanded, needs two sparse products instead of a message on every arc.
        sin, cos = torch.sin(state), torch.cos(state)
        return self.frequency + self.coupling * (cos * graph.adjacency(sin) - sin * graph.adjacency(cos))
