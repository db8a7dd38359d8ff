"""Load the data of a study of format 1 as it was loaded then, so that old and new trials can be compared."""

from copy import copy
from dataclasses import replace

from dymag_ode.config.loader import Loader
from dymag_ode.config.sections import Config
from dymag_ode.datasets.config import DataConfig
from dymag_ode.datasets.dataset import Dataset
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.predictor import FORMAT1_FEATURES
from dymag_ode.graph.options import GraphOptions


class Format1Loader(Loader):
    """A study's data: every column of x is kept, and the copies of a molecule fall where they fell."""

    format, every_column = 1, True

    def load(self, config: Config) -> tuple[Config, Dataset, GraphStore]:
        unset = {key: value for key, value in FORMAT1_FEATURES.items() if key not in config.features.model_fields_set}
        return super().load(config.model_copy(update={"features": config.features.model_copy(update=unset)}))

    def _read(self, data: DataConfig, reading: GraphOptions) -> Dataset:
        dataset = replace(super()._read(data, reading), first_copy=None)
        if not data.path:
            return dataset
        graphs = [copy(graph) for graph in dataset.graphs]
        for graph in graphs:
            del graph["directed"]  # files did not declare it, and it would change the data's fingerprint
        return replace(dataset, graphs=graphs)
