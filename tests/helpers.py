"""Small tasks whose answers are known."""

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data
from typer.testing import CliRunner

from dymag_ode.cli import main


def command(line, *more, status=0):
    result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def from_networkx(graph, **attributes):
    edges = torch.tensor(list(graph.edges), dtype=torch.long).reshape(-1, 2).T
    return Data(edge_index=torch.cat([edges, edges.flip(0)], 1), num_nodes=len(graph), **attributes)


def rings_and_stars(count=40, target=lambda kind, size: torch.tensor([kind]), seed=0):
    """Rings (kind 0) and stars (kind 1) of 5 to 12 nodes, in turn."""
    sizes = np.random.default_rng(seed).integers(5, 13, count).tolist()
    shapes = (nx.cycle_graph, lambda size: nx.star_graph(size - 1))
    return [from_networkx(shapes[place % 2](size), y=target(place % 2, size)) for place, size in enumerate(sizes)]


def sun():
    """A ring of 20 nodes, each with a leaf."""
    return nx.convert_node_labels_to_integers(nx.corona_product(nx.cycle_graph(20), nx.empty_graph(1)))


def quick(**sections):
    """A config that trains in a fraction of a second."""
    config = {
        "features": {"times": 2, "hops": 2, "moments": 2, "orders": 1},
        "model": {"hidden": [16], "dropout": 0},
        "training": {"folds": 2, "epochs": 50, "learning_rate": 0.03, "validation": 0.2},
    }
    return config | {name: config[name] | value if name in config else value for name, value in sections.items()}


def tiny_study(search=None, **sections):
    data = {"name": "er_probability", "num_graphs": 30, "num_nodes": 10}
    sections = {"data": data, "search": search or {"training.learning_rate": {"low": 1e-3, "high": 0.1}}} | sections
    return quick(**sections | {"training": {"epochs": 2, "inner_folds": 1} | sections.get("training", {})})


def write_tu(root, name, graphs):
    raw = root / "tu" / name / "raw"
    raw.mkdir(parents=True)
    starts = np.cumsum([1] + [graph.num_nodes for graph in graphs])
    parts = {
        "A": np.concatenate([graph.edge_index.T.numpy() + start for graph, start in zip(graphs, starts, strict=False)]),
        "graph_indicator": np.repeat(np.arange(1, len(graphs) + 1), np.diff(starts)),
        "graph_labels": [int(graph.y) for graph in graphs],
    }
    for part, rows in parts.items():
        np.savetxt(raw / f"{name}_{part}.txt", rows, "%d", ", ")
    return raw


def chains():
    """SMILES, with their counts of carbons, and whether they are alcohols."""
    return [("C" * size + tail, size, tail == "O") for size in range(2, 17) for tail in ("O", "N", "")]
