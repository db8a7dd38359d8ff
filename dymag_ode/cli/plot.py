"""`dymag-ode plot` saves a picture of dynamics on a file's graphs."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, Plugins, app, console


class PlotKind(StrEnum):
    spread = "spread"
    energy = "energy"
    pca = "pca"
    lyapunov = "lyapunov"


@app.command()
def plot(
    file: arguments.GraphFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="A .png, .svg, .pdf or .gif file.", show_default="KIND.png"),
    ] = None,
    kind: Annotated[PlotKind, typer.Option(help="What to draw.")] = PlotKind.spread,
    dynamics: arguments.Dynamics = None,
    node: Annotated[
        str | None, typer.Option(metavar="ID", help="The source.", show_default="the node with the most neighbours")
    ] = None,
    graph: Annotated[str | None, typer.Option(metavar="ID", help="One of the file's graphs.")] = None,
    times: arguments.Times = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The label that colours energy and pca.")] = None,
    signal: arguments.Signal = None,
    weight: arguments.Weight = None,
    nodes: arguments.Nodes = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
) -> None:
    """Draw dynamics spreading from a node, their energy, a PCA of the features, or the largest Lyapunov exponent."""
    with arguments.reading_scope(plugins):
        from dymag_ode.plotting import api

        output = output or Path(f"{kind.value}.png")
        flags = {"times": times, "target": target, "signal": signal, "weight": weight, "nodes": nodes}
        fields, settings = arguments.fields_and_settings(dynamics, overrides, **flags)
        api.plot(file, output, fields, kind=kind.value, graph=graph, node=node, **settings)
        console.print(f"Wrote {output}.", soft_wrap=True)
