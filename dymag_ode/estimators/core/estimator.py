"""What a fold trains and a run saves: everything between graphs and estimates of the target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.config.sections import TrainingConfig
from dymag_ode.datasets.dataset import Split
from dymag_ode.datasets.target import Target
from dymag_ode.estimators.core.cost import Cost
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import Picked
from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.integrate.modes import plain_modes
from dymag_ode.nn.scaling import Standardise
from dymag_ode.seeds import Seeded


@dataclass(frozen=True)
class TrainingData:
    """What a model is fitted to. `targets` has every row, scaled. `watch` may raise, to end a hopeless training."""

    items: GraphStore
    targets: Tensor
    split: Split
    how: TrainingConfig
    watch: Callable[[int, Tensor], None]
    random: Seeded


class Model(nn.Module, ABC):
    """A head over some reading of the graphs. Its outputs are logits, or standardised values."""

    centre: Tensor
    spread: Tensor
    needs: tuple[str, ...] = ()  # of new graphs, beyond what the settings say: "x", "weights" or "no weights"

    def __init__(self, features: FeatureConfig, config: ModelSettings, target: Target, level: Level) -> None:
        super().__init__()
        self.features, self.config, self.target, self.level = features, config, target, level
        self.register_buffer("centre", torch.zeros(len(target.names), dtype=torch.float64))
        self.register_buffer("spread", torch.ones(len(target.names), dtype=torch.float64))

    @abstractmethod
    def start(self, items: GraphStore, train: np.ndarray) -> None:
        """Compute what is fixed, and fit its scaling on the training rows."""

    @abstractmethod
    def learn(self, lesson: TrainingData) -> None:
        """Fit the rest."""

    @abstractmethod
    def outputs(self, items: GraphStore, rows: Picked) -> Tensor:
        """The outputs for some rows, or for all."""

    @abstractmethod
    def cost(self, items: GraphStore, fitting: Cost) -> Cost:
        """What the solves behind this model took, given what was measured while it was fitted."""

    @abstractmethod
    def dynamics_layer(self) -> tuple[Standardise, Level] | None:
        """The layer that the dynamics' features leave standardised, and what its rows are."""

    def note_needs(self, items: GraphStore) -> None:
        """After training: whether a plug-in asked for x, and whether every graph had weights, or none had."""
        graph, solves = items.graph(self.features), "dynamics" in self.config.reads
        needs = {
            "x": solves and self.features.plug_ins() and "x" in graph.node.loaded,
            "weights": (solves or self.config.name in ("gcn", "graph_net")) and graph.is_weighted_throughout,
            "no weights": graph.weights is None,
        }
        self.needs = tuple(name for name, is_needed in needs.items() if is_needed)

    def learned(self) -> dict[str, Any]:
        """The rates and times that training chose."""
        return {}

    def scale_target(self, values: np.ndarray, train: np.ndarray) -> Tensor:
        """Fit the target's scaling on the training rows, and apply it to all."""
        if self.target.task == "regression":
            known = np.ma.masked_invalid(values[train])
            self.centre.copy_(torch.from_numpy(known.mean(0).filled(0)))
            self.spread.copy_(torch.from_numpy(np.ma.masked_equal(known.std(0), 0).filled(1)))
        return ((torch.from_numpy(values) - self.centre) / self.spread).float()

    @plain_modes()
    @torch.no_grad()
    def estimates(self, items: GraphStore, rows: Picked = None) -> np.ndarray:
        """`[rows, width]`: probabilities, or values in the target's units."""
        return self.read(self.eval().outputs(items, rows))

    def read(self, outputs: Tensor) -> np.ndarray:
        """From outputs to estimates."""
        outputs = outputs.double()
        if self.target.task == "regression":
            return (outputs * self.spread + self.centre).numpy()
        return (outputs.softmax(1) if self.target.task == "classification" else outputs.sigmoid()).numpy()
