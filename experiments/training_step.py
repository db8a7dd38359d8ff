"""One training step of a user's field, forward and backward, beside torchdiffeq.

    python -m experiments.training_step [--compile]

Each side takes the loosest rtol of 1e-2, 1e-3, ... whose gradient is right to 1e-3, and no check. "Default" is
`dm.solve` with its own tolerance and its check, averaged over the first 20 steps.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import networkx as nx
import torch
from torch import Tensor, nn
from torchdiffeq import odeint

import dymag_ode as dm
from experiments.measure import best_time
from experiments.speed import FAMILIES, as_data, shuffled

TIMES = torch.linspace(0, 4, 9)


class Reaction(dm.ODEFunc):
    """Diffusion, and a small network at each node."""

    mixes_columns = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(channels, channels), nn.SiLU(), nn.Linear(channels, channels))

    def rhs(self, t: Tensor, state: Tensor, graph: Any) -> Tensor:
        return self.network(state) - graph.laplacian(state)


class SymmetricProduct(torch.autograd.Function):
    """Spares torchdiffeq the transpose in torch's own backward pass."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, u: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix @ u

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix @ grad


def row(graph: nx.Graph, channels: int, compiles: bool) -> list[float]:
    """Seconds a step: torchdiffeq's, ours, our default's and, if asked for, ours compiled."""
    torch.manual_seed(0)
    matrix, field, u0 = shuffled(graph), Reaction(channels), torch.randn(len(graph), channels)
    data, entries = as_data(matrix), nx.normalized_laplacian_matrix(nx.from_scipy_sparse_array(matrix))
    laplacian = torch.sparse_csr_tensor(entries.indptr, entries.indices, entries.data, entries.shape).float()
    plain = SimpleNamespace(laplacian=partial(SymmetricProduct.apply, laplacian))

    def gradient(u: Tensor) -> Tensor:
        return torch.cat([each.flatten() for each in torch.autograd.grad(u.square().mean(), [*field.parameters()])])

    def theirs(rtol: float) -> Tensor:
        return gradient(odeint(partial(field.rhs, graph=plain), u0, TIMES, rtol=rtol, atol=rtol / 10))

    def ours(rtol: float, compile: bool = False) -> Tensor:
        solver = dm.Solver(rtol=rtol, atol=rtol / 10, compile=compile)
        return gradient(dm.solve(data, field, u0, times=TIMES, solver=solver, check=None).u)

    def cheapest(step: Callable[[float], Tensor]) -> float:
        rtol = next(10.0**-power for power in range(2, 7) if (step(10.0**-power) - exact).norm() <= 1e-3 * exact.norm())
        return best_time(partial(step, rtol), 5)[0]

    exact, start = theirs(1e-6), time.perf_counter()
    for _ in range(20):
        gradient(dm.solve(data, field, u0, times=TIMES).u)
    default = (time.perf_counter() - start) / 20
    return [cheapest(theirs), cheapest(ours), default, *([cheapest(partial(ours, compile=True))] if compiles else [])]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="+", default=[400, 4000])
    parser.add_argument("--channels", type=int, default=16)
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args(argv)
    warnings.filterwarnings("ignore", "Sparse")
    dm.solve(nx.path_graph(20), Reaction(2), torch.ones(20, 2)).u.sum().backward()  # loads the kernels
    print("| Graph | Nodes | torchdiffeq | Ours | Default |" + " Compiled |" * arguments.compile)
    print("|---" * (5 + arguments.compile) + "|")
    for name in ("Mesh", "Clustered"):
        for nodes in arguments.nodes:
            seconds = row(graph := FAMILIES[name](nodes), arguments.channels, arguments.compile)
            print(
                f"| {name} | {len(graph):,} | {' | '.join(f'{each * 1e3:,.0f} ms' for each in seconds)} |", flush=True
            )


if __name__ == "__main__":
    main()
