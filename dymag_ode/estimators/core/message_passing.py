"""Models that pass messages between nodes, and then read out nodes, edges or graphs."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable
from dymag_ode.estimators.core.scaled import ScaledEstimator
from dymag_ode.estimators.core.settings import MessagePassingSettings, ModelSettings
from dymag_ode.estimators.core.trainer import Cycle, train_network
from dymag_ode.features.sources import edge_ends, edge_rows, row_owners
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index
from dymag_ode.nn.messages import States
from dymag_ode.nn.mlp import mlp

# Outside training, graphs are taken in groups of about this many nodes and arcs.
_GROUP = 2**18


class MessagePassing(ScaledEstimator):
    """A subclass writes `make_layers`."""

    Settings: ClassVar[type[ModelSettings]] = MessagePassingSettings
    default_inputs = ("attributes", "degree")
    trains_by_steps = True
    sizes: Tensor  # a training graph's mean number of nodes and of arcs, which keep sums near one

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.head = mlp(self.settings.hidden, self.settings.dropout, self.target.width)
        self.trunk = self.make_layers()
        self.register_buffer("sizes", torch.ones(2))

    @abstractmethod
    def make_layers(self) -> nn.Module:
        """A module from the nodes' inputs and a `Graph` to `States`."""

    def make_inputs(self) -> InputTable:
        return InputTable(self.features, self.settings.inputs, "node")

    def fit_inputs(self, graphs: GraphStore, train: np.ndarray) -> None:
        graph = graphs.graph(self.features)
        if self.level == "graph":
            counts = np.diff(graph.ptr)[train], np.diff(graph.pattern.indptr[graph.ptr])[train]
            self.sizes.copy_(torch.tensor(np.mean(counts, 1)).clamp(min=1))
            self.inputs.fit(graphs, graph.nodes_of(train))
        else:
            self.inputs.fit(graphs, train if self.level == "node" else np.unique(edge_ends(graph)[train]))

    def node_inputs(self, graphs: GraphStore) -> tuple[Graph, Tensor]:
        """What the layers read: the union of the graphs, and a row for each of its nodes."""
        return graphs.graph(self.features), self.inputs.table(graphs)

    def poolings(self) -> tuple[str, ...]:
        """The ways in which a graph's nodes are pooled for the head."""
        return (self.settings.pooling,)

    def cycle(self, data: TrainingData) -> Cycle | None:
        """None trains at a constant rate, until the validation rows stop it."""
        return None

    def learn(self, data: TrainingData, targets: Tensor) -> None:
        network = _OnRows(self, data.graphs)
        train_network(self, network, data, targets, None if self.level == "graph" else network.owners, self.cycle(data))

    def outputs(self, graphs: GraphStore, rows: np.ndarray) -> Tensor:
        return _OnRows(self, graphs).eval()(torch.from_numpy(rows))

    def embed(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        """What the head reads."""
        network = _OnRows(self, graphs).eval()
        network.head = nn.Sequential()
        return network(torch.from_numpy(rows)).numpy()


class _OnRows(nn.Module):
    """From row numbers to outputs, through the graphs that hold those rows."""

    table: Tensor
    flips: Tensor

    def __init__(self, model: MessagePassing, graphs: GraphStore) -> None:
        super().__init__()
        self.trunk, self.head, self.sizes = model.trunk, model.head, model.sizes.tolist()
        graph, table = model.node_inputs(graphs)
        self.level, self.poolings, self.graph = model.level, model.poolings(), graph
        self.register_buffer("table", table)
        self.register_buffer("flips", model.inputs.mask("laplacian"))
        self.ends = edge_ends(graph) if self.level == "edge" else np.arange(graph.num_nodes)[:, None]
        self.owners = row_owners(graph, self.level)

    def forward(self, rows: Tensor) -> Tensor:
        wanted = rows.cpu().numpy()
        chosen, place = np.unique(self.owners[wanted], return_inverse=True)
        load = np.diff(self.graph.ptr + self.graph.pattern.indptr[self.graph.ptr])[chosen]
        if self.training or load.sum() <= _GROUP:
            return self._outputs(wanted)
        group = (load.cumsum() // _GROUP)[place]
        outputs = torch.cat([self._outputs(wanted[group == each]) for each in np.unique(group)])
        return outputs[np.argsort(group, kind="stable").argsort()]

    def _outputs(self, rows: Index) -> Tensor:
        chosen, place = np.unique(self.owners[rows], return_inverse=True)
        nodes = self.graph.nodes_of(chosen)
        part, x = self.graph.select(chosen).to(self.table.device, torch.float32), self.table[nodes]
        if self.training and self.flips.any():  # an eigenvector's sign is arbitrary, and must not be learned
            flipped = self.flips & (torch.rand(len(chosen), len(self.flips), device=x.device) < 0.5)
            x = torch.where(flipped[part.membership], -x, x)
        states = self.trunk(x, part)
        if self.level == "graph":
            return self.head(self._of_graphs(states, part)[place])
        ends = np.searchsorted(nodes, self.ends[rows])
        return self.head(states.node[ends[:, 0]] if self.level == "node" else _of_edges(states, part, ends))

    def _of_graphs(self, states: States, graph: Graph) -> Tensor:
        batch: Any = torch.from_numpy(graph.membership).to(graph.device)
        parts = [
            scatter(values, index, 0, graph.num_graphs, pooling) / (size if pooling == "sum" else 1)
            for pooling in self.poolings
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
