"""`dymag-ode init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from dymag_ode.cli import arguments
from dymag_ode.cli.app import Overrides, app, console
from dymag_ode.errors import InputError
from dymag_ode.files import atomic_path, make_folder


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
        out = out or Path(f"{file.resolve().name.lstrip('.').partition('.')[0] or 'config'}.yaml")
        if out.exists() and (not overwrite or out.resolve() == file.resolve()):
            raise InputError(f"{out} exists. Choose another -o{'' if overwrite else ', or add --overwrite'}.")
        from dymag_ode.config.reading import read_settings
        from dymag_ode.config.sections import Config
        from dymag_ode.config.starter import starter_config
        from dymag_ode.datasets.config import TARGET_KEYS
        from dymag_ode.graph.options import READING
        from dymag_ode.io.options import ReadOptions

        data = arguments.given_settings(overrides, path=file, nodes=nodes, target=target or None)
        arguments.require_known(data, {"path", *TARGET_KEYS, *ReadOptions.model_fields, *READING})
        features = {key: data.pop(key) for key in READING if key in data}
        text, advice = starter_config(Config(**read_settings({"data": data, "features": features})))
        make_folder(out.parent)
        with atomic_path(out) as draft:
            draft.write_text(text, "utf-8")
        console.print(f"{advice}\nWrote {out}. Then: dymag-ode run {shlex.quote(str(out))}", soft_wrap=True)
