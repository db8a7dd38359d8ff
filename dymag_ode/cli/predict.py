"""`dymag-ode predict`."""

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, Plugins, app, console, error_console
from dymag_ode.cli.display import progress_bars


@app.command()
def predict(
    run: arguments.RunFolder,
    file: arguments.GraphFile,
    output: arguments.Output,
    nodes: arguments.Nodes = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
) -> None:
    """Apply a saved model to the graphs of a file, in the target's own units or class names."""
    with arguments.reading_scope(plugins):
        from dymag_ode.export.predictions import write_predictions
        from dymag_ode.io.output.writers import check_output

        check_output(output)
        model, reader = arguments.open_for_run(run, file, overrides, nodes)
        settings = {"input": file.name, "run": run.resolve().name, "target": model.target.model_dump()}
        with progress_bars() as progress:
            rows = write_predictions(
                reader, model.level, model.target, model.of_graph, output, settings, progress, error_console.print
            )
        names = ", ".join(model.target.names)
        console.print(f"Wrote {output}: {rows:,} prediction{'s' * (rows != 1)} of {names}.", soft_wrap=True)
