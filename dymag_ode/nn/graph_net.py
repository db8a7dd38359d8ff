"""Graph Nets (Battaglia et al. 2018) on PyG's `MetaLayer`: a state for each arc, each node and each graph."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch_geometric.nn import MetaLayer
from torch_geometric.utils import scatter

from dymag_ode.errors import InputError
from dymag_ode.graph.graph import Graph
from dymag_ode.nn.messages import States


class _Update(nn.Module):
    """A residual MLP of a state and what it receives."""

    parts = 4

    def __init__(self, width: int, dropout: float, pooling: str) -> None:
        super().__init__()
        self.pooling = pooling
        layers = nn.Linear(self.parts * width, width), nn.LayerNorm(width), nn.LeakyReLU(), nn.Dropout(dropout)
        self.mlp = nn.Sequential(*layers, nn.Linear(width, width))

    def updated(self, state: Tensor, *received: Tensor) -> Tensor:
        return state + self.mlp(torch.cat([state, *received], 1))

    def pooled(self, values: Tensor, index: Tensor, like: Tensor) -> Tensor:
        return scatter(values, index, 0, len(like), self.pooling)


class _EdgeUpdate(_Update):
    def forward(self, src: Tensor, dst: Tensor, arc: Tensor, whole: Tensor, batch: Tensor) -> Tensor:
        return self.updated(arc, src, dst, whole[batch])


class _NodeUpdate(_Update):
    """It reads its neighbours too, so that messages still pass when arcs are not updated."""

    def forward(self, x: Tensor, index: Tensor, arc: Tensor, whole: Tensor, batch: Tensor) -> Tensor:
        return self.updated(x, self.pooled(arc, index[1], x), self.pooled(x[index[0]], index[1], x), whole[batch])


class _GlobalUpdate(_Update):
    parts = 3

    def forward(self, x: Tensor, index: Tensor, arc: Tensor, whole: Tensor, batch: Tensor) -> Tensor:
        return self.updated(whole, self.pooled(x, batch, whole), self.pooled(arc, batch[index[1]], whole))


class GraphNet(nn.Module):
    """An arc starts from its weight and its `edge_attr`, if there is one, and a graph from zero."""

    def __init__(self, width: int, depth: int, dropout: float, pooling: str, updates: Sequence[str]) -> None:
        super().__init__()
        self.embed_node, self.embed_arc = nn.LazyLinear(width), nn.LazyLinear(width)
        kinds = {"edge": _EdgeUpdate, "node": _NodeUpdate, "global": _GlobalUpdate}
        self.layers = nn.ModuleList(
            MetaLayer(*(kind(width, dropout, pooling) if name in updates else None for name, kind in kinds.items()))
            for _ in range(depth)
        )

    def _arc_inputs(self, graph: Graph) -> Tensor:
        given = [graph.weight.asinh(), *([graph.edge["edge_attr"]] if "edge_attr" in graph.edge else [])]
        inputs = torch.column_stack(given).float()
        if not inputs.isfinite().all():
            raise InputError("edge_attr holds a value that is not finite. Fill it in, or delete the attribute.")
        known = inputs.shape[1] if nn.parameter.is_lazy(self.embed_arc.weight) else self.embed_arc.weight.shape[1]
        if known not in (1, inputs.shape[1]) and graph.num_arcs:
            raise InputError(
                f"The model reads {known - 1} columns of edge_attr, but these graphs have {inputs.shape[1] - 1}. "
                "Give graphs like those that it was trained on."
            )
        return inputs[:, :known] if graph.num_arcs else inputs.new_zeros(0, known)

    def forward(self, x: Tensor, graph: Graph) -> States:
        x, arc = self.embed_node(x), self.embed_arc(self._arc_inputs(graph))
        index, batch = torch.stack([graph.src, graph.dst]), torch.from_numpy(graph.membership).to(x.device)
        whole = x.new_zeros(graph.num_graphs, x.shape[1])
        for layer in self.layers:
            x, arc, whole = layer(x, index, arc, whole, batch)
        return States(x, arc, whole)
