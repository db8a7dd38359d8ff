"""GRAND (Chamberlain et al. 2021): diffusion along learned attention."""

import torch
from torch import Tensor, nn

from dymag_ode.dynamics.base import Number, ODEFunc, layer_size, number
from dymag_ode.dynamics.registry import register
from dymag_ode.graph.graph import Graph


@register("grand")
class Grand(ODEFunc):
    """Attention diffusion, u′ = c·(A − I)u, where A is scaled dot-product attention, averaged over heads.

    The columns of u are channels that act on each other, so `solve` takes this field and the feature functions do not.
    An isolated node keeps its value.

    Args:
        channels: The columns of what attention is computed from.
        heads: The number of attention heads.
        width: The length of each head's keys and queries.
        diffusivity: c ≥ 0, how fast values spread along edges.
        attend: A node attribute `[nodes, channels]` from which attention is computed once for a solve, which is
            GRAND-l. None computes it from the state as it changes, which is GRAND-nl.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> dm.solve(nx.path_graph(3), dm.Grand(channels=3), torch.eye(3), times=[1]).u.shape
        torch.Size([1, 3, 3])
    """

    mixes_columns = True

    def __init__(
        self, channels: int = 16, heads: int = 4, width: int = 8, diffusivity: Number = 1.0, attend: str | None = None
    ) -> None:
        super().__init__()
        self.diffusivity = number("diffusivity", diffusivity, least=0)
        channels, heads = layer_size("channels", channels, 65_536), layer_size("heads", heads, 256)
        width = layer_size("width", width, 8192)
        layer_size("channels × heads × width", channels * heads * width, 250_000_000)
        self.heads, self.width, self.attend = heads, width, attend
        self.key, self.query = nn.Linear(channels, heads * width), nn.Linear(channels, heads * width)

    def attention(self, x: Tensor, graph: Graph) -> Tensor:
        """`[arcs, 1]`. The arcs into a node sum to one."""
        pairs = self.key(x).index_select(0, graph.src) * self.query(x).index_select(0, graph.dst)
        scores = pairs.unflatten(1, (self.heads, self.width)).sum(2) / self.width**0.5
        return graph.softmax(scores).mean(1, keepdim=True)

    def prepare(self, graph: Graph) -> dict[str, Tensor]:
        connected = {"connected": torch.bincount(graph.dst, minlength=graph.num_nodes)[:, None] > 0}
        return connected | ({"attention": self.attention(graph.node[self.attend], graph)} if self.attend else {})

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        attention = graph.prepared["attention"] if self.attend else self.attention(state, graph)
        return self.diffusivity * (graph.adjacency(state, attention) - graph.prepared["connected"] * state)
