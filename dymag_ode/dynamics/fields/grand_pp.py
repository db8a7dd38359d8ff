"""GRAND++ (Thorpe et al. 2022): GRAND's diffusion with a source term."""

import torch
from torch import Tensor

from dymag_ode.dynamics.base import Number, number
from dymag_ode.dynamics.fields.grand import Grand
from dymag_ode.dynamics.registry import register
from dymag_ode.errors import InputError
from dymag_ode.graph.blocks import components
from dymag_ode.graph.graph import Graph


@register("grand_pp")
class GrandPP(Grand):
    """Attention diffusion that is fed its start, u′ = c·(A − I)u + s·C, so that it does not level out.

    At a trusted node, C is u(0) less its mean over the trusted nodes of the same connected component; elsewhere it is
    zero. The mean is by component because a field may not mix unconnected nodes. The other arguments are `Grand`'s.

    Args:
        strength: s, the weight of the source term.
        trusted: The name of a node mask, such as `"train_mask"`. None trusts every node.

    Raises:
        SettingError: An argument is not a finite number in its range.

    Examples:
        >>> dm.solve(nx.path_graph(3), dm.GrandPP(channels=3, strength=0.5), torch.eye(3), times=[1]).u.shape
        torch.Size([1, 3, 3])
    """

    def __init__(
        self,
        channels: int = 16,
        heads: int = 4,
        width: int = 8,
        diffusivity: Number = 1.0,
        attend: str | None = None,
        strength: Number = 1.0,
        trusted: str | None = None,
    ) -> None:
        super().__init__(channels, heads, width, diffusivity, attend)
        self.strength, self.trusted = number("strength", strength), trusted

    def initial_state(self, u0: Tensor, v0: Tensor) -> Tensor:
        return torch.stack([u0, u0])  # the second stays as it is, so that `rhs` can read the start

    def prepare(self, graph: Graph) -> dict[str, Tensor]:
        nodes, component = graph.num_nodes, torch.from_numpy(components(graph)).to(graph.device)
        mask = graph.node[self.trusted] != 0 if self.trusted else torch.ones_like(graph.degree)
        if mask.numel() != nodes:
            raise InputError(f"The mask {self.trusted!r} has shape {list(mask.shape)}. Give one value for each node.")
        mask = mask.reshape(nodes, 1).to(graph.degree)
        share = mask / torch.zeros_like(mask).index_add(0, component, mask)[component].clamp(min=1)
        return super().prepare(graph) | {"component": component, "trusted": mask, "share": share}

    def rhs(self, t: Tensor, state: Tensor, graph: Graph) -> Tensor:
        u, start = state
        component = graph.prepared["component"]
        means = torch.zeros_like(start).index_add(0, component, graph.prepared["share"] * start)
        source = graph.prepared["trusted"] * (start - means.index_select(0, component))
        return torch.stack([super().rhs(t, u, graph) + self.strength * source, torch.zeros_like(start)])

    def observe(self, state: Tensor) -> Tensor:
        return state[0]
