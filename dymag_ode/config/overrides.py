"""Settings as text: YAML documents, and `KEY=VALUE` overrides of them."""

import re
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from typing import IO, Any

import yaml

from dymag_ode.errors import LimitError, SettingError

# Aliases let a few lines stand for billions of values. Text counts as one more value for each `_CHARACTERS`.
MAX_VALUES, MAX_NESTING, _CHARACTERS = 1_000_000, 50, 20


def _contents(value: Any) -> Collection[Any]:
    """What lies directly inside a value, or inside the YAML node that will become one."""
    if isinstance(value, yaml.MappingNode):
        return [part for pair in value.value for part in pair]
    if isinstance(value, yaml.Node):
        value = value.value
    if isinstance(value, str | bytes):
        return range(len(value) // _CHARACTERS)
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    return value if isinstance(value, list | tuple | set | frozenset) else ()


def _too_deep(origin: object) -> LimitError:
    return LimitError(
        f"{origin} is nested past the limit of {MAX_NESTING} levels, or contains itself. Check its aliases."
    )


def _require_small(value: Any, origin: object) -> None:
    """Count a level at a time, so that the work is bounded however often a part is repeated."""
    level, count = [value], 0
    for _ in range(MAX_NESTING + 1):
        below: list[Any] = []
        for contents in map(_contents, level):
            if (count := count + len(contents)) > MAX_VALUES:
                raise LimitError(
                    f"{origin} holds more than the limit of {MAX_VALUES:,} values, counting each use of an alias. "
                    "Repeat less, and keep data in files of its own."
                )
            below += contents
        if not (level := below):
            return
    raise _too_deep(origin)


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {name!r} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# YAML 1.1, which PyYAML follows, takes 1e-7 for text.
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
    )


def parse_yaml(text: str | IO[bytes], origin: object) -> Any:
    """One YAML value. `origin` says in an error where the text came from."""
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        _require_small(node, origin)  # before merge keys are expanded
        return None if node is None else loader.construct_document(node)
    except RecursionError:
        raise _too_deep(origin) from None
    except (yaml.YAMLError, ValueError) as error:
        raise SettingError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def format_yaml(settings: Mapping[str, Any]) -> str:
    """The text that `parse_yaml` reads back as `settings`."""
    return yaml.dump(dict(settings), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def group_of(settings: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The dict that holds a dotted key, made if it is missing, and the key's name within it."""
    # The keys of `search` are themselves dotted.
    *path, name = key.split(".", 1) if key.startswith("search.") else key.split(".")
    for part in path:
        group = settings.get(part)
        if group is None or isinstance(group, str):  # `dynamics: wave` is short for `dynamics: {name: wave}`
            group = settings[part] = {} if group is None else {"name": group}
        if not isinstance(group, dict):
            raise SettingError(f"{key!r} cannot be set, because {part!r} is {group!r:.80} and not a group of settings.")
        settings[part] = dict(group)  # an alias may share the group with another key
        settings = settings[part]
    return settings, name


def apply_overrides(settings: Mapping[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """A copy of `settings` with each `dotted.key=VALUE` applied in order. Values are YAML."""
    _require_small(settings, "The config")
    changed = deepcopy(dict(settings))
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, value = (part.strip() for part in override.partition("="))
        if not key or not equals:
            raise SettingError(f"The override {override!r} has no KEY=VALUE form, as features.times=20 has.")
        group, name = group_of(changed, key)
        group[name] = parse_yaml(value, f"The value of {key}")
    _require_small(changed, "The config")
    return changed
