"""`dymag-ode init` writes a first config for a file."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, app, console


@app.command("init")
def init_command(
    file: arguments.GraphFile,
    target: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="What to predict; repeatable.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="The config to write; by default NAME.yaml.")] = None,
    nodes: arguments.Nodes = None,
    overrides: Overrides = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the config if it exists.")] = False,
) -> None:
    """Write a commented starter config for your data. --set says how to read it, as in --set graphs=labels.csv."""
    with arguments.reading_scope(None):
        from dymag_ode.export.first_config import write_first_config

        settings = arguments.parse_settings(overrides, nodes=nodes, target=target or None)
        out, advice = write_first_config(file, out, settings, overwrite)
        console.print(f"{advice}\nWrote {out}. Then: dymag-ode run {shlex.quote(str(out))}", soft_wrap=True)
