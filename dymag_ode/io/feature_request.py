"""Sort the keywords of `featurize` and `plot` into how to read a file and which features to compute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from torch import nn

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.dynamics.registry import FIELDS
from dymag_ode.features.config import FeatureConfig
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.reader import Reader
from dymag_ode.settings import given_settings

FieldSpec = str | Mapping[str, Any] | ODEFunc
"""A field's name, its name and settings as in `{"name": "wave", "speed": 2}`, or the field itself."""
FieldSpecs = FieldSpec | Sequence[FieldSpec] | nn.ModuleList
REQUEST_KEYS = frozenset({*ReadOptions.model_fields, *FeatureConfig.model_fields} - {"dynamics", "learn"})


@dataclass(frozen=True)
class FeatureRequest:
    """Validated settings. Use `fields`, and not `features.dynamics`. `descriptions` has their names and settings."""

    reading: ReadOptions
    features: FeatureConfig
    fields: list[ODEFunc]
    descriptions: list[dict[str, Any]]
    has_instances: bool  # the description of a field that was given as an object is not the whole of it

    @property
    def field_names(self) -> list[str]:
        return [each["name"] for each in self.descriptions]

    def open(self, path: str | PathLike[str], labelled: bool = False) -> Reader:
        return Reader(path, self.reading, self.features.reading(), labelled)

    def plain(self) -> dict[str, Any]:
        """Every setting, in types that JSON holds."""
        return {
            "dynamics": self.descriptions,
            "features": self.features.portable(exclude={"dynamics", "learn"}),
            "reading": self.reading.model_dump(mode="json"),
        }


def _describe(field: ODEFunc) -> dict[str, Any]:
    names = (name for name, cls in FIELDS.items.items() if cls is type(field))
    return {"name": next(names, type(field).__name__.lower()), "instance": repr(field)}


def given_request(dynamics: FieldSpecs) -> FeatureRequest:
    """In a function under `takes_settings`: its fields, and the settings that its caller gave."""
    reading = given_settings(ReadOptions)
    specs = list(dynamics) if isinstance(dynamics, list | tuple | nn.ModuleList) else [dynamics]
    # A config cannot hold an instance, so the default field stands in for it there.
    named = [{} if isinstance(each, ODEFunc) else each for each in specs]
    features = given_settings(FeatureConfig, dynamics=named[0] if len(named) == 1 else named)
    pairs = list(zip(specs, features.fields(), strict=True))
    fields = [spec if isinstance(spec, ODEFunc) else config.build() for spec, config in pairs]
    descriptions = [_describe(spec) if isinstance(spec, ODEFunc) else config.model_dump() for spec, config in pairs]
    return FeatureRequest(reading, features, fields, descriptions, any(isinstance(each, ODEFunc) for each in specs))
