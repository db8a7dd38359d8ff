"""Declare the options that the commands which read graph files share, and parse them into keywords."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from dymag_ode.cli.app import command_scope
from dymag_ode.errors import DymagError, SettingError, require_known

GraphFile = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="An edge list, a graph file, molecules, a structure, or a folder of them."),
]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `dymag-ode run` wrote.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="A .npz, .parquet or .csv file.")]
Dynamics = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A field, or '{name: wave, speed: 2}'; repeatable.", show_default="heat"),
]
Times = Annotated[str | None, typer.Option(metavar="T", help="A count T for t = 1..T, or times such as 0.5,1,2.")]
Signal = Annotated[str | None, typer.Option(metavar="NAME", help="The node attribute that scales each Dirac, as x.")]
Weight = Annotated[str | None, typer.Option(metavar="COLUMN", help="The edges' weights; null ignores weights.")]
Nodes = Annotated[Path | None, typer.Option(metavar="TABLE", help="A table of nodes, joined by id.")]


def parse_settings(overrides: Sequence[str] | None, **flags: Any) -> dict[str, Any]:
    """`--set` and the flags that stand for a setting, as one mapping. A config's section name may lead a key."""
    from dymag_ode.config.overrides import apply_overrides

    texts = [re.sub(r"^\s*(features|data)\.", "", each) for each in overrides or ()]
    # A lone comma or bar is not YAML, and the column 007 is not the number 7.
    literal = r"(separator|decimal)=(.)|(id|smiles|split|weight)=(?!null$|['\"])(.+)"
    for place, text in enumerate(texts):
        if found := re.fullmatch(literal, text):
            texts[place] = f"{found[1] or found[3]}={json.dumps(found[2] or found[4], ensure_ascii=False)}"
    if (times := flags.pop("times", None)) is not None:
        texts.append(f"times={times if times.isdecimal() or times.startswith('[') else f'[{times}]'}")
    given = {name: value for name, value in flags.items() if value is not None}
    if given.get("weight", "").lower() in ("null", "none"):
        given["weight"] = None
    return apply_overrides(given, texts)


def fields_and_settings(
    dynamics: Sequence[str] | None, overrides: Sequence[str] | None, **flags: Any
) -> tuple[Any, dict[str, Any]]:
    """The fields and the other keywords for `featurize` or `plot`. `--set dynamics.KEY=` edits the field."""
    from dymag_ode.config.overrides import parse_yaml
    from dymag_ode.io.feature_request import REQUEST_KEYS

    settings = parse_settings(overrides, **flags)
    require_known(settings, {*REQUEST_KEYS, "dynamics"})
    fields = [parse_yaml(text, f"--dynamics {text}") for text in dynamics or ()]
    chosen = fields if len(fields) > 1 else fields[0] if fields else {}
    if (changes := settings.pop("dynamics", None)) is not None:
        if isinstance(chosen, list):
            raise SettingError("With several fields, give each its settings: --dynamics '{name: wave, speed: 2}'.")
        field = chosen if isinstance(chosen, dict) else {"name": chosen}
        chosen = field | changes if isinstance(changes, dict) else changes
    return chosen, settings


@contextmanager
def reading_scope(plugins: Sequence[Path] | None) -> Iterator[None]:
    """`command_scope`, which also says how to give a setting that the library's message names."""
    with command_scope(plugins):
        try:
            yield
        except DymagError as error:
            from dymag_ode.integrate.options import SolveOptions
            from dymag_ode.io.options import ReadOptions

            named = [first or second for first, second in re.findall(r"`(\w+)`|\b(\w+)=", str(error))]
            if keys := [key for key in named if key in ReadOptions.model_fields | SolveOptions.model_fields]:
                raise DymagError(f"{error} (On the command line: --set {keys[0]}=VALUE)") from None
            raise
