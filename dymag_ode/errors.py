"""The errors that a user can cause, and helpers that word their messages."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib import import_module
from types import MappingProxyType, ModuleType


class DymagError(Exception):
    """The base of every error that this library raises on purpose. Its message names the cause and the remedy.

    Examples:
        >>> try:
        ...     dm.node_features(nx.path_graph(3), hop=2)
        ... except dm.DymagError as error:
        ...     print(error)
        Unknown setting 'hop'. Did you mean 'hops'?
    """


class InputError(DymagError, ValueError):
    """A graph, signal or file is malformed or ambiguous.

    Examples:
        >>> dm.solve(nx.path_graph(3), "heat", [1.0, 0.0])
        Traceback (most recent call last):
        dymag_ode.errors.InputError: u0 has shape [2], but it needs one row for each node: [3] or [3, columns].
    """


class SettingError(DymagError, ValueError):
    """A keyword or config key is unknown, or its value is not allowed.

    Examples:
        >>> dm.Solver(rtoll=1e-5)
        Traceback (most recent call last):
        dymag_ode.errors.SettingError: Unknown setting 'rtoll'. Did you mean 'rtol'?
    """


class FieldError(DymagError):
    """A field breaks the contract of `ODEFunc`.

    Examples:
        >>> dm.solve(nx.path_graph(2), dm.ODEFunc(), [1.0, 0.0])
        Traceback (most recent call last):
        dymag_ode.errors.FieldError: ODEFunc has no rhs. Define rhs(self, t, state, graph) on it.
    """


class SolverError(DymagError):
    """A solve diverged or reached its step limit.

    Examples:
        >>> dm.solve(nx.path_graph(2), "heat", [1.0, 0.0], solver=dm.Solver(max_steps=2))
        Traceback (most recent call last):
        dymag_ode.errors.SolverError: The solve reached its step limit, max_steps=2, ...
    """


class CheckError(SolverError):
    """A solve finished, but lies too far from the reference solution that it is checked against.

    Attributes:
        graphs: For each graph that failed, its number, counted from 0, and the reason.

    Examples:
        >>> dm.solve(nx.path_graph(2), "heat", [1.0, 0.0], solver=dm.Solver("euler", step_size=0.5))
        Traceback (most recent call last):
        dymag_ode.errors.CheckError: The cross-check failed: euler with step_size=0.5 has an error of ...
    """

    graphs: Mapping[int, str] = MappingProxyType({})


class LimitError(DymagError):
    """A request is too large for this machine, or is past a stated limit.

    Examples:
        >>> dm.node_features(nx.path_graph(100), times=100_000, hops=10_000, moments=1000)
        Traceback (most recent call last):
        dymag_ode.errors.LimitError: Features of shape [100, 1, 100000, 10000, 1000] would need ...
    """


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt word, or else all of them."""
    known = sorted(choices)
    nearest = get_close_matches(str(word).lower(), known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def require_known(given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse the first setting that is not among the known ones."""
    if unknown := sorted(set(given) - (choices := set(known))):
        raise SettingError(f"Unknown setting {unknown[0]!r}. {suggest(unknown[0], choices)}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only an optional extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise DymagError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In your clone of dymag-ode, run: pip install ".[{extra}]"'
        ) from error
