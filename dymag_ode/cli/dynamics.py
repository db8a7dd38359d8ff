"""`dymag-ode dynamics`."""

import inspect

from dymag_ode.cli.app import Plugins, app, command_scope, console
from dymag_ode.errors import DymagError


@app.command("dynamics")
def dynamics_command(plugins: Plugins = None) -> None:
    """List the fields, with the settings that a config may give them."""
    with command_scope(plugins):
        from dymag_ode.dynamics.registry import FIELDS, field_settings

        for name in FIELDS.names():
            try:
                cls = FIELDS[name]
            except DymagError as error:  # one broken package must not hide the other fields
                console.print(f"{name}\n    {error}", soft_wrap=True)
                continue
            kind = "only for dm.solve" if cls.mixes_columns else "linear" if cls.linear else "non-linear"
            settings = [
                f"{key} (required)" if each.default is each.empty else f"{key}={each.default!r}"
                for key, each in field_settings(name).items()
            ]
            console.print(f"{name} ({kind})", style="bold")
            for line in (
                *inspect.cleandoc(cls.__doc__ or "").splitlines()[:1],
                f"Settings: {', '.join(settings) or 'none'}",
            ):
                console.print(f"    {line}", soft_wrap=True)
