"""The base of the models that are fitted in one step to descriptions of their rows."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch

from dymag_ode.estimators.core.estimator import Estimator, TrainingData
from dymag_ode.estimators.core.flowing import muted_at
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable
from dymag_ode.estimators.similarity.describers import Describer, Tables

_ROWS_AT_ONCE = 4096
_EMBEDDING_COLUMNS = 256


class DescribedEstimator(Estimator):
    """These need no early stopping, so they also learn from the validation rows."""

    default_inputs = ("attributes", "degree")
    reads_weights = True
    describer: Describer

    def make_inputs(self) -> InputTable:
        return InputTable(self.features, (), self.level)

    def described(
        self, graphs: GraphStore, rows: np.ndarray, names: Collection[str]
    ) -> Iterator[tuple[np.ndarray, Tables]]:
        """Places in `rows`, with their descriptions, a bounded number at a time."""
        order = np.argsort(rows)
        for first in range(0, len(rows) if names else 0, _ROWS_AT_ONCE):
            places = order[first : first + _ROWS_AT_ONCE]
            yield places, self.describer(graphs, rows[places], names)

    def embed(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        name, parts = self.describer.embedding, [np.empty((0, 0), np.float32)] * (not len(rows))
        for _, tables in self.described(graphs, rows, [name]):
            parts.append(tables[name][:, :: -(-tables[name].shape[1] // _EMBEDDING_COLUMNS)].copy())
        return np.concatenate(parts)[np.argsort(rows).argsort()]

    def snapshot_times(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.describer.flow.times())))

    def muting(self, time: float) -> AbstractContextManager[Any]:
        return muted_at(self.describer.flow, time)


def labelled_rows(data: TrainingData) -> np.ndarray:
    """The training and validation rows that have a target, sorted."""
    rows = np.sort(data.split.seen)
    return rows[~np.isnan(data.values[rows]).all(1)]


def numpy_generator(data: TrainingData) -> np.random.Generator:
    return np.random.default_rng(int(torch.randint(2**62, (), generator=data.random.generator())))
