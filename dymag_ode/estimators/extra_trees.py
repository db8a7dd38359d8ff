"""scikit-learn's extremely randomised trees."""

from sklearn.ensemble import ExtraTreesRegressor

from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.trees import Forest


@register_model("extra_trees")
class ExtraTrees(Forest):
    ensemble = ExtraTreesRegressor
