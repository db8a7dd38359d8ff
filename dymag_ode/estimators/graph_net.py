"""A baseline: a Graph Net, with a state for each arc, each node and each graph."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from torch import nn

from dymag_ode.estimators.core.message_passing import MessagePassing
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.settings import MessagePassingSettings, distinct
from dymag_ode.nn.graph_net import GraphNet


@register_model("graph_net")
class GraphNetModel(MessagePassing):
    class Settings(MessagePassingSettings):
        updates: Annotated[tuple[Literal["edge", "node", "global"], ...], BeforeValidator(distinct)] = Field(
            default=("edge", "node", "global"), description="The states that are updated."
        )

    reads_weights = True

    def make_layers(self) -> nn.Module:
        settings = self.settings
        return GraphNet(settings.width, settings.depth, settings.dropout, settings.pooling, settings.updates)
