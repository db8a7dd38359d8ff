"""The base of the models whose outputs are logits, or values of the standardised target."""

from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dymag_ode.datasets.target import target_scaling
from dymag_ode.estimators.core.estimator import Estimator, TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.features.options import Level
from dymag_ode.nn.scaling import Standardise


class ScaledEstimator(Estimator):
    """A subclass writes `learn` and `outputs`."""

    centre: Tensor
    spread: Tensor

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.register_buffer("centre", torch.zeros(len(self.target.names), dtype=torch.float64))
        self.register_buffer("spread", torch.ones(len(self.target.names), dtype=torch.float64))

    @abstractmethod
    def learn(self, data: TrainingData, targets: Tensor) -> None:
        """Fit the model to `targets`, which are `data.values`, standardised."""

    @abstractmethod
    def outputs(self, graphs: GraphStore, rows: np.ndarray) -> Tensor:
        """`[rows, target.width]`: logits, or standardised values."""

    def fit_inputs(self, graphs: GraphStore, train: np.ndarray) -> None:
        """Compute what is fixed, and fit its scaling on the training rows."""
        self.inputs.fit(graphs, train)

    def fit(self, data: TrainingData) -> None:
        if self.target.task == "regression":
            self.centre, self.spread = map(
                torch.from_numpy, target_scaling(data.values[data.split.train], "regression")
            )
        self.fit_inputs(data.graphs, data.split.train)
        self.learn(data, ((torch.from_numpy(data.values) - self.centre) / self.spread).float())

    def estimate(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        return self.as_estimates(self.outputs(graphs, rows))

    def as_estimates(self, outputs: Tensor) -> np.ndarray:
        outputs = outputs.double()
        if self.target.task == "regression":
            return (outputs * self.spread + self.centre).numpy()
        return (outputs.softmax(1) if self.target.task == "classification" else outputs.sigmoid()).numpy()

    def log_odds_or_values(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        outputs = self.outputs(graphs, rows).double()
        if self.target.task != "classification":
            return (outputs * self.spread + self.centre).numpy()
        # Each class against the others. One minus the likeliest's share would round to zero.
        log_shares, likeliest = outputs.log_softmax(1), outputs.argmax(1, keepdim=True)
        runners_up = log_shares.scatter(1, likeliest, -torch.inf).logsumexp(1, keepdim=True)
        return (log_shares - (-log_shares.exp()).log1p().scatter(1, likeliest, runners_up)).numpy()

    def features_layer(self) -> tuple[Standardise, Level] | None:
        """The layer that the dynamics' features leave standardised, and what its rows are."""
        return (self.inputs.scale["dynamics"], self.inputs.level) if "dynamics" in self.inputs.scale else None

    def snapshot_times(self) -> tuple[float, ...]:
        """Learned times go by their starting values."""
        return self.features.time_values() if self.features_layer() else ()

    def muting(self, time: float) -> AbstractContextManager[Any]:
        """The snapshot's features are held at their mean in training."""
        if (found := self.features_layer()) is None:
            return nullcontext()
        return found[0].register_forward_hook(partial(self._mute, found[1], time))

    def _mute(self, level: Level, time: float, _layer: Any, _inputs: Any, x: Tensor) -> Tensor:
        features = self.features
        kept = torch.tensor([each != time for each in features.time_values()]).to(x)
        each_time = features.num_hops * features.moments * (features.orders if level == "graph" else 1)
        return (x.unflatten(1, (-1, len(kept), each_time)) * kept[:, None]).flatten(1)
