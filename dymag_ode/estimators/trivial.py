"""A baseline: the target's mean, or the frequencies of the classes."""

from dymag_ode.estimators.core.least_squares import LeastSquares
from dymag_ode.estimators.core.registry import register_model


@register_model("trivial")
class Trivial(LeastSquares):
    """Least squares with no inputs."""
