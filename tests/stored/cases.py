"""What is stored in `format1/`: each case's settings, and the graphs that it was given. Paths are from `inputs/`."""

from pathlib import Path

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

import dymag_ode as dm

STORED = Path(__file__).parent / "format1"
INPUTS = STORED / "inputs"


def digraph(size):
    """A one-way ring with a two-way chord, and a self-loop on every third node."""
    graph = nx.cycle_graph(size, nx.DiGraph)
    graph.add_edges_from([(0, 2), (2, 0), *((node, node) for node in range(0, size, 3))])
    return graph


def digraphs():
    return [digraph(size) for size in (4, 7, 9)]


def declared(target):
    """PyG graphs with self-loops and `directed = True`. `target` takes the number of nodes."""
    return [
        Data(edge_index=torch.tensor(list(digraph(size).edges)).T, num_nodes=size, y=target(size), directed=True)
        for size in [*range(4, 12)] * 2
    ]


def sizes():
    return declared(lambda size: torch.tensor([size / 2]))


def parities():
    return declared(lambda size: torch.tensor([size % 2]))


def node_labels():
    return declared(lambda size: torch.tensor(np.arange(size)[:, None] % [2, 3] == 0).float())


def molecules():
    return dm.read_graphs(INPUTS / "molecules.csv", target="mass")


def config(model, data=None, **features):
    small = {"hidden": [3]} if model in ("mlp", "random_walk") else {"hidden": [3], "width": 3, "depth": 2}
    small = {"trees": 2} if model in ("extra_trees", "random_forest", "gradient_boosting") else small
    small = {} if model in ("density", "trivial") else small
    return {
        "data": data or {},
        "features": {"times": 2, "hops": 2, "moments": 1, "orders": 1} | features,
        "model": {"name": model} | small,
        "training": {"folds": 1, "epochs": 3, "learning_rate": 0.03},
    }


def with_inputs(settings, *inputs):
    return settings | {"model": settings["model"] | {"inputs": list(inputs)}}


# Beside `age`, its nodes hold `score`, the same as a percentage, and Gephi's colours.
SCORE = {"path": "network.graphml", "target": "score"}
TEAM = {"path": "network.graphml", "target": "team"}
FLOW = {"path": "edges.csv", "edge_target": "flow"}
TABLE = {"path": "edges.csv", "nodes": "nodes.csv", "target": "score"}
MASS = {"path": "molecules.csv", "target": "mass"}
ACTIVE = {"path": "molecules.csv", "target": "active"}
LABELS = {"path": "molecules.csv", "target": ["active", "toxic"]}

# A name, its config, and the function that gives its `graphs=`.
RUNS = {
    "mlp": (config("mlp", SCORE, dynamics="wave") | {"training": {"folds": 2, "epochs": 3}}, None),
    "mlp_sprott": (config("mlp", TEAM, dynamics="sprott", signal=None), None),
    "mlp_sprott_directed": (config("mlp", SCORE, dynamics="sprott", directed=True, signal=None), None),
    "mlp_sprott_graphs": (config("mlp", dynamics="sprott", directed=True), sizes),
    "mlp_several_fields": (config("mlp", dynamics=["neural", "kuramoto"]), sizes),
    "mlp_learned": (config("mlp", dynamics="wave", learn=["speed", "times"]), parities),
    "extra_trees": (config("extra_trees", LABELS), None),
    "random_forest": (config("random_forest", FLOW), None),
    "gradient_boosting": (config("gradient_boosting", ACTIVE), None),
    "gcn": (config("gcn", SCORE), None),
    "gcn_directed": (config("gcn", TEAM, directed=True), None),
    "gat": (config("gat", TABLE), None),
    "gat_directed": (config("gat", directed=True), sizes),
    "gin": (with_inputs(config("gin"), "degree", "laplacian"), node_labels),
    "gin_molecules": (config("gin"), molecules),
    "grand": (config("grand"), sizes),
    "grand_pp": (config("grand_pp", TEAM), None),
    "graph_net": (config("graph_net", FLOW), None),
    "graph_net_directed": (config("graph_net", FLOW, directed=True), None),
    "random_walk": (config("random_walk"), node_labels),
    "density": (config("density"), sizes),
    "trivial": (config("trivial", MASS), None),
}

SEARCH = {"search": {"features.hops": [1, 2, 3]}}
STUDIES = {
    "molecules": (config("extra_trees", MASS) | SEARCH, None),
    "molecule_graphs": (config("extra_trees") | SEARCH, molecules),
    "network": (with_inputs(config("extra_trees", SCORE, dynamics="neural"), "dynamics", "attributes") | SEARCH, None),
    "declared": (config("mlp", dynamics="sprott", directed=True) | SEARCH, sizes),
}

# A file, and the rest of the `featurize` command that wrote it.
SMALL = "--times 2 --hops 2 --moments 2"
FEATURE_FILES = {
    "nodes.npz": f"network.graphml --dynamics wave {SMALL}",
    "sprott.npz": f"network.graphml --dynamics sprott --set directed=true {SMALL}",
    "edges.parquet": f"edges.csv --level edge --dynamics heat --dynamics kuramoto {SMALL}",
    "molecules.csv": f"molecules.csv --signal x --set columns=[C,O] --set orders=1 {SMALL}",
}


def new_graphs(name):
    """What a run is asked to predict in Python."""
    settings, graphs = RUNS[name]
    if graphs is molecules:
        return molecules()
    if graphs:
        return [*digraphs(), *graphs()[:3]]
    data = settings["data"]
    options = {"nodes": INPUTS / data["nodes"]} if "nodes" in data else {}
    options |= {"directed": True} if settings["features"].get("directed") else {}
    return dm.read_graphs(INPUTS / data["path"], **options)


def new_file(name):
    """What a run is asked to predict by the command."""
    settings, graphs = RUNS[name]
    data = settings["data"]
    path = data.get("path", "molecules.csv" if graphs is molecules else "edges.csv")
    return [path, *(["--nodes", data["nodes"]] if "nodes" in data else [])]
