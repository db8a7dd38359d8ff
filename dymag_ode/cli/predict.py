"""`dymag-ode predict` writes a saved model's predictions for a file."""

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, Plugins, app, console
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
        from dymag_ode.export import api

        reading = arguments.parse_settings(overrides)
        with progress_bars() as progress:
            written = api.predict(run, file, output, nodes=nodes, reading=reading, progress=progress)
        names = ", ".join(each.removeprefix("predicted ") for each in written.columns if each.startswith("predicted "))
        console.print(
            f"Wrote {output}: {written.rows:,} prediction{'s' * (written.rows != 1)} of {names}.", soft_wrap=True
        )
