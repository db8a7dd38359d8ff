"""Write a commented first config for a user's file."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from dymag_ode.config.reading import read_settings
from dymag_ode.config.sections import Config
from dymag_ode.config.starter import starter_config
from dymag_ode.datasets.config import TARGET_KEYS
from dymag_ode.errors import InputError, require_known
from dymag_ode.files import atomic_path, make_folder
from dymag_ode.graph.options import READING
from dymag_ode.io.options import ReadOptions
from dymag_ode.io.output.writers import output_path
from dymag_ode.progress import messages


def write_first_config(path: Path, out: Path | None, settings: Mapping[str, Any], overwrite: bool) -> tuple[Path, str]:
    """Returns the config's path, and a report of what was read and what to do next."""
    out = out or Path(f"{path.resolve().name.lstrip('.').partition('.')[0] or 'config'}.yaml")
    if out.exists() and (not overwrite or out.resolve() == path.resolve()):
        remedy = "" if overwrite else ", or add --overwrite (in Python, overwrite=True)"
        raise InputError(f"{out} exists. Choose another name{remedy}.")
    data = {"path": path, **settings}
    require_known(data, {"path", *TARGET_KEYS, *ReadOptions.model_fields, *READING})
    features = {key: data.pop(key) for key in READING if key in data}
    text, advice = starter_config(Config(**read_settings({"data": data, "features": features})))
    make_folder(out.parent)
    with atomic_path(out) as draft:
        draft.write_text(text, "utf-8")
    return out, advice


def init_config(
    path: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    target: str | Sequence[str] | None = None,
    nodes: str | PathLike[str] | None = None,
    reading: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Path:
    """Write a commented config that `run` and `tune` can start from, as `dymag-ode init` does.

    Args:
        path: A file or folder of graphs.
        out: The config to write. None is the input's name with `.yaml`, in the working folder.
        target: The column or columns to predict. None takes the only likely one, or else leaves a gap to fill in.
        nodes: A table with one row for each node.
        reading: Other keywords of `read_graphs`, or of a config's `data`, such as `{"graphs": "labels.csv"}`.
        overwrite: Replace `out` if it exists.
        quiet: Do not print what was read, and what to do next, to stderr.

    Returns:
        The config's path.

    Raises:
        InputError: `out` exists, or the input cannot be read.
        SettingError: A key of `reading` is unknown, or its value is not allowed.

    Examples:
        >>> nx.write_graphml(nx.karate_club_graph(), "karate.graphml")
        >>> dm.init_config("karate.graphml", target="club", quiet=True).name
        'karate.yaml'
    """
    given = {key: value for key, value in {"nodes": nodes, "target": target}.items() if value}
    config = None if out is None else output_path(out)
    config, advice = write_first_config(Path(path).expanduser(), config, given | dict(reading or {}), overwrite)
    messages(quiet)(advice)
    return config
