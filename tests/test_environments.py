"""The library in processes that were started in unusual ways."""

import ast
import json
import os
import shutil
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


def test_runs_and_computed_targets_work_where_no_cache_can_be_written(tmp_path):
    """A file stands where each cache folder would be made, which stops root too."""
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list(tmp_path.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    script = f"""
from dymag_ode.cli import main
from dymag_ode.datasets.targets.curvature import edge_curvature
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.options import GraphOptions

settings = "data.num_graphs=20 data.num_nodes=10 features.times=1 training.folds=2 training.epochs=1"
overrides = [f"--set={{each}}" for each in settings.split()]
main(["run", "--out", {str(tmp_path / "run")!r}, *overrides], standalone_mode=False)
print(json.dumps([dm.__file__, edge_curvature(as_graph(nx.complete_graph(3), GraphOptions())).tolist()]))
"""
    folders = ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR")
    file, curvature = printed(script, tmp_path, NUMBA_OPT="0", **dict.fromkeys(folders, str(home)))
    assert Path(file).is_relative_to(tmp_path) and (tmp_path / "run" / "metrics.json").is_file()
    assert curvature == pytest.approx([0.75] * 3) and not list(tmp_path.rglob("*.nbi"))


def test_every_text_file_is_opened_with_a_stated_encoding():
    """The default is the locale's, which differs between machines."""
    unstated = []
    for path in PACKAGE.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
                needed = {"read_text": 1, "write_text": 2}.get(call.func.attr, 0)
                if len(call.args) + len(call.keywords) < needed:
                    unstated.append(f"{path.name}:{call.lineno}")
    assert not unstated
