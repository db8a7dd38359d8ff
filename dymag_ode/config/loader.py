"""From a config to its data."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torch_geometric.data import Data

from dymag_ode.config.resolving import after_reading, before_reading
from dymag_ode.config.sections import Config
from dymag_ode.datasets.config import DataConfig
from dymag_ode.datasets.copies import first_copies
from dymag_ode.datasets.dataset import Dataset
from dymag_ode.datasets.derived import with_computed_target, with_edge_target
from dymag_ode.datasets.generated import GENERATED, generate
from dymag_ode.datasets.labelled import labelled_graphs, without_target_copies
from dymag_ode.datasets.named import load_named
from dymag_ode.datasets.own import load_own
from dymag_ode.estimators.core.graph_store import GraphStore, Sharing
from dymag_ode.files import Folder
from dymag_ode.graph.options import GraphOptions
from dymag_ode.progress import Progress, silent

type Graphs = Data | Iterable[Data] | None


class _Loaded(NamedTuple):
    keys: set[str]  # of the configs that name this data, before and after they were resolved
    dataset: Dataset
    graphs: GraphStore


def _key(config: Config) -> str:
    data = config.data
    return data.model_dump_json() + (config.features.reading().model_dump_json() if data.path or data.derived else "")


class Loader:
    """Loads the data that configs name, once. `graphs` stand in for a config's own."""

    format = 2  # of the runs and studies whose data it loads
    every_column = False  # whether x keeps a file's row numbers, colours and copies of the target

    def __init__(self, root: Folder = None, graphs: Graphs = None, progress: Progress = silent) -> None:
        self.root, self.progress, self.sharing = None if root is None else Path(root), progress, Sharing()
        self.graphs = graphs if graphs is None or isinstance(graphs, Data) else list(graphs)
        self._loaded: list[_Loaded] = []

    def load(self, config: Config) -> tuple[Config, Dataset, GraphStore]:
        """The data, and the config with what was left to the data filled in."""
        config = before_reading(config, self.graphs is not None)
        key = _key(config)
        if not (found := [each for each in self._loaded if key in each.keys]):
            del self._loaded[:-3]  # a study may search how a file is read
            dataset = self._read(config.data, config.features.reading())
            found = [_Loaded({key}, dataset, GraphStore(dataset.graphs, self.progress, self.sharing, key))]
            self._loaded += found
        keys, dataset, graphs = found[0]
        resolved = after_reading(config, dataset, self.graphs is not None)
        keys.add(_key(before_reading(resolved, self.graphs is not None)))
        return resolved, dataset, graphs

    def _read(self, data: DataConfig, reading: GraphOptions) -> Dataset:
        self.progress("Data", 0, 1)
        task = None if data.derived else data.task
        if self.graphs is not None:
            dataset = labelled_graphs(self.graphs, data.name, task, needs_target=not data.derived)
            if not (data.derived or data.columns or self.every_column):
                dataset = without_target_copies(dataset)
        elif data.path:
            dataset = load_own(data.path, data.reading(), reading, task, not data.derived, self.every_column)
        elif data.name in GENERATED:
            dataset = generate(data.name, data.num_graphs, data.num_nodes, data.seed, task, data.probability)
        else:
            dataset = load_named(data.name, self.root, task)
        if data.computed:
            dataset = with_computed_target(dataset, data.computed, reading, data.task)
        elif data.edge_target:
            dataset = with_edge_target(dataset, data.edge_target, reading, data.task)
        dataset = replace(dataset, first_copy=first_copies(dataset.graphs))
        self.progress("Data", 1, 1)
        return dataset
