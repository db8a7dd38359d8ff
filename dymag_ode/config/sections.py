"""A run's whole config. Each section's settings live with the code that reads them."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, SerializeAsAny

from dymag_ode.datasets.config import DataConfig
from dymag_ode.estimators.core.registry import MODELS, model_settings
from dymag_ode.estimators.core.settings import ModelSettings
from dymag_ode.estimators.core.training import TrainingConfig
from dymag_ode.features.config import FeatureConfig
from dymag_ode.registry import code_digest
from dymag_ode.settings import Settings


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings in types that YAML and JSON hold."""
    return json.loads(
        json.dumps(settings, default=lambda each: dict(each) if isinstance(each, Settings) else str(each))
    )


def _section(value: Any) -> Any:
    """A heading with nothing under it is all defaults, and a bare word is a name."""
    return {} if value is None else {"name": value} if isinstance(value, str) else value


class Config(Settings):
    """Everything that decides a run's result."""

    data: Annotated[DataConfig, BeforeValidator(_section)] = DataConfig()
    features: Annotated[FeatureConfig, BeforeValidator(_section)] = Field(default_factory=FeatureConfig)
    model: Annotated[SerializeAsAny[ModelSettings], BeforeValidator(model_settings), BeforeValidator(_section)] = Field(
        default_factory=lambda: model_settings({})
    )
    training: Annotated[TrainingConfig, BeforeValidator(_section)] = TrainingConfig()
    search: dict[str, Any] | None = Field(default=None, description="Dotted keys with choices or ranges to try.")
    objectives: Any = Field(default=None, description="What a study optimises: score, nfe, seconds, error.")

    def plain(self) -> dict[str, Any]:
        """Every setting, in types that YAML and JSON hold."""
        unused: dict[str, Any] = {key: True for key in ("search", "objectives") if getattr(self, key) is None}
        unused["data"] = DataConfig.model_fields.keys() - self.data.relevant()
        return plain(self.model_dump(exclude=unused))

    def code(self) -> dict[str, str]:
        """A digest of the code of each plug-in that it names. A change to one makes stored results stale."""
        digests = {f"the field {name}": digest for name, digest in self.features.code().items()}
        name = self.model.name
        return digests | ({} if name in MODELS.built_in else {f"the model {name}": code_digest(MODELS[name])})

    def with_training(self, **settings: Any) -> Self:
        return self.model_copy(update={"training": self.training.model_copy(update=settings)})
