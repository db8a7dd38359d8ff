"""Models by name, and from a config's `model` section to its settings and its model."""

from collections.abc import Callable, Mapping
from typing import Any

from dymag_ode.datasets.target import Target
from dymag_ode.errors import SettingError, suggest
from dymag_ode.estimators.core.estimator import Estimator
from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.features.config import FeatureConfig
from dymag_ode.features.options import Level
from dymag_ode.registry import Registry


class _Models(Registry[type[Estimator]]):
    def add(self, name: str, item: Any, definition: Any = None) -> Any:
        if not (isinstance(item, type) and issubclass(item, Estimator)):
            raise SettingError(f"{item!r} cannot be registered as {name!r}: make it a subclass of dm.Estimator.")
        if missing := sorted(item.__abstractmethods__):
            raise SettingError(f"{item.__name__} cannot be registered as {name!r}: it has no method {missing[0]}.")
        return super().add(name, item)

    def unknown(self, name: object) -> SettingError:
        advice = "A model of your own needs @dm.register_model, an entry point or --plugin."
        return SettingError(f"{super().unknown(name)} {advice}")


MODELS = _Models("model", "dymag_ode.estimators", "dymag_ode.models")


def register_model[EstimatorClass: type[Estimator]](name: str) -> Callable[[EstimatorClass], EstimatorClass]:
    """Make an `Estimator` available by name in every config, study and saved run. Use it as a class decorator.

    Args:
        name: What `model.name` calls it.

    Raises:
        SettingError: The name is taken, or the class is no complete `Estimator`.

    Examples:
        >>> @dm.register_model("zero")
        ... class Zero(dm.Estimator):
        ...     def fit(self, data):
        ...         pass
        ...     def estimate(self, graphs, rows):
        ...         return np.zeros((len(rows), self.target.width))
    """
    if not isinstance(name, str):
        raise SettingError('register_model needs the name first: write @dm.register_model("my_model") above the class.')
    return lambda cls: MODELS.add(name, cls)


def unknown_setting(name: str, key: str) -> str:
    """Why the model `name` cannot take `key`."""
    if owners := [each for each in MODELS.names() if key in MODELS[each].Settings.model_fields]:
        return f"{name} has no setting {key!r}, which is for {', '.join(owners)}. Remove it."
    return f"Unknown setting 'model.{key}'. {suggest(key, MODELS[name].Settings.model_fields)}"


def model_settings(section: Any) -> ModelSettings:
    """A `model` section, as the `Settings` of the model that it names. For use in a pydantic validator."""
    if isinstance(section, ModelSettings):
        return section
    if not isinstance(section, Mapping):
        raise ValueError(f"give a model's name, or {{name: ..., its settings}}; not {section!r:.80}.")
    name = str(section.get("name", ModelSettings().name))
    kind = MODELS[name]
    for key in sorted(map(str, section.keys() - kind.Settings.model_fields.keys())):
        raise ValueError(unknown_setting(name, key))
    inputs = kind.default_inputs if section.get("inputs") is None else section["inputs"]
    settings = kind.Settings.model_validate({**section, "name": name, "inputs": inputs})
    if not settings.inputs and kind.default_inputs and kind.needs_inputs:
        raise ValueError(f"{name} needs at least one of `inputs`, such as [dynamics].")
    return settings


def make_model(features: FeatureConfig, settings: ModelSettings, target: Target, level: Level) -> Estimator:
    return MODELS[settings.name].build(features, settings, target, level)
