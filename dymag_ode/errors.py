"""The failures that a user can cause. Each message names the cause and the remedy."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib import import_module
from types import MappingProxyType, ModuleType


class DymagError(Exception):
    """Base of every error that this library raises on purpose."""


class InputError(DymagError, ValueError):
    """A graph, signal or file is malformed or ambiguous."""


class SettingError(DymagError, ValueError):
    """A keyword or config key is unknown, or its value is not allowed."""


class FieldError(DymagError):
    """A field breaks the contract of `ODEFunc`."""


class SolverError(DymagError):
    """A solve diverged or reached its step limit."""


class CheckError(SolverError):
    """A solve finished but missed its cross-check. `graphs` maps a failed graph's number, from 0, to the reason."""

    graphs: Mapping[int, str] = MappingProxyType({})


class LimitError(DymagError):
    """A request is too large for this machine, or is past a stated limit."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt word, or else all of them."""
    known = sorted(choices)
    nearest = get_close_matches(str(word).lower(), known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only an optional extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DymagError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In your clone of dymag-ode, run: pip install ".[{extra}]"'
        ) from error
