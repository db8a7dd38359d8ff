"""`dymag-ode dynamics` prints the fields and their settings."""

import inspect

from dymag_ode.cli.app import Plugins, app, command_scope, console


@app.command("dynamics")
def dynamics_command(plugins: Plugins = None) -> None:
    """List the fields, with the settings that a config may give them."""
    with command_scope(plugins):
        from dymag_ode.dynamics.listing import list_dynamics

        for name, info in list_dynamics().items():
            if info.kind == "broken":
                console.print(f"{name}\n    {info.summary}", soft_wrap=True)
                continue
            settings = [
                f"{key} (required)" if default is inspect.Parameter.empty else f"{key}={default!r}"
                for key, default in info.settings.items()
            ]
            console.print(f"{name} ({info.kind})", style="bold")
            for line in filter(None, (info.summary, f"Settings: {', '.join(settings) or 'none'}")):
                console.print(f"    {line}", soft_wrap=True)
