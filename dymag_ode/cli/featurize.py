"""`dymag-ode featurize` writes the features of a file's graphs."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, Plugins, app, console
from dymag_ode.cli.display import progress_bars


class Level(StrEnum):
    node = "node"
    edge = "edge"
    graph = "graph"


@app.command()
def featurize(
    file: arguments.GraphFile,
    output: arguments.Output,
    dynamics: arguments.Dynamics = None,
    level: Annotated[
        Level | None,
        typer.Option(help="What a row is.", show_default="node for one network or structure, otherwise graph"),
    ] = None,
    times: arguments.Times = None,
    hops: Annotated[int | None, typer.Option(metavar="K", help="Sum moments within 1..K hops.")] = None,
    moments: Annotated[int | None, typer.Option(metavar="M", help="Take the powers 1..M.")] = None,
    signal: arguments.Signal = None,
    weight: arguments.Weight = None,
    nodes: arguments.Nodes = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Compute on this Ray cluster.")] = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
) -> None:
    """Write the features of a file's graphs. A command that was stopped resumes when it is run again."""
    with arguments.reading_scope(plugins):
        from dymag_ode.export import api

        flags = {"times": times, "hops": hops, "moments": moments, "signal": signal, "weight": weight, "nodes": nodes}
        fields, settings = arguments.fields_and_settings(dynamics, overrides, **flags)
        chosen: Any = level and level.value
        with progress_bars() as progress:
            written = api.featurize(file, output, fields, level=chosen, ray=ray, progress=progress, **settings)
        size = f"{written.rows:,} row{'s' * (written.rows != 1)} of {len(written.columns):,} {written.level} features"
        console.print(f"Wrote {output}: {size}.", soft_wrap=True)
