"""GRAND inside a plain PyG model, trained by the adjoint on Cora's public split.

    python -m experiments.grand_cora --data-root DIR

Each seed's test accuracy is read once, at the epoch with the best validation accuracy.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Data

import dymag_ode as dm
from dymag_ode.datasets.named import load_named


class Network(nn.Module):
    def __init__(self, inputs: int, classes: int, width: int = 64, time: float = 8.0) -> None:
        super().__init__()
        self.encode, self.decode, self.time = nn.Linear(inputs, width), nn.Linear(width, classes), time
        self.field = dm.Grand(width, heads=2, width=4, attend="x")
        self.solver = dm.Solver(rtol=1e-3, atol=1e-4, adjoint=True)

    def forward(self, data: Data) -> Tensor:
        words = data.x  # sparse
        kept = functional.dropout(words.values(), 0.8, self.training)
        x = torch.sparse_coo_tensor(words.indices(), kept, words.shape, check_invariants=False) @ self.encode.weight.T
        graph = Data(x=x + self.encode.bias, edge_index=data.edge_index)
        u = dm.solve(graph, self.field, "x", times=[self.time], solver=self.solver, check=None).u[0]
        return self.decode(functional.dropout(u.relu(), 0.5, self.training))


@torch.no_grad()
def accuracy(network: Network, data: Data, mask: Tensor) -> float:
    return (network.eval()(data).argmax(1) == data.y)[mask].float().mean().item()


def trained(data: Data, seed: int, epochs: int) -> tuple[float, Network]:
    torch.manual_seed(seed)
    network = Network(data.num_features, int(data.y.max()) + 1)
    optimiser, best = torch.optim.Adam(network.parameters(), 0.01, weight_decay=5e-3), (-1.0, network)
    for _ in range(epochs):
        optimiser.zero_grad()
        functional.cross_entropy(network.train()(data)[data.train_mask], data.y[data.train_mask]).backward()
        optimiser.step()
        if (score := accuracy(network, data, data.val_mask)) > best[0]:
            best = score, copy.deepcopy(network)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data-root", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=100)
    arguments = parser.parse_args()
    data, scores = load_named("Cora", arguments.data_root).graphs[0], []
    data.x = data.x.to_sparse()
    for seed in range(arguments.seeds):
        validation, network = trained(data, seed, arguments.epochs)
        scores.append(accuracy(network, data, data.test_mask))
        print(f"Seed {seed}: validation {validation:.3f}, test {scores[-1]:.3f}", flush=True)
    print(f"Test accuracy {np.mean(scores):.3f} ± {np.std(scores):.3f}")


if __name__ == "__main__":
    main()
