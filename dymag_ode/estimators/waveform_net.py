"""A network of residual waveform convolutions, with a head that reads nodes, edges or pooled graphs."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor

from dymag_ode.estimators.core.attributes import NodeAttributes
from dymag_ode.estimators.core.estimator import TrainingData
from dymag_ode.estimators.core.flowing import WaveformSettings, flow_graph, layer_work, muted_at
from dymag_ode.estimators.core.graph_store import GraphStore
from dymag_ode.estimators.core.input_table import InputTable
from dymag_ode.estimators.core.message_passing import MessagePassing
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.settings import MAX_LAYERS, MAX_WIDTH, HiddenWidths, MessagePassingSettings
from dymag_ode.estimators.core.trainer import Cycle
from dymag_ode.features.options import Count
from dymag_ode.features.sources import row_owners
from dymag_ode.graph.graph import Graph
from dymag_ode.nn.waveform_layers import WaveformLayers

# Work is counted as `layer_work` counts it, and summed over the epochs.
_WORK_IN_A_BATCH, _USUAL_WORK, _MOST_WORK = 2000, 2.5e6, 2e7
_FEWEST_EPOCHS, _USUAL_EPOCHS, _FEWEST_STEPS = 10, 35, 200


@register_model("waveform_net")
class WaveformNet(MessagePassing):
    """It trains for one cycle of the learning rate, whose length suits the size of the data."""

    class Settings(WaveformSettings, MessagePassingSettings):
        width: Count = Field(default=96, le=MAX_WIDTH, description="Channels of a node's state.")
        depth: Count = Field(default=4, le=MAX_LAYERS, description="Residual layers.")
        hidden: HiddenWidths = Field(default=(128,), description="The head's hidden widths; [] is linear.")
        dropout: float = Field(default=0.0, ge=0, lt=1, description="The share of hidden units dropped in training.")
        times: Count = Field(default=5, le=100, description="Snapshots of the wave, at t = 1, 2, and so on.")

    reads_weights = True
    trunk: WaveformLayers

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.attributes = NodeAttributes(reads_x="attributes" in self.settings.inputs)

    def make_inputs(self) -> InputTable:
        return InputTable(self.features, (), "node")

    def make_layers(self) -> WaveformLayers:
        settings = self.settings
        times = tuple(settings.time_scale * step for step in range(1, settings.times + 1) if settings.flow)
        return WaveformLayers(settings.width, settings.depth, times, settings.dropout)

    def fit_inputs(self, graphs: GraphStore, train: np.ndarray) -> None:
        super().fit_inputs(graphs, train)
        self.attributes.fit(graphs, self.features, self.level, train)

    def node_inputs(self, graphs: GraphStore) -> tuple[Graph, Tensor]:
        graph = graphs.graph(self.features)
        return flow_graph(graph, self.attributes.are_atoms), self.attributes(graph)

    def poolings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.settings.pooling, "mean"]))

    def cycle(self, data: TrainingData) -> Cycle:
        graph, how = data.graphs.graph(self.features), data.training
        owners = np.unique(row_owners(graph, self.level)[data.split.train])
        work = max(layer_work(graph)[owners].sum(), 1)
        if self.level == "graph":
            batches = math.ceil(len(owners) / how.batch_size)
        else:
            batches = min(len(owners), math.ceil(work / _WORK_IN_A_BATCH))
        epochs = np.clip(_USUAL_WORK / work, min(_FEWEST_EPOCHS, _MOST_WORK / work), _USUAL_EPOCHS)
        epochs = min(math.ceil(max(epochs, _FEWEST_STEPS / batches)), how.epochs)
        # A step over all rows at once has no noise, and may be longer.
        return Cycle(epochs, batches, how.learning_rate * (2 if batches > 1 else 4))

    def snapshot_times(self) -> tuple[float, ...]:
        return self.trunk.times

    def muting(self, time: float) -> AbstractContextManager[Any]:
        return muted_at(self.trunk, time)
