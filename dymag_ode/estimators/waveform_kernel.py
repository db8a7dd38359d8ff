"""Kernel ridge regression over attributes that have flowed through their graph."""

from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import expit, softmax

from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.flowing import WaveformSettings
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.similarity.described import DescribedEstimator, labelled_rows, numpy_generator
from dymag_ode.estimators.similarity.describers import GraphDescriber, NodeDescriber, graph_descriptions
from dymag_ode.estimators.similarity.regression import BlendedRidge
from dymag_ode.features.options import Count


class KernelSettings(WaveformSettings):
    """Of `waveform_kernel`. `draws` and `landmarks` apply to targets on whole graphs."""

    draws: Count = Field(default=32, le=1024, description="Random ways of sorting the nodes into bins.")
    landmarks: Count = Field(default=800, le=8192, description="Training nodes that every node is compared with.")
    centres: Count = Field(
        default=4096, le=16_384, description="Training rows that are saved. With more rows the fit has low rank."
    )
    max_rows: Count = Field(default=60_000, description="The most training rows to learn from; the rest check the fit.")


@register_model("waveform_kernel")
class WaveformKernel(DescribedEstimator):
    """Several kernels and ridges, blended by their leave-one-out errors."""

    Settings = KernelSettings

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        settings = self.settings
        self.describer = (
            GraphDescriber(self.features, settings, graph_descriptions(settings.draws, settings.landmarks))
            if self.level == "graph"
            else NodeDescriber(self.features, settings, self.level)
        )
        self.regression = BlendedRidge(self.describer.kernels(), self.target.task)

    def fit(self, data: TrainingData) -> None:
        random = numpy_generator(data)
        rows = self._centres_first(data, random)
        rows, self._unused = np.split(rows, [self.settings.max_rows])
        self.describer.fit(data.graphs, rows, random)
        tables = self.describer(data.graphs, rows, self.regression.centres.keys(), len(rows) > self.settings.centres)
        targets = self.target.certain(data.values[rows])
        self._left_out = rows, self.regression.fit(tables, targets, data.groups[rows], self.settings.centres)

    def _centres_first(self, data: TrainingData, random: np.random.Generator) -> np.ndarray:
        """The rows that have a target, shuffled. Those of a rare class or label tend to come early."""
        rows = labelled_rows(data)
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
        scores = np.tile(self.regression.intercept, (len(rows), 1))
        for places, tables in self.described(graphs, rows, self.regression.descriptions()):
            scores[places] = self.regression(tables)
        return scores

    def _estimates(self, scores: np.ndarray) -> np.ndarray:
        if self.target.task == "regression":
            return scores
        return softmax(scores, 1) if self.target.task == "classification" else expit(scores)

    def estimate(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        return self._estimates(self._scores(graphs, rows))
