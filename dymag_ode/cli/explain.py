"""`dymag-ode explain`."""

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
        import numpy as np

        from dymag_ode.evaluation.explain import explain
        from dymag_ode.graph.convert import as_graph
        from dymag_ode.io.contents import node_ids
        from dymag_ode.io.output.writers import check_output
        from dymag_ode.plotting.figures import ENDINGS, save
        from dymag_ode.plotting.plots import Plots

        check_output(output, endings=[each for each in ENDINGS if each != ".gif"])
        model, reader = arguments.open_for_run(run, file, overrides, nodes)
        plots = Plots(reader, {}, model.features.model_copy(update=dict(reader.graph_options)), graph)
        with progress_bars() as progress:
            found = explain(
                model,
                as_graph(plots.data, reader.graph_options),
                [plots.find_node(each) for each in node or ()],
                of,
                progress,
            )
        is_value = model.target.task == "regression"
        what = (
            f"predicted {found.output} = {found.estimate:.4g}"
            if is_value
            else f"P({found.output}) = {found.estimate:.3g}"
        )
        title = f"{' – '.join(node or ())}{' in ' * bool(node)}{plots.data.graph_id}: {what}"
        unit = "in the target's units" if is_value else "in log-odds"
        save(plots.effects(found.nodes, found.times, unit, title), output)

        console.print(title, soft_wrap=True)
        ids, tried = node_ids(plots.data), np.flatnonzero(~np.isnan(found.nodes))
        effects = {"Nodes": {ids[each]: found.nodes[each] for each in tried}}
        effects["Snapshots"] = {f"t = {time:g}": effect for time, effect in found.times.items()}
        for name, rows in effects.items():
            if largest := sorted(rows, key=lambda key: -abs(rows[key]))[:_SHOWN]:
                print_table(f"{name} with the largest effect, {unit}", {key: f"{rows[key]:+.3g}" for key in largest})
        console.print(f"Wrote {output}.", soft_wrap=True)
