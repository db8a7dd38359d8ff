"""A baseline: GRAND-l, diffusion along learned attention."""

from torch import nn

from dymag_ode.dynamics.fields.grand import Grand
from dymag_ode.estimators.core.message_passing import MessagePassing
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.nn.messages import Diffusion


@register_model("grand")
class GrandModel(MessagePassing):
    def make_layers(self) -> nn.Module:
        return Diffusion(Grand, self.settings.width, self.settings.depth, self.settings.dropout)
