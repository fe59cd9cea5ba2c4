"""The entry point. It gathers the commands, and turns errors into one line and an exit code."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from treadle import __version__

_OWN = ("run", "log", "report", "plugins", "new")


def main() -> None:
    from treadle._errors import TreadleError, unwrap

    try:
        _app(sys.argv[1:2])(prog_name="treadle")
    except Exception as error:
        if not isinstance(cause := unwrap(error), TreadleError | OSError):
            raise
        _complain(cause)
        sys.exit(2)


def _app(asked: list[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_treadle)
    # A command that is named loads alone, so it starts quickly and another's faults cannot stop it.
    for name in asked if asked and asked[0] in _OWN else _OWN:
        app.command(name)(getattr(import_module(f"treadle._cli.{name}"), name))
    if not asked or asked[0] not in _OWN:
        _add_installed(app, asked)
    return app


def _add_installed(app: typer.Typer, asked: list[str]) -> None:
    from importlib.metadata import entry_points

    installed = entry_points(group="treadle.commands")
    for entry in [entry for entry in installed if [entry.name] == asked] or installed:
        try:
            command = entry.load()
        except Exception as error:
            _complain(f"the command {entry.name!r} cannot be loaded from {entry.value}: {error!r}")
            continue
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=entry.name)
        else:
            app.command(entry.name)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"treadle {__version__}")
        raise typer.Exit


def _treadle(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A hook engine for coding agents that work unattended."""


def _complain(error: object) -> None:
    from treadle._text import printable

    print(f"treadle: {printable(error)}", file=sys.stderr)
