"""Fisher–KPP: u′ = −c·Lu + r·u(1 − u)."""

from torch import Tensor

from dymag_ode.dynamics.base import Number, ODEFunc, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("fisher_kpp")
class FisherKPP(ODEFunc):
    """A spreading population, u′ = −c·Lu + r·u(1 − u), with c the diffusivity and r the growth. Start it at u ≥ 0.

    Args:
        diffusivity: c ≥ 0, how fast values spread along edges.
        growth: r, how fast a small population grows.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> u = dm.solve(nx.path_graph(2), dm.FisherKPP(), [0.1, 0.0], times=[20]).u[-1, :, 0]
        >>> u.round(decimals=2)  # both nodes are full
        tensor([1., 1.])
    """

    def __init__(self, diffusivity: Number = 1.0, growth: Number = 1.0) -> None:
        super().__init__()
        self.diffusivity = number("diffusivity", diffusivity, least=0)
        self.growth = number("growth", growth)

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        return self.growth * state * (1 - state) - self.diffusivity * graph.laplacian(state)
