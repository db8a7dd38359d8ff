"""Find and build fields by name, for functions, configs and commands."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from dymag_ode.dynamics.base import ODEFunc
from dymag_ode.errors import DymagError, FieldError, SettingError, suggest
from dymag_ode.registry import Registry

Dynamics = str | ODEFunc | Sequence[str | ODEFunc] | nn.ModuleList


class _Fields(Registry[type[ODEFunc]]):
    def add(self, name: str, item: Any, definition: Any = None) -> Any:
        if not (isinstance(item, type) and issubclass(item, ODEFunc)):
            raise FieldError(f"{item!r} cannot be registered as {name!r}: make it a subclass of dm.ODEFunc.")
        return super().add(name, item)

    def unknown(self, name: object) -> DymagError:
        return SettingError(
            f"Unknown dynamics {name!r}. {suggest(name, self.names())} "
            "A field of your own needs @dm.register, an entry point or --plugin."
        )


FIELDS = _Fields("field", "dymag_ode.dynamics.fields", "dymag_ode.dynamics", error=FieldError)


def register[FieldClass: type[ODEFunc]](name: str) -> Callable[[FieldClass], FieldClass]:
    """Make a field available by name in every function, config and command. Use it as a class decorator.

    Args:
        name: What to call the field.

    Raises:
        FieldError: The name is taken, or the class is no `ODEFunc`.

    Examples:
        >>> @dm.register("decay")
        ... class Decay(dm.ODEFunc):
        ...     def rhs(self, t, state, graph):
        ...         return -state
        >>> dm.solve(nx.path_graph(3), "decay", [1.0, 2.0, 3.0], times=2).u.shape
        torch.Size([2, 3, 1])
    """
    if not isinstance(name, str):
        raise FieldError('register needs the name first: write @dm.register("my_field") above the class.')
    return lambda cls: FIELDS.add(name, cls)


def field_settings(name: str) -> dict[str, inspect.Parameter]:
    """A field's constructor arguments, which are its config keys."""
    signature = inspect.signature(FIELDS[name].__init__, annotation_format=Format.FORWARDREF)
    parameters = list(signature.parameters.values())[1:]
    return {each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def make_field(name: str, /, **settings: Any) -> ODEFunc:
    """Build a field from its name and constructor arguments."""
    cls = FIELDS[name]
    if settings and (unknown := sorted(settings.keys() - field_settings(name).keys())):
        raise SettingError(f"{name!r} has no setting {unknown[0]!r}. {suggest(unknown[0], field_settings(name))}")
    try:
        return cls(**settings)
    except DymagError:
        raise
    except (TypeError, ValueError) as error:
        raise SettingError(f"The field {name!r} cannot be built from {settings}: {error}") from error


def as_field(dynamics: object) -> ODEFunc:
    """What the public functions accept as a field: a name or an instance."""
    if isinstance(dynamics, ODEFunc):
        return dynamics
    if isinstance(dynamics, str):
        return make_field(dynamics)
    hint = f"Call it: {dynamics.__name__}()." if isinstance(dynamics, type) else "Try 'heat' or dm.Heat()."
    raise SettingError(f"The dynamics must be a name or an ODEFunc instance, not {dynamics!r:.80}. {hint}")


def as_fields(dynamics: Dynamics) -> list[ODEFunc]:
    """One field, or each of a list."""
    if not isinstance(dynamics, list | tuple | nn.ModuleList):
        return [as_field(dynamics)]
    if not len(dynamics):
        raise SettingError("The list of dynamics is empty. Name at least one, such as 'heat'.")
    return [as_field(each) for each in dynamics]
