"""A baseline: the MLP over the chances that a random walk returns."""

from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.mlp import Mlp


@register_model("random_walk")
class RandomWalk(Mlp):
    default_inputs = ("random_walk", "attributes", "degree")
