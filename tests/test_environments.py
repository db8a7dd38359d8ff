"""The library in processes that were started in unusual ways."""

import json
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import dymag_ode as dm

PACKAGE = Path(dm.__file__).parent


def printed(script, home=PACKAGE.parent, **environment):
    """The JSON that the script prints last."""
    environment = os.environ | {"PYTHONPATH": str(home)} | environment
    command = [sys.executable, "-P", "-c", f"import json, networkx as nx, torch, dymag_ode as dm\n{script}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def test_results_are_right_with_numba_switched_off():
    script = """
ring, options = nx.cycle_graph(300), dict(times=1, hops=2, moments=1)
rate = torch.tensor(1.0, requires_grad=True)
heat = dm.node_features(ring, dm.Heat(rate), laplacian="combinatorial", nodes=list(range(40)), **options)[0, 0, 0, 1, 0]
sprott = dm.solve(nx.cycle_graph(20), dm.Sprott(0.25, "weights"), torch.arange(20.0) / 20, times=1, dtype="float64").u
print(json.dumps([heat.item(), torch.autograd.grad(heat, rate)[0].item(), sprott.flatten().tolist()]))
"""
    heat, slope, sprott = printed(script, NUMBA_DISABLE_JIT="1")
    laplacian, near = nx.laplacian_matrix(nx.cycle_graph(300)).toarray(), [-2, -1, 0, 1, 2]
    response = expm(-laplacian)[0]
    assert [heat, slope] == pytest.approx([response[near].sum(), -(laplacian @ response)[near].sum()], rel=2e-3)
    adjacency = nx.to_numpy_array(nx.cycle_graph(20))
    exact = solve_ivp(lambda t, u: np.tanh(adjacency @ u) - u / 4, (0, 1), np.arange(20) / 20, rtol=1e-9).y[:, -1]
    assert sprott == pytest.approx(exact, abs=1e-3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_forked_workers_compute_after_their_parent_has():
    script = """
import multiprocessing
from torch_geometric.loader import DataLoader

def total(nodes):
    return dm.node_features(nx.cycle_graph(nodes), "heat").sum().item()

class Totals(torch.utils.data.Dataset):
    __len__, __getitem__ = lambda self: 1, lambda self, index: total(300)

torch.set_num_threads(2)
own = total(300)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pooled = pool.apply_async(total, [300]).get(60)
(loaded,) = DataLoader(Totals(), num_workers=1, multiprocessing_context="fork", timeout=60)
print(json.dumps([own, pooled, loaded.item(), torch.get_num_threads()]))
"""
    own, pooled, loaded, threads = printed(script)
    assert [pooled, loaded] == pytest.approx([own, own]) and threads == 2
