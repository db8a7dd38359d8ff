"""`dymag-ode run`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from dymag_ode.cli.app import DataRoot, Overrides, Plugins, app, command_scope, console, error_console
from dymag_ode.cli.display import print_table, progress_bars


@app.command("run")
def run_command(
    config: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="A YAML config, or with --target your data. Without one, a generated task runs."
        ),
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The column to predict; repeatable.")
    ] = None,
    data_root: DataRoot = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run's folder; by default new, in runs/.")] = None,
    overrides: Overrides = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a run that is already in --out.")] = False,
    plugins: Plugins = None,
) -> None:
    """Train a model on a config or a file of data, and cross-validate it."""
    with command_scope(plugins):
        with progress_bars() as progress:
            from dymag_ode.running import run

            result = run(
                config,
                data_root=data_root,
                out=out,
                overrides=overrides or (),
                overwrite=overwrite,
                target=target,
                progress=progress,
                say=error_console.print,
            )
        metrics = result.metrics
        if result.summary:
            console.print(result.summary, soft_wrap=True)
        print_table("{data}: {task} of {items:,} {level}s".format(**metrics), _rows(metrics))
        for note in _notes(metrics):
            console.print(note, soft_wrap=True)
        console.print(f"Saved in {result.folder}", soft_wrap=True)


def _notes(metrics: dict[str, Any]) -> Iterator[str]:
    if metrics["pooled"]:
        yield "A fold alone lacks a class or has a single value, so the score is of the pooled out-of-fold predictions."
    if count := metrics["separated_copies"]:
        yield (
            f"The given split separates copies of {count:,} of the molecules, so the score is too good. "
            "Put the copies in one part, or set training.split to stratified or scaffold."
        )
    elif count := metrics["copied_items"]:
        yield f"{count:,} {metrics['level']}s belong to molecules that have copies. Copies share a fold."


def _rows(metrics: dict[str, Any]) -> dict[str, str]:
    import numpy as np

    from dymag_ode.metrics.core.registry import METRICS

    folds, split, error = len(metrics["folds"]), metrics["split"].replace("graphs", "whole-graph"), metrics["error"]
    spread = "pooled" if metrics["pooled"] else f"± {metrics['std']:.2g}"
    spread = f"{spread} over {folds} {split} folds" if folds > 1 else f"on one {split} split"
    tuned = ", each tuned on its own training part" if "chosen" in metrics else ""
    trivial = "the mean" if metrics["task"] == "regression" else "the commonest class"
    backward = f" forward, {metrics['backward_nfe']:,} backward" if "learned" in metrics else ""
    rows = {
        METRICS[metrics["metric"]].label: f"{metrics['mean']:.4g} {spread}{tuned}",
        "Baseline": f"{metrics['baseline']:.4g} ({trivial})",
        "Model": metrics["model"],
    }
    if "blend" in metrics:
        rows["Blend"] = ", ".join(f"{name} {weight:.0%}" for name, weight in metrics["blend"].items())
    if metrics["route"]:
        rows["Route"], rows["Evaluations"] = metrics["route"], f"{metrics['nfe']:,}{backward}"
        rows["Cross-check error"] = "not measured" if error is None else f"{error:.1e}"
    for name in dict.fromkeys(name for fold in metrics.get("learned", ()) for name in fold):
        values = [fold[name] for fold in metrics["learned"] if name in fold]
        alike = [each for each in values if np.size(each) == np.size(values[0])]  # a search may choose T for each fold
        means = ", ".join(f"{mean:.3g}" for mean in np.atleast_1d(np.mean(alike, 0)))
        rows[f"Learned {name}"] = f"{means} (mean of {len(alike)} folds)"
    return rows | {"Time": f"{metrics['seconds']:.1f} s"}
