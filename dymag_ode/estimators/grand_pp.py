"""A baseline: GRAND++, which is GRAND with a source term."""

from torch import nn

from dymag_ode.dynamics.fields.grand_pp import GrandPP
from dymag_ode.estimators.core.message_passing import MessagePassing
from dymag_ode.estimators.core.registry import register_model
from dymag_ode.nn.messages import Diffusion


@register_model("grand_pp")
class GrandPPModel(MessagePassing):
    def make_layers(self) -> nn.Module:
        return Diffusion(GrandPP, self.settings.width, self.settings.depth, self.settings.dropout)
