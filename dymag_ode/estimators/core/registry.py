"""From a config to its kind of model."""

from dymag_ode.datasets.target import Target
from dymag_ode.estimators.core.estimator import Model
from dymag_ode.estimators.core.learned_dynamics import LearnedModel
from dymag_ode.estimators.core.message_passing import PassingModel
from dymag_ode.estimators.core.on_table import FrozenModel, LinearModel, TreeModel
from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level

_FAMILIES = {"mlp": FrozenModel, "trees": TreeModel, "linear": LinearModel, "messages": PassingModel}


def make_model(features: FeatureConfig, config: ModelSettings, target: Target, level: Level) -> Model:
    return (LearnedModel if features.learn else _FAMILIES[config.family])(features, config, target, level)
