"""List the registered fields, with the settings that each takes."""

import inspect
from dataclasses import dataclass, field
from typing import Any

from dymag_ode.dynamics.registry import FIELDS, field_settings
from dymag_ode.errors import DymagError


@dataclass(frozen=True)
class FieldInfo:
    """What `list_dynamics` says about one field.

    Attributes:
        kind: `"linear"`, `"non-linear"` or `"only for dm.solve"`; `"broken"` if its package fails to load.
        summary: The first line of its docstring, or why it failed to load.
        settings: Each setting's default. A setting that must be given has `inspect.Parameter.empty`.

    Examples:
        >>> dm.list_dynamics()["heat"]
        FieldInfo(kind='linear', summary=..., settings={'diffusivity': 1.0...})
    """

    kind: str
    summary: str
    settings: dict[str, Any] = field(default_factory=dict)


def _info(name: str) -> FieldInfo:
    try:
        cls = FIELDS[name]
    except DymagError as error:  # one broken package must not hide the other fields
        return FieldInfo("broken", str(error))
    kind = "only for dm.solve" if cls.mixes_columns else "linear" if cls.linear else "non-linear"
    summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    return FieldInfo(kind, summary, {key: each.default for key, each in field_settings(name).items()})


def list_dynamics() -> dict[str, FieldInfo]:
    """The fields that can be named, yours and other packages' among them, as `dymag-ode dynamics` prints them.

    Returns:
        Each field's description by its name, in alphabetical order.

    Examples:
        >>> dm.list_dynamics()["sprott"].kind
        'non-linear'
    """
    return {name: _info(name) for name in FIELDS.names()}
