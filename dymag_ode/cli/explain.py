"""`dymag-ode explain` draws and prints what a prediction rests on."""

from pathlib import Path
from typing import Annotated

import typer

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, Plugins, app, console
from dymag_ode.cli.display import print_table, progress_bars

_SHOWN = 8


@app.command("explain")
def explain_command(
    run: arguments.RunFolder,
    file: arguments.GraphFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="A .png, .svg or .pdf file.")] = Path(
        "explanation.png"
    ),
    graph: Annotated[
        str | None, typer.Option(metavar="ID", help="One of the file's graphs.", show_default="the first")
    ] = None,
    node: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="The node to explain, for a model of nodes; twice for an edge."),
    ] = None,
    of: Annotated[
        str | None, typer.Option(metavar="NAME", help="The class or target to explain.", show_default="the predicted")
    ] = None,
    nodes: arguments.Nodes = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
) -> None:
    """Attribute a saved model's prediction to nodes and to time scales, and draw that."""
    with arguments.reading_scope(plugins):
        from dymag_ode.evaluation.explanation_plot import draw_explanation

        reading = arguments.parse_settings(overrides)
        with progress_bars() as progress:
            drawn = draw_explanation(run, file, output, graph, node or (), of, nodes, reading, progress)
        console.print(drawn.title, soft_wrap=True)
        for name, rows in {"Nodes": drawn.node_effects, "Snapshots": drawn.snapshot_effects}.items():
            if largest := sorted(rows, key=lambda key: -abs(rows[key]))[:_SHOWN]:
                shown = {key: f"{rows[key]:+.3g}" for key in largest}
                print_table(f"{name} with the largest effect, {drawn.unit}", shown)
        console.print(f"Wrote {output}.", soft_wrap=True)
