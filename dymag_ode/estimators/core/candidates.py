"""Which models `auto` tries, by the data's size and level and never by its name."""

import numpy as np

from dymag_ode.datasets.dataset import Split
from dymag_ode.estimators.core.attributes import holds_atoms
from dymag_ode.estimators.core.flowing import layer_work
from dymag_ode.features.options import Level
from dymag_ode.graph.graph import Graph

# With fewer training rows than these, a network adds nothing to the kernels.
_NET_GRAPHS, _NET_NODES = 1800, 1000
_NET_WORK = 200_000  # of one graph, which every step passes over whole
_MLP_ROWS, _MLP_WORK = 20_000, 2e9  # the second is nodes times arcs, since its features take a solve from each node
_MLP_VALIDATION = 10  # fewer rows cannot both stop it and weigh it


def suitable_candidates(graph: Graph, level: Level, split: Split) -> dict[str, float]:
    """Each candidate, with the weight that it is expected to get. The first one's embedding is the blend's."""
    rows, nodes, arcs = len(split.train), np.diff(graph.ptr), np.diff(graph.pattern.indptr[graph.ptr])
    priors = {"waveform_kernel": 1.0}
    if rows >= (_NET_GRAPHS if level == "graph" else _NET_NODES) and layer_work(graph).max() <= _NET_WORK:
        priors["waveform_net"] = 0.8 if level == "graph" else 1.5
    if level == "graph" and holds_atoms(graph):  # on molecules the others get no weight, and would double the time
        return priors
    priors["waveform_trees"] = 0.3 if level == "graph" else 0.5
    is_affordable = rows <= _MLP_ROWS and nodes @ (nodes + arcs) <= _MLP_WORK
    if is_affordable and len(split.validation) >= _MLP_VALIDATION and graph.has_known_spectrum and not graph.negative:
        priors["mlp"] = 0.1
    return priors
