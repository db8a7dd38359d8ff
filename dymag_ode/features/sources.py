"""Say where the dynamics start: at nodes, or at both nodes of edges."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.errors import InputError
from dymag_ode.features.options import Level
from dymag_ode.graph.attributes import as_tensor
from dymag_ode.graph.blocks import SourceBlock
from dymag_ode.graph.graph import Graph
from dymag_ode.graph.pattern import Index
from dymag_ode.integrate.direct import InitialCondition


@dataclass(frozen=True)
class Sources:
    """Source s starts with the value `amplitude[s, e]` at each node `nodes[s, e]`, and zero elsewhere. None is one."""

    nodes: Index  # [sources, 1 or 2]
    amplitude: Tensor | None = None
    velocity: Tensor | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, members: Index) -> Sources:
        if self.amplitude is None and self.velocity is None:
            return Sources(self.nodes.take(members, 0))
        picked = (None if part is None else part[torch.from_numpy(members)] for part in (self.amplitude, self.velocity))
        return Sources(self.nodes[members], *picked)

    @property
    def needs_gradient(self) -> bool:
        parts = self.amplitude, self.velocity
        return torch.is_grad_enabled() and any(part is not None and part.requires_grad for part in parts)

    def sizes(self) -> np.ndarray:
        """Each source's largest starting value, `[sources]`."""
        if self.amplitude is None:
            return np.ones(len(self))
        parts = [self.amplitude] if self.velocity is None else [self.amplitude, self.velocity]
        return torch.cat(parts, 1).abs().amax(1).numpy(force=True)

    def start(self, parts: Index, block: SourceBlock, device: torch.device) -> InitialCondition:
        """The block's sources, each in its column, on the block's nodes. `parts` is what `pack` was given."""
        part, shape = self[block.members], (len(block.nodes), block.width)
        rows = np.searchsorted(block.nodes, part.nodes)
        slots = torch.from_numpy(rows * block.width + block.columns[:, None]).flatten().to(device)

        def spread(values: Tensor) -> Tensor:
            values = values.flatten().to(device)
            return values.new_zeros(shape[0] * shape[1]).index_add(0, slots, values).view(shape)

        if part.amplitude is None:
            return InitialCondition(spread(torch.ones(len(slots))))
        labels, owner = np.unique(parts[block.nodes], return_inverse=True)
        table = np.zeros((len(labels), block.width))
        table[owner[rows[:, 0]], block.columns] = part.sizes()
        size = torch.from_numpy(np.where(table > 0, table, 1)).to(device)[owner if len(labels) > 1 else [0]]
        return InitialCondition(spread(part.amplitude), None if part.velocity is None else spread(part.velocity), size)


def _picked(rows: Any, count: int, name: str) -> Index:
    """The rows, out of `count`, that a list of indices or a mask picks."""
    index = as_tensor(rows, name).numpy(force=True)
    if index.dtype == bool and index.shape == (count,):
        index = np.flatnonzero(index)
    if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
        raise InputError(
            f"{name} is {index.dtype} of shape {list(index.shape)}. Give a flat list of indices, or a mask of "
            f"length {count}."
        )
    if (outside := (index < 0) | (index >= count)).any():
        raise InputError(f"{name} holds {index[outside][0]}, which is out of range: there are {count} {name}.")
    return index.astype(np.int64)


def picked_nodes(graph: Graph, nodes: Any = None) -> Index:
    """The nodes that a list of indices or a mask picks, `[nodes, 1]`. None picks all."""
    return (np.arange(graph.num_nodes) if nodes is None else _picked(nodes, graph.num_nodes, "nodes"))[:, None]


def edge_rows(graph: Graph, pairs: Index) -> Index:
    """For pairs of nodes `[count, 2]`, either way round, their rows in `edge_ends`; −1 where there is no edge."""
    keys, wanted = (each @ [graph.num_nodes, 1] for each in (edge_ends(graph), np.sort(pairs, 1)))
    rows = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[rows] == wanted, rows, -1)


def edge_ends(graph: Graph, edges: Any = None) -> Index:
    """`[edges, 2]`: each undirected edge once, as i < j, sorted. Do not change it in place."""
    pairs = graph.hops.upper
    return pairs if edges is None else pairs[_picked(edges, len(pairs), "edges")]


def row_owners(graph: Graph, level: Level) -> Index:
    """The graph that each row of a level belongs to."""
    if level == "graph":
        return np.arange(graph.num_graphs)
    return graph.membership if level == "node" else graph.membership[edge_ends(graph)[:, 0]]
