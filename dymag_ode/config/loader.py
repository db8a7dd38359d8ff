"""From a config to its data."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from torch_geometric.data import Data

from dymag_ode.config.sections import TARGET_KEYS, Config, DataConfig, Folder
from dymag_ode.datasets.copies import first_copies
from dymag_ode.datasets.dataset import Dataset
from dymag_ode.datasets.derived import takes_the_weights, with_computed_target, with_edge_target
from dymag_ode.datasets.generated import GENERATED, generate
from dymag_ode.datasets.labelled import labelled_graphs, without_target_copies
from dymag_ode.datasets.named import load_named
from dymag_ode.datasets.own import load_own
from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.graph_store import GraphStore, Sharing
from dymag_ode.graph.options import GraphOptions
from dymag_ode.io.columns import are_place_names
from dymag_ode.metrics.core.scoring import metric_for
from dymag_ode.progress import Progress, silent

Graphs: TypeAlias = Data | Iterable[Data] | None


class Loader:
    """Loads the data that configs name, once. `graphs` stand in for a config's own."""

    format = 2  # of the runs and studies whose data it loads
    every_column = False  # whether x keeps a file's row numbers, colours and copies of the target

    def __init__(self, root: Folder = None, graphs: Graphs = None, progress: Progress = silent) -> None:
        self.root, self.progress, self.sharing = None if root is None else Path(root), progress, Sharing()
        self.graphs = graphs if graphs is None or isinstance(graphs, Data) else list(graphs)
        self._loaded: dict[str, tuple[Dataset, GraphStore]] = {}

    def load(self, config: Config) -> tuple[Config, Dataset, GraphStore]:
        """The data, and the config with what was left to the data filled in."""
        data, how, features = config.data, config.training, config.features
        if self.graphs is not None:
            columns = () if data.path else ("columns",)  # a file's columns go with the file
            kept = data.model_dump(include={"name", *columns, *TARGET_KEYS} & data.model_fields_set)
            data = DataConfig(**{"name": "graphs"} | kept)
        if features.weight == "auto" and takes_the_weights(data.computed, data.edge_target):
            features = features.model_copy(update={"weight": None})
        if not data.derived and {features.signal, features.velocity} & {"y", *data.target}:
            raise SettingError("The target is also an input, as features.signal or features.velocity. Name another.")
        reading = features.reading()
        key = data.model_dump_json() + (reading.model_dump_json() if data.path or data.derived else "")
        if key not in self._loaded:
            if len(self._loaded) >= 4:  # a study may search how a file is read
                del self._loaded[next(iter(self._loaded))]
            dataset = self._read(data, reading)
            self._loaded[key] = dataset, GraphStore(dataset.graphs, self.progress, self.sharing, key)
        dataset, items = self._loaded[key]

        split, folds = how.split, how.folds
        if split == "auto":
            many = dataset.owners is not None and len(np.unique(dataset.originals(dataset.labelled))) >= max(folds, 10)
            split = "given" if data.split or len(dataset.given) == folds else "graphs" if many else "stratified"
        if split == "given" and self.graphs is not None:
            raise SettingError(
                "`graphs=` brings no given split. Name the file as data.path, and its column as data.split."
            )
        if split == "given" and not dataset.given:
            raise SettingError(
                f"training.split is given, but {dataset.name} has none. Set data.split to a file's column, or put "
                f"published folds in splits/{dataset.name}.json under --data-root, or set training.split: stratified."
            )
        if split == "given":
            folds = min(folds, len(dataset.given)) if "folds" in how.model_fields_set else len(dataset.given)
        has_names = dataset.signals and not are_place_names(dataset.signals)
        if has_names and "signal" not in features.model_fields_set:
            features = features.model_copy(update={"signal": "x"})
        data = data.model_copy(update={"task": dataset.target.task})
        config = config.model_copy(update={"data": data, "features": features})
        metric = metric_for(dataset.target, how.metric)
        return config.with_training(split=split, folds=folds, metric=metric), dataset, items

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
