"""Message passing: PyG's GCN, GAT and GIN, and GRAND as a field. Each maps node inputs to what a head reads."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.fields.grand import Grand
from dymag_ode.graph.attributes import Attributes
from dymag_ode.graph.graph import Graph
from dymag_ode.integrate.solve import solve
from dymag_ode.integrate.solver import Solver


class States(NamedTuple):
    node: Tensor
    arc: Tensor | None = None
    whole: Tensor | None = None  # a row for each graph


class Convolutions(nn.Module):
    """With batch normalisation. The head sees the input and every layer, so depth costs nothing that it knew."""

    def __init__(self, kind: type[nn.Module], width: int, depth: int, dropout: float, **settings: Any) -> None:
        """`kind` is one of PyG's models, such as `GCN`, and `settings` are further keywords of it."""
        super().__init__()
        settings |= {"norm": "batch_norm", "norm_kwargs": {"allow_single_element": True}, "jk": "cat"}
        self.embed = nn.LazyLinear(width)
        self.layers = kind(width, width, depth, dropout=dropout, **settings)

    def forward(self, x: Tensor, graph: Graph) -> States:
        x = self.embed(x)
        weight = None if graph.weights is None else graph.weight[:, 0].abs()  # only GCN reads it
        return States(torch.cat([x, self.layers(x, torch.stack([graph.src, graph.dst]), weight)], 1))


class Diffusion(nn.Module):
    """GRAND-l or GRAND++ up to t = `depth`. The head sees the start and a snapshot at each unit of time.

    Training fits the discrete steps themselves, so there is no cross-check.
    """

    def __init__(self, kind: type[Grand], width: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.LazyLinear(width), nn.LeakyReLU(), nn.Dropout(dropout))
        self.field = kind(width, heads=2, width=4, attend="x")
        self.options: dict[str, Any] = {"times": depth, "solver": Solver(method="midpoint", step_size=1), "check": None}

    def forward(self, x: Tensor, graph: Graph) -> States:
        x = self.embed(x)
        graph = replace(graph, node=Attributes({"x": x}.__getitem__))
        return States(torch.cat([x, *solve(graph, self.field, x, **self.options).u], 1))
