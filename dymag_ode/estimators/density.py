"""A baseline: least squares on a graph's edge density."""

from dymag_ode.estimators.core.least_squares import LeastSquares
from dymag_ode.estimators.core.registry import register_model


@register_model("density")
class Density(LeastSquares):
    default_inputs = ("density",)
