"""A neural field: a learned reaction plus diffusion."""

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.base import Number, ODEFunc, layer_size, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("neural")
class NeuralField(ODEFunc):
    """u′ = −c·Lu + g(u), where g is a small tanh network, the same at every node, with g(0) = 0.

    Args:
        diffusivity: c ≥ 0, how fast values spread along edges.
        hidden: The hidden units of g, at most 4,096.
        seed: Seeds the first weights of g.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> field = dm.NeuralField(hidden=4)
        >>> dm.solve(nx.path_graph(2), field, [1.0, 0.0], times=1).u.sum().backward()
        >>> field.gain.grad.shape
        torch.Size([4])
    """

    def __init__(self, diffusivity: Number = 1.0, hidden: int = 8, seed: int = 0) -> None:
        super().__init__()
        self.diffusivity = number("diffusivity", diffusivity, least=0)
        self.hidden, self.seed = layer_size("hidden", hidden, 4096), seed
        random = torch.Generator().manual_seed(seed)
        draws = torch.randn(3, self.hidden, generator=random, dtype=torch.float32, device="cpu")  # float64 draws differ
        slope, shift, gain = draws.to(torch.get_default_dtype())
        self.slope, self.shift = nn.Parameter(slope.clone()), nn.Parameter(shift.clone())
        self.gain = nn.Parameter(0.5 * gain / self.hidden)

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        slope, shift, gain = (each.view(-1, *[1] * state.ndim) for each in (self.slope, self.shift, self.gain))
        units = torch.tanh(state * slope + shift) - torch.tanh(shift)
        return (units * gain).sum(0) - self.diffusivity * graph.laplacian(state)
