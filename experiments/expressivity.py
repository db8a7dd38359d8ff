"""Which graphs do the features tell apart? BREC, CSL, the connected 8-node graphs and SR(25, 12, 5, 6).

    python -m experiments.expressivity DIR

DIR holds brec.csv, csl.csv, graph8c.g6 and sr251256.g6; docs/experiments.md describes them and the rule.
"""

import argparse
import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data

import dymag_ode as dm

MARGIN, FLOOR = 1000, 1e-11
# Each field's last snapshot. Sprott stops before its instability has magnified rounding; the wave is stable, and
# runs long enough to cross a large graph and return.
ENDS = {"sprott": 5.0, "wave": 40.0}
FILES = {"brec": "brec.csv", "csl": "csl.csv", "graph8c": "graph8c.g6", "sr25": "sr251256.g6"}
Features = Callable[[list[Data]], np.ndarray]


def features(graphs: list[Data], ends: dict[str, float], sources: str) -> np.ndarray:
    """`[graphs, features]`: for each field that `ends` names, ten snapshots up to its time.

    Adaptive steps depend on which sources share a block, and so on the numbering. Fixed steps leave only rounding
    between renumbered copies. What matters here is that the map ignores numbering, not how near it is to the exact
    flow, so there is no cross-check.
    """
    parts = []
    for field, end in ends.items():
        solver = dm.Solver(method="rk4", step_size=end / 40)
        options = {"times": np.linspace(0, end, 11)[1:], "solver": solver, "check": None, "dtype": torch.float64}
        parts.append(dm.graph_features(graphs, field, sources=sources, **options).flatten(1).numpy())
    return np.hstack(parts)


def gap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The largest relative difference in any feature, along the last axis. Features are never negative."""
    return (abs(a - b) / np.maximum(a, b).clip(min=np.finfo(float).tiny)).max(-1)


def from_graph6(text: str) -> Data:
    graph = nx.from_graph6_bytes(text.encode())
    return Data(edge_index=torch.tensor(list(graph.edges), dtype=torch.long).view(-1, 2).T, num_nodes=len(graph))


def renumbered(graph: Data, random: np.random.Generator) -> Data:
    order = torch.from_numpy(random.permutation(graph.num_nodes))
    return Data(edge_index=order[graph.edge_index], num_nodes=graph.num_nodes)


@dataclass
class Measured:
    """Each graph's features, and the gap that another graph must exceed to be told apart from it."""

    rows: np.ndarray
    bar: np.ndarray
    false_alarms: np.ndarray  # whether a graph was told apart from a renumbered copy that played no part in `bar`

    @classmethod
    def of(cls, texts: list[str], compute: Features) -> Measured:
        graphs, random = [from_graph6(text) for text in texts], np.random.default_rng(0)
        rows = compute(graphs)
        noise, control = (gap(rows, compute([renumbered(graph, random) for graph in graphs])) for _ in range(2))
        bar = np.maximum(MARGIN * noise, FLOOR)
        return cls(rows, bar, control > bar)

    def apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether each pair is told apart. The noisier graph of the two sets the bar."""
        return gap(self.rows[first], self.rows[second]) > np.maximum(self.bar[first], self.bar[second])

    def confused(self) -> set[tuple[int, int]]:
        """Every pair i < j that is not told apart. One feature rules out most pairs at little cost."""
        pairs, probe = set(), self.rows[:, [self.rows.std(0).argmax()]]
        for i, bar in enumerate(self.bar):
            near = i + 1 + np.flatnonzero(gap(probe[i], probe[i + 1 :]) <= np.maximum(bar, self.bar[i + 1 :]))
            pairs |= {(i, j) for j in near[~self.apart(np.array([i]), near)].tolist()}
        return pairs


@dataclass(frozen=True)
class Score:
    name: str
    apart: int
    pairs: int
    isomorphic_apart: int
    isomorphic_pairs: int


def score_pairs(table: list[dict[str, str]], compute: Features) -> Iterator[Score]:
    """BREC's pairs, by kind and then in all."""
    measured = Measured.of([row[side] for row in table for side in ("graph6_a", "graph6_b")], compute)
    first = np.arange(0, 2 * len(table), 2)
    apart, false_alarms = measured.apart(first, first + 1), measured.false_alarms.reshape(-1, 2)
    kinds = np.array([row["subcategory"] for row in table])
    groups = {f"BREC, {kind}": kinds == kind for kind in dict.fromkeys(kinds.tolist())}
    for name, chosen in (groups | {"BREC": np.ones(len(table), bool)}).items():
        yield Score(name, apart[chosen].sum(), chosen.sum(), false_alarms[chosen].sum(), 2 * chosen.sum())


def score_family(name: str, texts: list[str], classes: list[str], compute: Features) -> Score:
    """Every pair of a family, in which two graphs are isomorphic if they are of one class."""
    measured, sizes = Measured.of(texts, compute), np.unique(classes, return_counts=True)[1]
    alike = int((sizes * (sizes - 1) // 2).sum())
    unlike = len(texts) * (len(texts) - 1) // 2 - alike
    confused = [classes[i] == classes[j] for i, j in measured.confused()]
    false_alarms = alike - confused.count(True) + measured.false_alarms.sum()
    return Score(name, unlike - confused.count(False), unlike, false_alarms, alike + len(texts))


def scores(name: str, path: Path, compute: Features) -> Iterator[Score]:
    lines = path.read_text(encoding="utf-8-sig").split()
    if name == "brec":
        yield from score_pairs(list(csv.DictReader(lines)), compute)
    elif name == "csl":
        table = list(csv.DictReader(lines))
        yield score_family("CSL", [row["graph6"] for row in table], [row["label"] for row in table], compute)
    else:
        yield score_family(name, lines, lines, compute)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("--only", nargs="+", choices=FILES, default=list(FILES), help="the data sets to run")
    for field, end in ENDS.items():
        parser.add_argument(f"--{field}", type=float, default=end, metavar="END", help="its last time; 0 leaves it out")
    parser.add_argument("--sources", choices=("edges", "nodes"), default="edges")
    arguments = parser.parse_args(argv)
    if missing := [FILES[name] for name in arguments.only if not (arguments.folder / FILES[name]).is_file()]:
        parser.error(f"{arguments.folder} lacks {', '.join(missing)}. Add them, or name the others with --only.")
    ends = {field: end for field in ENDS if (end := getattr(arguments, field))}
    if not ends or not all(0 < end < np.inf for end in ends.values()):
        parser.error(f"The last times are {ends}. Give at least one field a time, and make each positive and finite.")

    compute = partial(features, ends=ends, sources=arguments.sources)
    print("| Graphs | Pairs told apart | Isomorphic pairs told apart |\n|---|---|---|")
    for name in arguments.only:
        for score in scores(name, arguments.folder / FILES[name], compute):
            row = "| {name} | {apart:,} of {pairs:,} | {isomorphic_apart:,} of {isomorphic_pairs:,} |"
            print(row.format(**vars(score)), flush=True)


if __name__ == "__main__":
    main()
