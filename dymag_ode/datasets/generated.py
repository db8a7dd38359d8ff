"""Generate the paper's two synthetic tasks, which ask for the parameter of a random graph."""

from collections.abc import Callable

import numpy as np
import torch
from torch_geometric.data import Data

from dymag_ode.datasets.dataset import Dataset
from dymag_ode.datasets.target import Task, encode_target
from dymag_ode.errors import SettingError
from dymag_ode.graph.memory import require_memory

MAX_BLOCKS = 10


def _erdos_renyi(nodes: int, random: np.random.Generator) -> tuple[float, np.ndarray | float]:
    p = random.uniform(0.05, 0.5)
    return p, p


def _block_model(nodes: int, random: np.random.Generator) -> tuple[float, np.ndarray | float]:
    if nodes < MAX_BLOCKS:
        raise SettingError(f"data.num_nodes is {nodes}, too few for up to {MAX_BLOCKS} blocks. Raise it.")
    blocks = int(random.integers(2, MAX_BLOCKS + 1))
    block = np.arange(nodes) * blocks // nodes
    return blocks, np.where(block[:, None] == block, random.uniform(0.5, 0.9), random.uniform(0.02, 0.1))


# A task's name: its target's name, and a draw of that target with each pair's probability of an edge.
GENERATED: dict[str, tuple[str, Callable[[int, np.random.Generator], tuple[float, np.ndarray | float]]]] = {
    "er_probability": ("p", _erdos_renyi),
    "sbm_blocks": ("blocks", _block_model),
}


def generate(
    name: str, graphs: int, nodes: int, seed: int, task: Task | None = None, fixed: float | None = None
) -> Dataset:
    """Random graphs, each with its parameter as the target, unless that is `fixed`."""
    # Up to half of all pairs are arcs of 16 bytes, and a draw holds a few dense matrices.
    size = (8 * graphs + 32) * nodes**2 + 2000 * graphs
    require_memory(size, f"{graphs:,} graphs of {nodes:,} nodes", "Lower data.num_graphs or data.num_nodes.")
    target_name, draw = GENERATED[name]
    random = np.random.default_rng(seed)
    made, parameters = [], []
    for _ in range(graphs):
        parameter, probability = draw(nodes, random) if fixed is None else (fixed, fixed)
        upper = np.triu(random.random((nodes, nodes)) < probability, 1)
        made.append(Data(edge_index=torch.from_numpy(np.stack((upper | upper.T).nonzero())), num_nodes=nodes))
        parameters.append([parameter])
    target, values = encode_target(np.array(parameters), [target_name], task or "regression")
    return Dataset(name, made, "graph", target, values, list(map(str, range(graphs))))
