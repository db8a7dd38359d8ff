"""The base of every group of settings: declared once, then read by Python calls, configs and searches."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from dymag_ode.errors import SettingError, suggest

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _Explained(ModelMetaclass):
    """Turns pydantic's report into a `SettingError`.

    Pydantic builds nested groups without calling their class, so the outermost call reports a key's whole path.
    """

    def __call__(cls: Any, *values: Any, **settings: Any) -> Any:
        if values:
            settings |= _named(cls, values, settings)
        try:
            return super().__call__(**settings)
        except ValidationError as error:
            raise SettingError(" ".join(_explain(cls, problem) for problem in error.errors())) from None


class Settings(BaseModel, metaclass=_Explained):
    """Frozen, typed settings that refuse unknown keys. Validators raise `ValueError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    def keywords(self, group: type["Settings"]) -> dict[str, Any]:
        """The values of the settings that a more general group declares."""
        return {name: getattr(self, name) for name in group.model_fields}


def _named(group: Any, values: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    """Positional arguments, under the names of the group's first settings."""
    names = list(group.model_fields)
    if len(values) > len(names):
        raise SettingError(
            f"{group.__name__} has {len(names)} settings, but {len(values)} values were given. "
            f"Give them by name: {', '.join(names)}."
        )
    named = dict(zip(names, values, strict=False))
    if twice := [name for name in named if name in keywords]:
        raise SettingError(
            f"{group.__name__} was given {twice[0]} twice: {named[twice[0]]!r:.80} by position, and "
            f"{keywords[twice[0]]!r:.80} by name. Remove one."
        )
    return named


def _groups(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for part in get_args(annotation):
        yield from _groups(part)


def _explain(group: Any, problem: Any) -> str:
    path = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        for key in problem["loc"][:-1]:
            if key in group.model_fields:
                group = next(_groups(group.model_fields[key].annotation), group)
        return f"Unknown setting {path!r}. {suggest(problem['loc'][-1], group.model_fields)}"
    if problem["type"] == "missing":
        return f"The setting {path!r} is required."
    if problem["type"] == "value_error":
        return f"{path}: {problem['ctx']['error']}" if path else str(problem["ctx"]["error"])
    return f"{path} cannot be {problem['input']!r:.80}. {problem['msg']}."
