"""The paper's model: an MLP over the moments of Diracs."""

from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.datasets.target import Target
from dymag_ode.estimators.core.estimator import Estimator, TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.learned_dynamics import LearnedDynamics
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.scaled import ScaledEstimator
from dymag_ode.estimators.core.settings import Input, MlpSettings
from dymag_ode.estimators.core.trainer import train_network, with_seeded_dropout
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.features.threads import torch_threads
from dymag_ode.nn.mlp import mlp

# Below this many multiplications, threads gain a step nothing, and wait for each other whenever a core is busy.
_SMALL_STEP = 2**25


@register_model("mlp")
class Mlp(ScaledEstimator):
    """Its inputs are computed once, unless `features.learn` trains the dynamics too."""

    Settings = MlpSettings
    default_inputs: ClassVar[tuple[Input, ...]] = ("dynamics",)
    trains_by_steps = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.head = mlp(self.settings.hidden, self.settings.dropout, self.target.width)

    @classmethod
    def build(cls, features: FeatureConfig, settings: Any, target: Target, level: Level) -> Estimator:
        if features.learn and settings.inputs == ("dynamics",):
            return LearnedDynamics(features, settings, target, level)
        return super().build(features, settings, target, level)

    def learn(self, data: TrainingData, targets: Tensor) -> None:
        table = self.inputs.table(data.graphs)
        weights = sum(a * b for a, b in pairwise((table.shape[1], *self.settings.hidden, self.target.width)))
        with torch_threads(1 if weights * data.training.batch_size < _SMALL_STEP else torch.get_num_threads()):
            head = with_seeded_dropout(self.head, data.random)
            train_network(self, nn.Sequential(nn.Embedding.from_pretrained(table), head), data, targets)

    def outputs(self, graphs: GraphStore, rows: np.ndarray) -> Tensor:
        return torch.cat([self.head(block) for block in self.inputs.blocks(graphs, rows)])
