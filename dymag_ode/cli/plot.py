"""`dymag-ode plot`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, Plugins, app, console, error_console


class Kind(StrEnum):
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
    kind: Annotated[Kind, typer.Option(help="What to draw.")] = Kind.spread,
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
        from dymag_ode.features.names import distinct_names
        from dymag_ode.io.output.writers import check_output
        from dymag_ode.plotting.figures import ENDINGS, save
        from dymag_ode.plotting.plots import Plots

        output = output or Path(f"{kind.value}.png")
        check_output(output, endings=[each for each in ENDINGS if kind is Kind.spread or each != ".gif"])
        flags = {"times": times, "target": target, "signal": signal, "weight": weight, "nodes": nodes}
        request = arguments.make_request(dynamics, arguments.given_settings(overrides, **flags))
        names = distinct_names([each.name for each in request.features.fields()])
        fields = {name: each.build() for name, each in zip(names, request.features.fields(), strict=True)}
        plots = Plots(request.open(file, labelled=True), fields, request.features, graph, node)
        error_console.print(str(plots.reader.summary))
        if kind is Kind.spread:
            save(plots.spread(moving=output.suffix.lower() == ".gif"), output)
        elif kind is Kind.lyapunov:
            figure, exponents = plots.lyapunov()
            for name, exponent in exponents.items():
                console.print(f"The largest Lyapunov exponent of {name} is {exponent:+z.3f}.")
            console.print(f"A value below {2 / plots.duration:+.2g} is no sign of chaos over this duration.")
            save(figure, output)
        else:
            save(plots.energy() if kind is Kind.energy else plots.pca(request.features.sources), output)
        console.print(f"Wrote {output}.", soft_wrap=True)
