"""What describes a graph, a node or an edge, and which kernels compare those descriptions."""

from collections.abc import Collection, Iterator
from hashlib import sha256

import numpy as np
from torch import nn

from dymag_ode.estimators.core.attributes import NodeAttributes
from dymag_ode.estimators.core.flowing import WaveformSettings
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.similarity.descriptions import Bins, Description, Landmarks, Pairs, Statistics
from dymag_ode.estimators.similarity.measures import Kernel
from dymag_ode.estimators.similarity.snapshots import Flow, Moment, Snapshots, blocks
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.features.sources import edge_ends, row_owners
from dymag_ode.graph.graph import Graph

Tables = dict[str, np.ndarray]  # descriptions by name, with a row for each graph, node or edge
_SAMPLE_GRAPHS, _SAMPLE_NODES = 512, 50_000
_LEADING = 16


class Describer(nn.Module):
    """Describes rows by their nodes' attributes, and by where those flow to. `embedding` names one description."""

    embedding: str

    def __init__(
        self, features: FeatureConfig, settings: WaveformSettings, level: Level, width: int, moments: list[Moment]
    ) -> None:
        super().__init__()
        self.features, self.level = features, level
        self.attributes = NodeAttributes(width, "attributes" in settings.inputs)
        self.flow = Flow(moments, settings.time_scale * settings.flow)

    def kernels(self) -> list[Kernel]:
        raise NotImplementedError

    def fit(self, graphs: GraphStore, rows: np.ndarray, random: np.random.Generator) -> None:
        self.attributes.fit(graphs, self.features, self.level, rows)
        graph = graphs.graph(self.features)
        owners = random.permutation(np.unique(row_owners(graph, self.level)[rows]))
        sizes = np.diff(graph.ptr)[owners]
        owners, sizes = (each[np.argsort(sizes == 0, kind="stable")] for each in (owners, sizes))
        sample = graph.select(np.sort(owners[sizes.cumsum() - sizes < _SAMPLE_NODES][:_SAMPLE_GRAPHS]))
        self._fit(self.flow.fit(sample, self._signal(sample), self.attributes.are_atoms), random)

    def _fit(self, sample: Snapshots, random: np.random.Generator) -> None:
        """Whatever else is fitted."""

    def _signal(self, graph: Graph) -> np.ndarray:
        """What flows, `[nodes, columns]`."""
        return self.attributes(graph).numpy()

    def _snapshots(self, graph: Graph) -> Snapshots:
        return self.flow(graph, self._signal(graph), self.attributes.are_atoms)

    def _blocks(
        self, graphs: GraphStore, rows: np.ndarray, names: Collection[str]
    ) -> Iterator[tuple[np.ndarray, Tables]]:
        """Places in `rows`, with their descriptions."""
        graph = graphs.graph(self.features)
        owners, order = row_owners(graph, self.level), np.argsort(rows, kind="stable")
        first_rows, wanted = np.searchsorted(owners, np.arange(graph.num_graphs + 1)), owners[rows[order]]
        for block in blocks(graph, np.unique(wanted)):
            places = order[slice(*np.searchsorted(wanted, [block[0], block[-1] + 1]))]
            counts, own = first_rows[block + 1] - first_rows[block], owners[rows[places]]
            inside = rows[places] - first_rows[own] + (counts.cumsum() - counts)[np.searchsorted(block, own)]
            yield places, self._rows(graphs, graph.select(block), inside, names)

    def _rows(self, graphs: GraphStore, block: Graph, rows: np.ndarray, names: Collection[str]) -> Tables:
        """Of some rows of a block of the graphs."""
        raise NotImplementedError

    def forward(self, graphs: GraphStore, rows: np.ndarray, names: Collection[str], halved: bool = False) -> Tables:
        """The descriptions that have these names, of one row or more. `halved` keeps numbers in half precision."""
        tables: Tables = {}
        for places, found in self._blocks(graphs, rows, names):
            found = {name: _halved(each) for name, each in found.items()} if halved else found
            tables = tables or {name: np.empty((len(rows), each.shape[1]), each.dtype) for name, each in found.items()}
            for name, each in found.items():
                tables[name][places] = each
        return tables


def _halved(table: np.ndarray) -> np.ndarray:
    largest = float(np.finfo(np.float16).max)
    return table if table.dtype == np.uint8 else table.clip(-largest, largest).astype(np.float16)


def graph_descriptions(draws: int, landmarks: int) -> dict[str, Description]:
    """Bins tell which surroundings of nodes two graphs share; the rest, how alike they are as a whole."""
    return {
        "own bins": Bins((0,), (8, 16, 32), -(-draws // 2)),
        "near bins": Bins((0, 1, 2), (16, 32, 64), -(-draws // 2)),
        "far bins": Bins((0, 1.5, 3, 4), (16, 32, 64), draws),
        "coarse bins": Bins((0, 1, 2), (6, 12, 24), -(-draws * 3 // 4)),
        "narrow landmarks": Landmarks((0, 1, 2, 3, 4, 6), 1.5, landmarks),
        "wide landmarks": Landmarks((0, 1, 2), 0.5, -(-landmarks // 2)),
        "pairs": Pairs((0, 1, 2, 3, 4, 6, 8, 11, 15, 20)),
        "statistics": Statistics((0, 1, 2, 4)),
    }


class GraphDescriber(Describer):
    """Describes each graph in the ways that `parts` names."""

    def __init__(self, features: FeatureConfig, settings: WaveformSettings, parts: dict[str, Description]) -> None:
        moments = [("wave", time) for time in sorted({time for part in parts.values() for time in part.times})]
        super().__init__(features, settings, "graph", 48, moments)
        self.parts, self.embedding = nn.ModuleDict(parts), "pairs" if "pairs" in parts else next(iter(parts))

    def kernels(self) -> list[Kernel]:
        return [
            Kernel("own bins", "tanimoto"),
            Kernel("near bins", "tanimoto"),
            Kernel("far bins", "tanimoto"),
            Kernel("coarse bins", "linear"),
            Kernel("narrow landmarks", "tanimoto"),
            Kernel("narrow landmarks", "matern", 2),
            Kernel("wide landmarks", "tanimoto"),
            Kernel("pairs", "laplace", 2),
            Kernel("statistics", "laplace"),
        ]

    def _fit(self, sample: Snapshots, random: np.random.Generator) -> None:
        for part, own in zip(self.parts.values(), random.spawn(len(self.parts)), strict=True):
            assert isinstance(part, Description)
            part.fit(sample, own)

    def _rows(self, graphs: GraphStore, block: Graph, rows: np.ndarray, names: Collection[str]) -> Tables:
        snapshots = self._snapshots(block)
        return {name: self.parts[name](snapshots)[rows] for name in names}


class NodeDescriber(Describer):
    """Smoothed attributes suit neighbours that are alike; snapshots side by side, those that differ.

    An edge is described by the sum and the gap of its ends.
    """

    embedding = "snapshots"
    _HEAT, _WAVE = (0.5, 2, 8), (0, 1.5, 3)

    def __init__(self, features: FeatureConfig, settings: WaveformSettings, level: Level) -> None:
        moments = [*(("wave", time) for time in self._WAVE), *(("heat", time) for time in self._HEAT)]
        super().__init__(features, settings, level, 128, moments)

    def kernels(self) -> list[Kernel]:
        return [Kernel("smoothed", "gaussian"), Kernel("snapshots", "matern"), Kernel("snapshots", "laplace")]

    def _nodes(self, block: Graph) -> Tables:
        snapshots = self._snapshots(block)
        smoothed = sum(
            snapshots.values[place] - snapshots.mean[place] for place in snapshots.places(self._HEAT, "heat")
        )
        length = np.linalg.norm(smoothed, axis=1, keepdims=True) + 0.01 * snapshots.size[0]
        beside = [snapshots.view(self._WAVE), snapshots.view((2,), "heat") / len(self._WAVE) ** 0.5]
        return {"smoothed": (smoothed / length).astype(np.float32), "snapshots": np.hstack(beside, dtype=np.float32)}

    def _rows(self, graphs: GraphStore, block: Graph, rows: np.ndarray, names: Collection[str]) -> Tables:
        if graphs.graph(self.features).num_graphs == 1 and self.flow.muted is None:  # every fold has the same fit
            state = sha256(b"".join(each.numpy().tobytes() for each in self.state_dict().values())).digest()
            key = type(self).__name__, self.features.reading(), self.flow.time_scale, state
            nodes = graphs.remember(key, lambda: self._nodes(block))
        else:
            nodes = self._nodes(block)
        if self.level == "node":
            return {name: nodes[name][rows] for name in names}
        first, second = edge_ends(block)[rows].T
        ends = {name: (nodes[name][first], nodes[name][second]) for name in names}
        return {name: np.hstack([one + other, np.abs(one - other)]) for name, (one, other) in ends.items()}


class LeadingDescriber(NodeDescriber):
    """A few columns, each of which tells much, as trees need. Of a wide x only the leading components flow.

    So does a constant, whose waveforms tell how a node's degree compares with those around it.
    """

    def _signal(self, graph: Graph) -> np.ndarray:
        x = super()._signal(graph)
        x = np.delete(x, slice(_LEADING, self.attributes.components.shape[1]), 1)
        return np.pad(x, ((0, 0), (0, 1)), constant_values=1)

    def _nodes(self, block: Graph) -> Tables:
        return {"snapshots": np.hstack(self._snapshots(block).values, dtype=np.float32)}  # type: ignore[call-overload]
