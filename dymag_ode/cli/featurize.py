"""`dymag-ode featurize`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, Plugins, app, console, error_console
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
        from dymag_ode.export.featurize import write_features
        from dymag_ode.io.output.keys import is_one_graph
        from dymag_ode.io.output.writers import check_output

        check_output(output)
        flags = {"times": times, "hops": hops, "moments": moments, "signal": signal, "weight": weight, "nodes": nodes}
        request = arguments.make_request(dynamics, arguments.given_settings(overrides, **flags))
        reader = request.open(file)
        usual = Level.node if is_one_graph(reader) and request.features.sources == "nodes" else Level.graph
        chosen: Any = (level or usual).value
        settings = {"input": file.name, "level": chosen, **request.plain()}
        with progress_bars() as progress:
            job = request.job(chosen)
            rows, columns = write_features(reader, job, output, settings, ray, progress, error_console.print)
        size = f"{rows:,} row{'s' * (rows != 1)} of {columns:,} {chosen} features"
        console.print(f"Wrote {output}: {size}.", soft_wrap=True)
        if reader.signals and request.features.signal is None:
            error_console.print("They describe the graph's shape alone. --signal x also uses the columns of x.")
