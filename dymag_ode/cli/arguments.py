"""What the commands that read a file of graphs share: their options, and settings from them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dymag_ode.cli.app import command_scope
from dymag_ode.errors import DymagError, SettingError, suggest

if TYPE_CHECKING:
    from dymag_ode.estimators.core.predictor import Predictor
    from dymag_ode.export.jobs import Job
    from dymag_ode.features.config import FeatureConfig
    from dymag_ode.features.options import Level
    from dymag_ode.io.options import ReadOptions
    from dymag_ode.io.reader import Reader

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


def given_settings(overrides: Sequence[str] | None, **flags: Any) -> dict[str, Any]:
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


def require_known(settings: Mapping[str, Any], known: set[str]) -> None:
    if unknown := sorted(settings.keys() - known):
        raise SettingError(f"Unknown setting {unknown[0]!r}. {suggest(unknown[0], known)}")


def open_for_run(
    run: Path, file: Path, overrides: Sequence[str] | None, nodes: Path | None
) -> tuple["Predictor", "Reader"]:
    """A saved model, and new data read as its own was."""
    from dymag_ode.estimators.core.predictor import load
    from dymag_ode.export.predictions import open_like
    from dymag_ode.graph.options import GraphOptions
    from dymag_ode.io.options import ReadOptions

    given = given_settings(overrides, nodes=nodes)
    require_known(given, {*ReadOptions.model_fields, "weight", "symmetrize"})
    model = load(run)
    edges = {key: given.pop(key) for key in ("weight", "symmetrize") if key in given}
    options = GraphOptions(**dict(model.edges) | edges)
    reader = open_like(file, given, model.reading, options, model.signals if model.reads_x else ())
    if "columns" in given and model.reads_x and tuple(reader.signals) != model.signals:
        raise SettingError(f"The model finds its columns by name, as {model.signals!s:.200}. Remove --set columns.")
    if "weight" not in edges:
        model.require_weights(reader.built or [], "Set `weight` to their column, or to null if all edges are equal.")
    reader.require_finite(*model.attributes)
    return model, reader


@dataclass(frozen=True)
class Request:
    """A command's settings, sorted by who reads them."""

    reading: "ReadOptions"
    features: "FeatureConfig"

    def open(self, path: Path, labelled: bool = False) -> "Reader":
        from dymag_ode.io.reader import Reader

        return Reader(path, self.reading, self.features.reading(), labelled)

    def job(self, level: "Level") -> "Job":
        from dymag_ode.export.jobs import Job

        if self.features.sources != "nodes" and level != "graph":
            raise SettingError("`sources` says what is pooled into a graph. Use --level graph, or --level edge.")
        return Job([each.build() for each in self.features.fields()], level, self.features, self.features.sources)

    def plain(self) -> dict[str, Any]:
        """Every setting, in types that JSON holds."""
        return {
            "dynamics": [each.model_dump() for each in self.features.fields()],
            "features": self.features.portable(exclude={"dynamics", "learn"}),
            "reading": self.reading.model_dump(mode="json"),
        }


def make_request(dynamics: Sequence[str] | None, settings: dict[str, Any]) -> Request:
    from dymag_ode.config.overrides import parse_yaml
    from dymag_ode.features.config import FeatureConfig
    from dymag_ode.features.options import FeatureOptions
    from dymag_ode.io.options import ReadOptions

    known = {*FeatureOptions.model_fields, "sources"}
    require_known(settings, {*ReadOptions.model_fields, *known, "dynamics"})
    fields = [parse_yaml(text, f"--dynamics {text}") for text in dynamics or ()]
    chosen = fields if len(fields) > 1 else fields[0] if fields else {}
    if (changes := settings.get("dynamics")) is not None:
        if isinstance(chosen, list):
            raise SettingError("With several fields, give each its settings: --dynamics '{name: wave, speed: 2}'.")
        field = chosen if isinstance(chosen, dict) else {"name": chosen}
        chosen = field | changes if isinstance(changes, dict) else changes
    reading, features = (
        {key: value for key, value in settings.items() if key in group} for group in (ReadOptions.model_fields, known)
    )
    return Request(ReadOptions(**reading), FeatureConfig(dynamics=chosen, **features))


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
