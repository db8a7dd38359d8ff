"""A baseline: PyG's graph attention network."""

from torch import nn
from torch_geometric.nn import GAT

from dymag_ode.estimators.core.message_passing import MessagePassing
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.nn.messages import Convolutions


@register_model("gat")
class Gat(MessagePassing):
    def make_layers(self) -> nn.Module:
        heads = next(heads for heads in (4, 2, 1) if self.settings.width % heads == 0)
        return Convolutions(GAT, self.settings.width, self.settings.depth, self.settings.dropout, heads=heads)
