"""A baseline: PyG's graph isomorphism network."""

from torch import nn
from torch_geometric.nn import GIN

from dymag_ode.estimators.core.message_passing import MessagePassing
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.nn.messages import Convolutions


@register_model("gin")
class Gin(MessagePassing):
    def make_layers(self) -> nn.Module:
        return Convolutions(GIN, self.settings.width, self.settings.depth, self.settings.dropout)
