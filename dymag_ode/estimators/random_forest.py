"""scikit-learn's random forest."""

from sklearn.ensemble import RandomForestRegressor

from dymag_ode.estimators.core.registry import register_model
from dymag_ode.estimators.core.trees import Forest


@register_model("random_forest")
class RandomForest(Forest):
    ensemble = RandomForestRegressor
