"""Kernel ridge regression over attributes that have flowed through their graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from scipy.special import expit, softmax

from dymag_ode.datasets.target import Target
from dymag_ode.estimators.core.estimator import Estimator, TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.estimators.similarity.describers import GraphDescriber, NodeDescriber
from dymag_ode.estimators.similarity.regression import BlendedRidge
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Count, Level

_ROWS_AT_ONCE = 4096
_EMBEDDING_COLUMNS = 256


class KernelSettings(ModelSettings):
    """Of `waveform_kernel`. `draws` and `landmarks` apply to targets on whole graphs."""

    flow: bool = Field(default=True, description="Whether the attributes flow; false leaves only t = 0.")
    time_scale: float = Field(default=1.0, ge=0.01, le=100, description="Multiplies the time of every snapshot.")
    draws: Count = Field(default=32, le=1024, description="Random ways of sorting the nodes into bins.")
    landmarks: Count = Field(default=800, le=8192, description="Training nodes that every node is compared with.")
    centres: Count = Field(
        default=4096, le=16_384, description="Training rows that are saved. With more rows the fit has low rank."
    )
    max_rows: Count = Field(default=60_000, description="The most training rows to learn from; the rest check the fit.")

    @model_validator(mode="after")
    def _inputs_can_flow(self) -> Self:
        if set(self.inputs) - {"attributes"} != {"degree"}:
            raise ValueError(f"waveform_kernel reads [attributes, degree] or [degree], and not {list(self.inputs)}.")
        return self


@register_model("waveform_kernel")
class WaveformKernel(Estimator):
    """Several kernels and ridges, blended by their leave-one-out errors. It learns from the validation rows too."""

    Settings = KernelSettings
    default_inputs = ("attributes", "degree")
    reads_weights = True

    def __init__(self, features: FeatureConfig, settings: KernelSettings, target: Target, level: Level) -> None:
        super().__init__(features, settings, target, level)
        reads_x, time_scale = "attributes" in settings.inputs, settings.time_scale * settings.flow
        self.describer = (
            GraphDescriber(features, reads_x, time_scale, settings.draws, settings.landmarks)
            if level == "graph"
            else NodeDescriber(features, level, reads_x, time_scale)
        )
        self.regression = BlendedRidge(self.describer.kernels(), target.task)

    def make_inputs(self) -> InputTable:
        return InputTable(self.features, (), self.level)

    def fit(self, data: TrainingData) -> None:
        random = np.random.default_rng(int(torch.randint(2**62, (), generator=data.random.generator())))
        rows = self._centres_first(data, random)
        rows, self._unused = np.split(rows, [self.settings.max_rows])
        self.describer.fit(data.graphs, rows, random)
        tables = self.describer(data.graphs, rows, self.regression.centres.keys())
        targets = self.target.certain(data.values[rows])
        self._left_out = rows, self.regression.fit(tables, targets, data.groups[rows], self.settings.centres)

    def _centres_first(self, data: TrainingData, random: np.random.Generator) -> np.ndarray:
        """The rows that have a target, shuffled. Those of a rare class or label tend to come early."""
        rows = np.sort(data.split.seen)
        rows = rows[~np.isnan(data.values[rows]).all(1)]
        weights = np.ones(len(rows))
        if self.target.task != "regression" and len(rows) > self.settings.centres:
            members = np.nan_to_num(self.target.certain(data.values[rows]))
            weights = (members / members.mean(0).clip(1e-3)).max(1).clip(1)
        centres = np.argsort(random.exponential(size=len(rows)) / weights)[: self.settings.centres]
        return np.concatenate([rows[centres], random.permutation(np.delete(rows, centres))])

    def held_out(self, data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
        rows, scores = self._left_out
        unused = self._unused[
            ~np.isin(data.groups[self._unused], data.groups[rows]) | np.isin(self._unused, data.split.validation)
        ]
        rows, scores = np.concatenate([rows, unused]), np.concatenate([scores, self._scores(data.graphs, unused)])
        return np.sort(rows), self._estimates(scores[np.argsort(rows)])

    def _scores(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        """Values, or logits."""
        scores, order = np.tile(self.regression.intercept, (len(rows), 1)), np.argsort(rows)
        for first in range(0, len(rows) if (names := self.regression.descriptions()) else 0, _ROWS_AT_ONCE):
            places = order[first : first + _ROWS_AT_ONCE]
            scores[places] = self.regression(self.describer(graphs, rows[places], names))
        return scores

    def _estimates(self, scores: np.ndarray) -> np.ndarray:
        if self.target.task == "regression":
            return scores
        return softmax(scores, 1) if self.target.task == "classification" else expit(scores)

    def estimate(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        return self._estimates(self._scores(graphs, rows))

    def embed(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        name, parts = self.describer.embedding, [np.empty((0, 0), np.float32)] * (not len(rows))
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            table = self.describer(graphs, rows[first : first + _ROWS_AT_ONCE], [name])[name]
            parts.append(table[:, :: -(-table.shape[1] // _EMBEDDING_COLUMNS)].copy())
        return np.concatenate(parts)

    def snapshot_times(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.describer.flow.times())))

    @contextmanager
    def muting(self, time: float) -> Iterator[None]:
        self.describer.flow.muted = time
        try:
            yield
        finally:
            self.describer.flow.muted = None

    def learned(self) -> dict[str, Any]:
        return {"kernels": self.regression.shares()}
