"""Kuramoto's oscillators: θ′ᵢ = ω + K·Σⱼ wᵢⱼ sin(θⱼ − θᵢ)."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("kuramoto")
class Kuramoto(ODEFunc):
    """Phases that pull on each other, θ′ᵢ = ω + K·Σⱼ wᵢⱼ sin(θⱼ − θᵢ), with K the coupling and ω the frequency."""

    def __init__(self, coupling: Number = 1.0, frequency: Number = 0.0) -> None:
        super().__init__()
        self.coupling = number("coupling", coupling)
        self.frequency = number("frequency", frequency)

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        # The sine of a difference, expanded, needs two sparse products instead of a message on every arc.
        sin, cos = torch.sin(state), torch.cos(state)
        return self.frequency + self.coupling * (cos * graph.adjacency(sin) - sin * graph.adjacency(cos))
