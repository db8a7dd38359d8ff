"""The Typer application, and what its commands share. Commands import the library only when they run."""

import errno
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperGroup

from dymag_ode.cli.symbols import spell_out_symbols
from dymag_ode.errors import DymagError


class _Commands(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        spell_out_symbols()  # here, because the help is printed before any callback runs
        return super().main(*arguments, **options)


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

# Users' text is printed as it is, never read as markup.
console = Console(markup=False, highlight=False, emoji=False)
error_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A Python file that registers fields; repeatable.")
]
DataRoot = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder with tu/, planetoid/, splits/ or your files; only read.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override one setting; repeatable.")
]


@app.callback()
def _root() -> None:
    """Learn from heat, wave and chaotic dynamics on graphs."""


@contextmanager
def command_scope(plugins: Sequence[Path] | None = None) -> Iterator[None]:
    """Load the plug-ins, keep other libraries quiet, and report a user's mistake as one message on stderr."""
    try:
        with warnings.catch_warnings():
            if "PYTHONWARNINGS" not in os.environ:
                warnings.simplefilter("ignore")
            for path in plugins or ():
                from dymag_ode.registry import load_plugin

                load_plugin(path)
            yield
    except (DymagError, OSError) as error:
        message = str(error)
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message = f"There is no room for the output: {error}. Make room, and run the command again."
        error_console.print("Error:", message, *getattr(error, "__notes__", ()))
        raise typer.Exit(1) from None
    except KeyboardInterrupt as error:
        error_console.print("Interrupted.", *getattr(error, "__notes__", ()))
        raise typer.Exit(130) from None
