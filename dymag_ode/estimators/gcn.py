"""A baseline: PyG's graph convolutional network."""

from torch import nn
from torch_geometric.nn import GCN

from dymag_ode.estimators.core.message_passing import MessagePassing
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.nn.messages import Convolutions


@register_model("gcn")
class Gcn(MessagePassing):
    reads_weights = True

    def make_layers(self) -> nn.Module:
        return Convolutions(GCN, self.settings.width, self.settings.depth, self.settings.dropout)
