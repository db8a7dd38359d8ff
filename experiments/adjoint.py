"""Our adjoint beside backpropagation and torchdiffeq's `odeint_adjoint`, as the number of steps grows.

    python -m experiments.adjoint

Heat runs to t = 2 under the combinatorial Laplacian of a grid, from random starts, with a cap on the step that sets
the number of steps. The gradient is that of Σ u(2)² by the diffusivity, and the exact one is from `eigh`.
"""

import argparse
import time
from collections.abc import Callable

import networkx as nx
import numpy as np
import torch
from torchdiffeq import odeint_adjoint

import dymag_ode as dm
from experiments.measure import extra_memory, isolated

END = 2.0


def problem(side: int, columns: int) -> tuple[nx.Graph, torch.Tensor]:
    return nx.grid_2d_graph(side, side), torch.from_numpy(np.random.default_rng(0).normal(size=(side**2, columns)))


def exact(side: int, columns: int) -> float:
    graph, u0 = problem(side, columns)
    values, vectors = np.linalg.eigh(nx.laplacian_matrix(graph).toarray())
    return float((-2 * END * values * np.exp(-2 * END * values) * ((vectors.T @ u0.numpy()) ** 2).sum(1)).sum())


def gradient(method: str, steps: int, side: int, columns: int) -> Callable[[], float]:
    (graph, u0), rate = problem(side, columns), torch.nn.Parameter(torch.tensor(1.0))
    field, tolerances = dm.Heat(rate), {"rtol": 1e-4, "atol": 1e-6}

    def run() -> float:
        if method == "odeint_adjoint":
            bound, options = field.on(graph, "combinatorial"), {"step_t": torch.linspace(0, END, steps + 1)[1:-1]}
            u = odeint_adjoint(bound, u0.float(), torch.tensor([0, END]), options=options, **tolerances)
        else:
            solver = dm.Solver(step_size=END / steps, adjoint=method == "adjoint", **tolerances)
            settings = {"solver": solver, "route": "direct", "laplacian": "combinatorial", "check": None}
            u = dm.solve(graph, field, u0, times=[END], **settings).u
        return torch.autograd.grad(u[-1].square().sum(), rate)[0].item()

    return run


def measured(method: str, steps: int, side: int, columns: int) -> tuple[float, float, int]:
    gradient(method, 2, 3, 2)()  # loads the kernels
    run = gradient(method, steps, side, columns)
    with extra_memory() as peak:
        start = time.perf_counter()
        return run(), time.perf_counter() - start, peak()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, nargs="+", default=[20, 200, 1000])
    parser.add_argument("--side", type=int, default=32)
    parser.add_argument("--columns", type=int, default=64)
    arguments = parser.parse_args(argv)
    truth = exact(arguments.side, arguments.columns)
    print("| Steps | Method | Relative error | Peak memory | Time |\n|---|---|---|---|---|")
    for steps in arguments.steps:
        for method in ("backpropagation", "adjoint", "odeint_adjoint"):
            value, seconds, peak = isolated(measured, method, steps, arguments.side, arguments.columns)
            error = abs(value / truth - 1)
            print(f"| {steps:,} | {method} | {error:.0e} | {peak / 1e6:,.0f} MB | {seconds:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
