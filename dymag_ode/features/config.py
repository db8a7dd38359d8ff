"""A config's `features` section: the keywords of the feature functions, with the field given by name."""

import json
import math
from contextlib import suppress
from typing import Any, Self

import torch
from pydantic import ConfigDict, Field, RootModel, field_validator, model_validator

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.registry import FIELDS, field_settings, make_field
from dymag_ode.features.options import FeatureOptions, SourceKind
from dymag_ode.graph.options import READING, GraphOptions
from dymag_ode.registry import code_digest
from dymag_ode.seeds import Seeded, globally_seeded
from dymag_ode.settings import Settings


def is_plain(value: Any) -> bool:
    """Whether a config or a saved run can hold the value."""
    try:
        json.dumps(value)
    except TypeError:
        return False
    return True


class DynamicsConfig(Settings):
    """A field's name, beside its constructor's arguments. A bare name stands for `{name: ...}`."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(default="heat", description="A field that `dymag-ode dynamics` lists.")

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: Any) -> Any:
        """Spell out the defaults, so that a saved run outlives a change to them."""
        given = {"name": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise ValueError(f"give a field's name, or {{name: ..., its settings}}; not {given!r:.80}.")
        declared = field_settings(str(given.get("name", cls.model_fields["name"].default)))
        settings = {key: each.default for key, each in declared.items() if is_plain(each.default)}
        for key, value in given.items():
            if not is_plain(value):
                raise ValueError(f"{key} is {value!r:.80}, but a config holds only numbers, text and lists.")
            if isinstance(settings.get(key), float) and type(value) in (int, str):
                with suppress(ValueError):
                    value = float(value)
            settings[key] = value
        return settings

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        self.build()
        return self

    def build(self) -> ODEFunc:
        """The field. One that draws random weights draws the same ones each time."""
        with Seeded(0) if self.name in FIELDS.built_in else globally_seeded(0):
            return make_field(self.name, **(self.model_extra or {}))


class SeveralDynamics(RootModel[tuple[DynamicsConfig, ...]]):
    """A list of fields, whose features are concatenated."""

    model_config = ConfigDict(frozen=True)

    @property
    def name(self) -> str:
        return " + ".join(each.name for each in self.root)

    def build(self) -> torch.nn.ModuleList:
        return torch.nn.ModuleList(each.build() for each in self.root)


class FeatureConfig(FeatureOptions):
    """The options of `level_features`, beside the field that `dynamics.build()` gives."""

    dynamics: DynamicsConfig | SeveralDynamics = Field(
        default_factory=DynamicsConfig, description="The field and its settings, or a list of fields."
    )
    sources: SourceKind = Field(default="nodes", description="Whose features a graph pools.")
    signal: str | None = Field(default=None, description="The node attribute that scales each Dirac, such as x.")
    velocity: str | None = Field(default=None, description="The node attribute that holds the initial velocity.")
    learn: tuple[str, ...] = Field(
        default=(), description="What to train end to end: the field's rates by name, `times`, or `parameters`."
    )

    @field_validator("learn", mode="before")
    @classmethod
    def _one_or_many(cls, learn: Any) -> Any:
        return (learn,) if isinstance(learn, str) else learn or ()

    @field_validator("dynamics", mode="wrap")
    @classmethod
    def _one_or_several(cls, given: Any, handler: Any) -> Any:
        """Pydantic would report a mistake once for each of the two forms."""
        if isinstance(given, DynamicsConfig | SeveralDynamics):
            return given
        if isinstance(given, list | tuple) and given:
            return SeveralDynamics.model_validate(given)
        return DynamicsConfig.model_validate(given)

    def reading(self) -> GraphOptions:
        """The keywords that decide how a file's edges are read."""
        return GraphOptions(**{name: getattr(self, name) for name in READING})

    def portable(self, exclude: set[str]) -> dict[str, Any]:
        """The settings as strict JSON, which has no infinity."""
        return self.model_dump(exclude=exclude) | ({"check": "inf"} if self.check == math.inf else {})

    def fields(self) -> tuple[DynamicsConfig, ...]:
        return self.dynamics.root if isinstance(self.dynamics, SeveralDynamics) else (self.dynamics,)

    def plug_ins(self) -> list[str]:
        return [each.name for each in self.fields() if each.name not in FIELDS.built_in]

    def code(self) -> dict[str, str]:
        """A digest of each plug-in's code. A change to it makes stored results stale."""
        return {name: code_digest(FIELDS[name]) for name in self.plug_ins()}

    def key(self) -> str:
        """Equal for two configs that ask for the same features."""
        return json.dumps(self.model_dump(), sort_keys=True)
