"""The cost of a training step of `WaveformConv`, beside PyG's `ChebConv` and `GCNConv`, on one thread.

    python -m experiments.convolution --data-root DIR

DIR holds planetoid/Cora and molecules/Lipophilicity.csv. A step is one layer's forward and backward pass and an Adam
update. Molecules come 128 at a time, in a batch that the layer has not seen.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import ChebConv, GCNConv

import dymag_ode as dm

# Five snapshots of the wave are a Chebyshev series of ten terms, so ChebConv is measured with both numbers.
LAYERS: dict[str, Callable[[int, int], nn.Module]] = {
    "WaveformConv": lambda before, after: dm.WaveformConv(before, after, "wave", times=5),
    "learning its times": lambda before, after: dm.WaveformConv(before, after, "wave", times=5, learn=["times"]),
    "ChebConv, K = 5": lambda before, after: ChebConv(before, after, K=5),
    "ChebConv, K = 10": lambda before, after: ChebConv(before, after, K=10),
    "GCNConv": GCNConv,
}


def step_milliseconds(graphs: Sequence[Data], before: int, after: int, steps: int) -> dict[str, float]:
    """Each layer's median CPU time. The layers take turns, so that a busy spell falls on them all."""
    layers = {name: make(before, after) for name, make in LAYERS.items()}
    optimisers = {name: torch.optim.Adam(layer.parameters()) for name, layer in layers.items()}
    seconds: dict[str, list[float]] = {name: [] for name in layers}
    for step in range(steps + 1):
        graph = graphs[step % len(graphs)]
        x = torch.randn(graph.num_nodes, before, requires_grad=before == after)  # a hidden layer passes a gradient on
        for name, layer in layers.items():
            edge_index = graph.edge_index if len(graphs) == 1 else graph.edge_index.clone()
            start = time.process_time()
            optimisers[name].zero_grad()
            layer(x, edge_index).square().mean().backward()
            optimisers[name].step()
            seconds[name].append(time.process_time() - start)
    return {name: 1000 * float(np.median(each[1:])) for name, each in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-root", type=Path, metavar="DIR", required=True)
    root = parser.parse_args().data_root
    torch.set_num_threads(1)
    cora = [Planetoid(root / "planetoid", "Cora")[0]]
    molecules = dm.read_graphs(root / "molecules" / "Lipophilicity.csv")
    batches = [Batch.from_data_list(molecules[first : first + 128]) for first in range(0, 31 * 128, 128)]
    print(f"| Milliseconds a step | {' | '.join(LAYERS)} |\n|{'---|' * (len(LAYERS) + 1)}")
    for name, graphs, before, after, steps in [
        ("Cora", cora, 64, 64, 30),
        ("Cora", cora, 1433, 16, 5),
        ("128 molecules", batches, 64, 64, 30),
        ("128 molecules", batches, 16, 16, 30),
    ]:
        times = step_milliseconds(graphs, before, after, steps)
        print(f"| {name}, {before:,} to {after} channels | {' | '.join(f'{each:.1f}' for each in times.values())} |")


if __name__ == "__main__":
    main()
