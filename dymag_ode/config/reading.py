"""From a YAML file or a mapping, with overrides, to a config's unvalidated settings."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dymag_ode.config.overrides import apply_overrides, group_of, parse_yaml
from dymag_ode.config.sections import Config
from dymag_ode.datasets.config import PATH_KEYS
from dymag_ode.errors import SettingError
from dymag_ode.files import Folder

_CONFIG_ENDINGS = (".yaml", ".yml", ".json")
ConfigSource = Folder | Mapping[str, Any] | Config


def read_settings(
    source: ConfigSource, overrides: Iterable[str] = (), data_root: Folder = None, target: Any = None
) -> dict[str, Any]:
    """The unvalidated contents of a YAML file or a mapping, with `KEY=VALUE` overrides applied.

    A folder is the data itself, and so is any file but a config if a `target` is given.
    """
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() not in _CONFIG_ENDINGS:
        source = {"data": {"path": fspath(source)}} if target or Path(source).is_dir() else source
    settings: Any = source.plain() if isinstance(source, Config) else source
    homes = [Path(), *([Path(data_root)] if data_root else [])]
    if isinstance(source, str | PathLike):
        homes.append(Path(source).parent)
        try:
            with Path(source).open("rb") as file:
                settings = parse_yaml(file, source)
        except OSError as error:
            raise SettingError(f"The config {source} cannot be read: {error.strerror}. Give a YAML file.") from None
    settings = {} if settings is None else settings
    if not isinstance(settings, Mapping) or not all(isinstance(key, str) for key in settings):
        raise SettingError(
            f"A config has sections such as `data: {{name: MUTAG}}`, but this one is {settings!r:.80}. "
            "To train on a file of data, name its column with --target."
        )
    settings = apply_overrides(settings, overrides)
    if target:
        group_of(settings, "data.target")[0]["target"] = target
    if isinstance(data := settings.get("data"), dict) and data.get("path"):
        data |= {key: _located(key, data[key], homes) for key in PATH_KEYS if isinstance(data.get(key), str | PathLike)}
    return settings


def _located(key: str, path: str | PathLike[str], homes: list[Path]) -> str:
    """A relative path may be from the working folder, the data root or the config's folder."""
    places = list(dict.fromkeys(str((home / Path(path).expanduser()).absolute()) for home in homes))
    found = list({Path(place).resolve(): place for place in places if Path(place).exists()}.values())
    if len(found) > 1:
        raise SettingError(f"data.{key} is {path}, which could be {' or '.join(found)}. Give the full path.")
    if not found:
        raise SettingError(f"data.{key} is {path}, but there is no {' or '.join(places)}. Check it, or --data-root.")
    return found[0]
