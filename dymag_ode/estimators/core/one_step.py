"""The base of the models that are fitted to the table of inputs in one step, as trees and least squares are."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.scaled import ScaledEstimator


class OneStepEstimator(ScaledEstimator):
    """These need no early stopping, so they also learn from the validation rows."""

    head: nn.Module  # from rows of the table to values or probabilities

    @abstractmethod
    def fit_head(self, x: np.ndarray, y: np.ndarray, seed: int) -> None:
        """`y` is `[rows, target.width]`, with classes as one-hot columns, and NaN where unknown."""

    def learn(self, data: TrainingData, targets: Tensor) -> None:
        rows, seed = data.split.seen, int(torch.randint(2**31, (), generator=data.random.generator()))
        x = self.inputs.table(data.graphs, rows).numpy()
        self.fit_head(x, self.target.certain(targets[rows].double().numpy()), seed)

    def probabilities(self, sums: Tensor) -> Tensor:
        """From what the head gives for classes or labels."""
        return sums

    def outputs(self, graphs: GraphStore, rows: np.ndarray) -> Tensor:
        sums = torch.cat([self.head(block) for block in self.inputs.blocks(graphs, rows)])
        if self.target.task == "regression":
            return sums
        shares = self.probabilities(sums).clamp(1e-6, 1 - 1e-6)
        return shares.log() if self.target.task == "classification" else shares.logit()
