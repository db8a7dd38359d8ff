"""Models that pass messages between nodes, and then read out nodes, edges or graphs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import Picked
from dymag_ode.estimators.core.on_table import FrozenModel
from dymag_ode.estimators.core.trainer import fit
from dymag_ode.features.options import Level
from dymag_ode.features.sources import edge_ends, edge_rows
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index
from dymag_ode.nn.graph_net import GraphNet
from dymag_ode.nn.messages import Convolutions, Diffusion, States

_TRUNKS = {"graph_net": GraphNet, "grand": Diffusion, "grand_pp": Diffusion}
# Outside training, graphs are taken in groups of about this many nodes and arcs.
_GROUP = 2**18


class PassingModel(FrozenModel):
    sizes: Tensor  # a training graph's mean number of nodes and of arcs, which keep sums near one

    def input_level(self) -> Level:
        return "node"

    def build(self) -> None:
        super().build()
        self.trunk = _TRUNKS.get(self.config.name, Convolutions)(self.config)
        self.register_buffer("sizes", torch.ones(2))

    def start(self, items: GraphStore, train: np.ndarray) -> None:
        graph = items.graph(self.features)
        if self.level == "graph":
            counts = np.diff(graph.ptr)[train], np.diff(graph.pattern.indptr[graph.ptr])[train]
            self.sizes.copy_(torch.tensor(np.mean(counts, 1)).clamp(min=1))
            self.inputs.fit(items, graph.nodes_of(train))
        else:
            self.inputs.fit(items, train if self.level == "node" else np.unique(edge_ends(graph)[train]))

    def learn(self, lesson: TrainingData) -> None:
        network = _OnRows(self, lesson.items)
        fit(self, network, lesson, None if self.level == "graph" else network.owners)

    def outputs(self, items: GraphStore, rows: Picked) -> Tensor:
        network = _OnRows(self, items).eval()
        return network(torch.from_numpy(np.arange(len(network.owners)) if rows is None else rows))


class _OnRows(nn.Module):
    """From row numbers to outputs, through the graphs that hold those rows."""

    table: Tensor
    flips: Tensor

    def __init__(self, model: PassingModel, items: GraphStore) -> None:
        super().__init__()
        self.trunk, self.head, self.sizes = model.trunk, model.head, model.sizes.tolist()
        self.level, self.pooling, self.graph = model.level, model.config.pooling, items.graph(model.features)
        self.register_buffer("table", model.inputs.table(items))
        self.register_buffer("flips", model.inputs.mask("laplacian"))
        graph = self.graph
        self.ends = edge_ends(graph) if self.level == "edge" else np.arange(graph.num_nodes)[:, None]
        self.owners = np.arange(graph.num_graphs) if self.level == "graph" else graph.membership[self.ends[:, 0]]

    def forward(self, rows: Tensor) -> Tensor:
        wanted = rows.cpu().numpy()
        graphs, place = np.unique(self.owners[wanted], return_inverse=True)
        load = np.diff(self.graph.ptr + self.graph.pattern.indptr[self.graph.ptr])[graphs]
        if self.training or load.sum() <= _GROUP:
            return self._outputs(wanted)
        group = (load.cumsum() // _GROUP)[place]
        outputs = torch.cat([self._outputs(wanted[group == each]) for each in np.unique(group)])
        return outputs[np.argsort(group, kind="stable").argsort()]

    def _outputs(self, rows: Index) -> Tensor:
        graphs, place = np.unique(self.owners[rows], return_inverse=True)
        nodes = self.graph.nodes_of(graphs)
        part, x = self.graph.select(graphs).to(self.table.device, torch.float32), self.table[nodes]
        if self.training and self.flips.any():  # an eigenvector's sign is arbitrary, and must not be learned
            flipped = self.flips & (torch.rand(len(graphs), len(self.flips), device=x.device) < 0.5)
            x = torch.where(flipped[part.membership], -x, x)
        states = self.trunk(x, part)
        if self.level == "graph":
            return self.head(self._of_graphs(states, part)[place])
        ends = np.searchsorted(nodes, self.ends[rows])
        return self.head(states.node[ends[:, 0]] if self.level == "node" else _of_edges(states, part, ends))

    def _of_graphs(self, states: States, graph: Graph) -> Tensor:
        batch: Any = torch.from_numpy(graph.membership).to(graph.device)
        parts = [
            scatter(values, index, 0, graph.num_graphs, self.pooling) / (size if self.pooling == "sum" else 1)
            for values, index, size in zip(states[:2], (batch, batch[graph.dst]), self.sizes, strict=True)
            if values is not None
        ]
        return torch.cat(parts if states.whole is None else [*parts, states.whole], 1)


def _of_edges(states: States, graph: Graph, ends: Index) -> Tensor:
    """The same for (i, j) as for (j, i)."""
    first, second = states.node[ends[:, 0]], states.node[ends[:, 1]]
    parts = [first + second, first * second]
    if states.arc is not None:
        edge = edge_rows(graph, np.stack([graph.pattern.src, graph.pattern.dst], 1))[graph.order.entries]
        sums = scatter(states.arc, torch.from_numpy(edge + 1).to(graph.device))  # row 0 takes the self-loops
        parts.append(sums[edge_rows(graph, ends) + 1])
    return torch.cat(parts, 1)
