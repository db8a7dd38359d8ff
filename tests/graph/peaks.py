"""Jobs of some tens of megabytes. As a script, prints each one's peak memory and what the guards allowed for it."""

import ctypes
import gc
import json
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

import dymag_ode as dm
from dymag_ode.graph.convert import as_graph
from dymag_ode.graph.memory import require_memory
from dymag_ode.graph.options import GraphOptions


def rings(nodes, graphs=1, reach=1):
    """Each edge is given in one direction."""
    node = torch.arange(nodes * graphs).repeat(reach)
    step = torch.arange(1, reach + 1).repeat_interleave(nodes * graphs)
    ends = torch.stack([node, node // nodes * nodes + (node + step) % nodes])
    return Data(edge_index=ends, num_nodes=nodes * graphs, batch=torch.arange(nodes * graphs) // nodes)


def converting(share, nodes=30_000, reach=10, weighted=False):
    data = rings(int(share * nodes) + 30, reach=reach)
    data.edge_weight = torch.ones(data.num_edges) if weighted else None
    return lambda: as_graph(data, GraphOptions()).operator


def solving(share, field, entries=40_000, columns=4, times=32, gradient=False, **options):
    graph = as_graph(rings(int(share * entries / columns) + 3), GraphOptions())
    u0 = torch.rand(graph.num_nodes, columns, requires_grad=gradient)

    def job():
        u = dm.solve(graph, field, u0, times=np.linspace(0, 0.5, times + 1)[1:], **options).u
        return gradient and u.abs().sum().backward()

    return job


def series(share, field, **options):
    return lambda: dm.solve(rings(4), field, torch.ones(4), times=np.linspace(0.1, 1, int(share * 5000)), **options)


def features(share, level, field, nodes=10, graphs=400, columns=0, times=32, gradient=False, **options):
    graph = as_graph(rings(nodes, int(share * graphs) + 1) if graphs else rings(int(share * nodes) + 3), GraphOptions())
    if columns:
        options["signal"] = torch.rand(graph.num_nodes, columns, requires_grad=gradient)
    elif gradient:
        field = dm.Heat(torch.tensor(1.0, requires_grad=True))

    def job():
        h = getattr(dm, f"{level}_features")(graph, field, times=np.linspace(0, 0.5, times + 1)[1:], **options)
        return gradient and h.sum().backward()

    return job


JOBS = {
    "edges": converting,
    "weighted edges": partial(converting, weighted=True),
    "chebyshev": partial(solving, field="heat", route="chebyshev"),
    "spectral, wide, float64": partial(solving, field="heat", route="spectral", columns=64, dtype="float64"),
    "complex polynomial": partial(solving, field="schrodinger"),
    "polynomial, gradient": partial(solving, field="heat", gradient=True),
    "direct": partial(solving, field="sprott"),
    "direct, one time": partial(solving, field="sprott", times=1, entries=120_000),
    "direct, wide": partial(solving, field="sprott", columns=256, entries=120_000),
    "direct, unchecked, float64": partial(solving, field="sprott", check=None, dtype="float64"),
    "direct, gradient": partial(solving, field="sprott", check=None, gradient=True),
    "direct, adjoint": partial(solving, field="sprott", check=None, gradient=True, solver=dm.Solver(adjoint=True)),
    "two components": partial(solving, field="wave", route="direct"),
    "two components, unchecked": partial(solving, field="wave", route="direct", check=None),
    "complex state": partial(solving, field="schrodinger", route="direct"),
    "long series": partial(series, field="schrodinger", route="chebyshev"),
    "long series, velocity": partial(series, field="wave", route="chebyshev", velocity=torch.ones(4)),
    "features of nodes, signal, float64": partial(features, level="node", field="heat", columns=8, dtype="float64"),
    "features of nodes, context": partial(features, level="node", field="heat", columns=8, context=True),
    "features of nodes, complex": partial(features, level="node", field="schrodinger"),
    "features of edges, direct": partial(features, level="edge", field="sprott"),
    "features of edges, gradient": partial(features, level="edge", field="heat", columns=2, graphs=200, gradient=True),
    "features of graphs": partial(features, level="graph", field="heat", graphs=1000),
    "features of graphs, gradient": partial(features, level="graph", field="heat", graphs=1000, gradient=True),
    "features of a graph, many times": partial(
        features, level="graph", field="sprott", nodes=60, graphs=0, times=200, hops=2
    ),
    "features of a graph, many hops": partial(
        features, level="graph", field="sprott", nodes=60, graphs=0, hops=200, check=None
    ),
}


def resident(key):
    return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text("ascii"))[1])


def measure():
    """Each module guards its own part of a job, such as the result or a block, so their largest requests add up."""
    allowed, found = Counter(), {}

    def record(module, size, *_, **__):
        allowed[module] = max(allowed[module], size)

    dm.node_features(rings(3), "heat")  # imports every module that has a guard
    for name, module in list(sys.modules.items()):
        if name.startswith("dymag_ode.") and vars(module).get("require_memory") is require_memory:
            module.require_memory = partial(record, name)
    for name, make in JOBS.items():
        torch.manual_seed(0)
        make(0.02)()  # compiles the kernels
        job = make(1)
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        allowed.clear()
        Path("/proc/self/clear_refs").write_text("5", "ascii")  # Linux forgets the earlier peak
        before = resident("VmRSS")
        job()
        found[name] = resident("VmHWM") - before, allowed.total()
    return found


if __name__ == "__main__":
    print(json.dumps(measure()))
