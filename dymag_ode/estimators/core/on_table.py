"""Models over inputs that are computed once: the paper's MLP, tree ensembles and least squares."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.estimators.core.cost import Cost
from dymag_ode.estimators.core.estimator import Model, TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable, Picked
from dymag_ode.estimators.core.trainer import fit, with_seeded_dropout
from dymag_ode.estimators.core.trees import Trees
from dymag_ode.features.options import Level
from dymag_ode.features.threads import torch_threads
from dymag_ode.nn.mlp import mlp
from dymag_ode.nn.scaling import Resizing, Standardise

# Below this many multiplications, threads gain a step nothing, and wait for each other whenever a core is busy.
_SMALL_STEP = 2**25


class FrozenModel(Model):
    head: nn.Module

    def __init__(self, *settings: Any) -> None:
        super().__init__(*settings)
        self.inputs = InputTable(self.features, self.config.reads, self.input_level())
        self.build()

    def input_level(self) -> Level:
        return self.level

    def build(self) -> None:
        self.head = mlp(self.config.hidden, self.config.dropout, self.target.width)

    def start(self, items: GraphStore, train: np.ndarray) -> None:
        self.inputs.fit(items, train)

    def learn(self, lesson: TrainingData) -> None:
        table = self.inputs.table(lesson.items)
        weights = sum(a * b for a, b in pairwise((table.shape[1], *self.config.hidden, self.target.width)))
        with torch_threads(1 if weights * lesson.how.batch_size < _SMALL_STEP else torch.get_num_threads()):
            head = with_seeded_dropout(self.head, lesson.random)
            fit(self, nn.Sequential(nn.Embedding.from_pretrained(table), head), lesson)

    def outputs(self, items: GraphStore, rows: Picked) -> Tensor:
        return torch.cat([self.head(block) for block in self.inputs.blocks(items, rows)])

    def cost(self, items: GraphStore, fitting: Cost) -> Cost:
        return self.inputs.cost(items)

    def dynamics_layer(self) -> tuple[Standardise, Level] | None:
        return (self.inputs.scale["dynamics"], self.inputs.level) if "dynamics" in self.inputs.scale else None


class _FittedAtOnce(FrozenModel):
    """These need no early stopping, so they also learn from the validation rows."""

    def examples(self, lesson: TrainingData) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and targets `[rows, width]` with classes as one-hot columns."""
        rows = lesson.split.seen
        return self.inputs.table(lesson.items, rows).numpy(), self.target.certain(lesson.targets[rows].double().numpy())

    def outputs(self, items: GraphStore, rows: Picked) -> Tensor:
        sums = super().outputs(items, rows)
        if self.target.task == "regression":
            return sums
        shares = (sums.sigmoid() if self.config.name == "gradient_boosting" else sums).clamp(1e-6, 1 - 1e-6)
        return shares.log() if self.target.task == "classification" else shares.logit()


class TreeModel(_FittedAtOnce):
    head: Trees

    def build(self) -> None:
        self.head = Trees(self.config, self.target.width)

    def learn(self, lesson: TrainingData) -> None:
        seed = int(torch.randint(2**31, (), generator=lesson.random.generator()))
        self.head.fit(*self.examples(lesson), self.target.task, seed)


class _Affine(Resizing):
    weight: Tensor  # [1 + columns, outputs]: the intercept comes first

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(0))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight[0] + x @ self.weight[1:]


class LinearModel(_FittedAtOnce):
    """Least squares. With no inputs, that is the mean, or the classes' frequencies."""

    head: _Affine

    def build(self) -> None:
        self.head = _Affine()

    def learn(self, lesson: TrainingData) -> None:
        x, y = self.examples(lesson)
        x = np.column_stack([np.ones(len(x)), x])
        weights = [np.linalg.lstsq(x[~np.isnan(each)], each[~np.isnan(each)], rcond=1e-6)[0] for each in y.T]
        self.head.weight = torch.tensor(np.stack(weights, 1), dtype=torch.float32)
