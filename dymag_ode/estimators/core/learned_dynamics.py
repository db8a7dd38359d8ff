"""The MLP over dynamics that are solved at every step, so that what `features.learn` names is trained with it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dymag_ode.errors import SettingError
from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable
from dymag_ode.estimators.core.scaled import ScaledEstimator
from dymag_ode.estimators.core.trainer import train_network, with_seeded_dropout
from dymag_ode.features.options import FeatureOptions, Level
from dymag_ode.integrate.stats import recording_to
from dymag_ode.nn.encoder import DymagEncoder
from dymag_ode.nn.mlp import mlp
from dymag_ode.nn.scaling import Standardise


class LearnedDynamics(ScaledEstimator):
    """What the model `mlp` becomes under `features.learn`."""

    trains_by_steps = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        features = self.features
        field = features.dynamics.build().requires_grad_("parameters" in features.learn)
        if "parameters" in features.learn and not list(field.parameters()):
            raise SettingError(f"features.learn: {features.dynamics.name} has no parameters. Name its rates instead.")
        numbers = [name for name in features.learn if name != "parameters"]
        sources = features.sources if self.level == "graph" else "nodes"
        options = features.keywords(FeatureOptions)
        self.encoder = DymagEncoder(field, self.level, learn=numbers, sources=sources, **options)
        self.head = mlp(self.settings.hidden, self.settings.dropout, self.target.width)

    def make_inputs(self) -> InputTable:
        return InputTable(self.features, (), self.level)  # the encoder stands in for the table

    def _encode(self, graphs: GraphStore, rows: Tensor) -> Tensor:
        graph = graphs.graph(self.features)
        if self.level == "graph":
            chosen, place = np.unique(rows.cpu().numpy(), return_inverse=True)
            return self.encoder(graph.select(chosen))[place]
        return self.encoder(graph, nodes=rows.cpu()) if self.level == "node" else self.encoder(graph, edges=rows.cpu())

    @recording_to()
    def fit_inputs(self, graphs: GraphStore, train: np.ndarray) -> None:
        if logs := dict(self.encoder.logs):
            output = self.eval()._encode(graphs, torch.from_numpy(train[:8])).sum()
            gradients = torch.autograd.grad(output, list(logs.values()), allow_unused=True)
            if unused := [name for name, gradient in zip(logs, gradients, strict=True) if gradient is None]:
                raise SettingError(
                    f"features.learn: no gradient reaches {unused[0]}. The field must read self.{unused[0]} as it runs."
                )

    def learn(self, data: TrainingData, targets: Tensor) -> None:
        head = with_seeded_dropout(self.head, data.random)
        train_network(self, _OnRows(self.encoder, head, partial(self._encode, data.graphs)), data, targets)

    def outputs(self, graphs: GraphStore, rows: np.ndarray) -> Tensor:
        return self.head(self._encode(graphs, torch.from_numpy(rows)).float())

    def embed(self, graphs: GraphStore, rows: np.ndarray) -> np.ndarray:
        return self._encode(graphs, torch.from_numpy(rows)).numpy()

    def features_layer(self) -> tuple[Standardise, Level]:
        return self.encoder.scale, self.level

    def learned(self) -> dict[str, Any]:
        return {name: value.tolist() for name, value in self.encoder.learned().items()}


class _OnRows(nn.Module):
    def __init__(self, encoder: DymagEncoder, head: nn.Module, encode: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.encoder, self.head, self.encode = encoder, head, encode

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.encode(rows).float())
