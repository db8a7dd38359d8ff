"""Declare a group of settings once, for Python calls, configs, commands and searches to read."""

from __future__ import annotations  # keeps inspect.signature from evaluating names under TYPE_CHECKING

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, dataclass_transform, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError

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

    def keywords(self, group: type[Settings]) -> dict[str, Any]:
        """The values of the settings that a more general group declares."""
        return {name: getattr(self, name) for name in group.model_fields}


_GIVEN_KEYWORDS: ContextVar[dict[str, Any]] = ContextVar("given_keywords")


def takes_settings[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a public function whose signature lists a group's settings, for `help()`, editors and mypy to show.

    Its body gets them from `given_settings`, so the group alone fills in defaults and validates. A misspelt keyword
    raises a `SettingError` with a suggestion. Add the function to `tests/test_signatures.py`, which compares defaults.
    """
    known = inspect.signature(function).parameters.keys() - {"self"}

    @wraps(function)
    def checked(*values: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if not known.issuperset(keywords):
            raise SettingError(" ".join(_unknown(name, name, known) for name in keywords if name not in known))
        token = _GIVEN_KEYWORDS.set(keywords)
        try:
            return function(*values, **keywords)
        finally:
            _GIVEN_KEYWORDS.reset(token)

    return checked


def given_settings[Group: Settings](group: type[Group], **positional: Any) -> Group:
    """In a function under `takes_settings`: the group, built from those of its keywords that the caller gave.

    A setting that the caller may give by position must be passed on in `positional`.
    """
    names = group.model_fields
    given = {name: value for name, value in _GIVEN_KEYWORDS.get().items() if name in names}
    return group(**given | positional)


@dataclass_transform(eq_default=False, field_specifiers=(Field,))
def with_signature[Group: Settings](group: type[Group]) -> type[Group]:
    """Decorate a public group, so that `help()`, editors and mypy show its settings, without pydantic's validators."""
    types, kind = get_type_hints(group), inspect.Parameter.POSITIONAL_OR_KEYWORD
    fields = group.model_fields.items()
    group.__signature__ = inspect.Signature(
        [inspect.Parameter(name, kind, default=field.default, annotation=types[name]) for name, field in fields]
    )
    return group


def _unknown(path: str, name: object, known: Iterable[str]) -> str:
    return f"Unknown setting {path!r}. {suggest(name, known)}"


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
        return _unknown(path, problem["loc"][-1], group.model_fields)
    if problem["type"] == "missing":
        return f"The setting {path!r} is required."
    if problem["type"] == "value_error":
        return f"{path}: {problem['ctx']['error']}" if path else str(problem["ctx"]["error"])
    return f"{path} cannot be {problem['input']!r:.80}. {problem['msg']}."
