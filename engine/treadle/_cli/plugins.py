"""`treadle plugins`."""

from typing import Annotated

import typer


def plugins(
    plugin: Annotated[
        list[str] | None,
        typer.Option("--plugin", "-p", metavar="PLUGIN", help="Load this too, as `treadle run` would."),
    ] = None,
) -> None:
    """Show the plugins' options, each event's chain and the tools. No session starts."""
    from treadle._cli.overview import show
    from treadle._engine.config import Config

    show(Config.read(), plugin or ())
