"""`dymag-ode predict`."""

from dymag_ode.cli import inputs
from dymag_ode.cli.app import Overrides, Plugins, app, console, error_console
from dymag_ode.cli.display import progress_bars


@app.command()
def predict(
    run: inputs.RunFolder,
    file: inputs.GraphFile,
    output: inputs.Output,
    nodes: inputs.Nodes = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
) -> None:
    """Apply a saved model to the graphs of a file, in the target's own units or class names."""
    with inputs.reading_scope(plugins):
        from dymag_ode.data.export.predictions import write_predictions
        from dymag_ode.data.export.writers import check_output

        check_output(output)
        model, reader = inputs.open_for_run(run, file, overrides, nodes)
        settings = {"input": file.name, "run": run.resolve().name, "target": model.target.model_dump()}
        with progress_bars() as progress:
            rows = write_predictions(
                reader, model.level, model.target, model.of_graph, output, settings, progress, error_console.print
            )
        names = ", ".join(model.target.names)
        console.print(f"Wrote {output}: {rows:,} prediction{'s' * (rows != 1)} of {names}.", soft_wrap=True)
