"""The command `dymag-ode tune`, which runs a study and prints its winner."""

from pathlib import Path
from typing import Annotated

import typer

from dymag_ode.cli.app import DataRoot, Overrides, Plugins, app, command_scope, console, error_console
from dymag_ode.cli.display import print_table, progress_bars


@app.command("tune")
def tune_command(
    config: Annotated[Path, typer.Argument(help="A run's YAML config, with a `search`.")],
    trials: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The total, with earlier ones; by default training.trials.")
    ] = None,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, help="Worker processes.")] = 1,
    storage: Annotated[
        str | None, typer.Option(metavar="URL", help="A PostgreSQL or SQLite URL; by default study.db in --out.")
    ] = None,
    name: Annotated[str, typer.Option(help="The study's name, where a database holds several.")] = "dymag-ode",
    data_root: DataRoot = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The study's folder; by default in studies/.")] = None,
    overrides: Overrides = None,
    plugins: Plugins = None,
) -> None:
    """Search any settings of a config with Optuna. The same command resumes."""
    with command_scope(plugins):
        try:
            with progress_bars() as progress:
                from dymag_ode.tuning.report import state_counts, trial_table, winner_scores, winner_settings
                from dymag_ode.tuning.study import run_study

                result = run_study(config, trials, jobs, storage, name, data_root, out, overrides or (), None, progress)
        except KeyboardInterrupt:
            error_console.print("Stopped. Finished trials are kept, and the same command resumes.")
            raise typer.Exit(130) from None
        if result.data_summary:
            console.print(result.data_summary, soft_wrap=True)
        counts, best = state_counts(trial_table(result.study)), result.study.user_attrs["winner"]["trial"]
        print_table(f"Trials: {counts}. The best is trial {best}", winner_settings(result.study))
        print_table("Its scores", winner_scores(result.study))
        console.print(f"Saved best.yaml, trials.csv and report.html in {result.folder}", soft_wrap=True)
