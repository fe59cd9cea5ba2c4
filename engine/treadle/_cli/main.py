"""The entry point. It gathers the commands, and turns errors into one line and an exit code."""

import atexit
import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from treadle import __version__

_OWN = ("run", "log", "report", "plugins", "new", "claude")


def main() -> None:
    from treadle._errors import TreadleError, unwrap

    # Nearly all that a start allocates is imported code, which the collector would go over again and again.
    gc.set_threshold(50_000)
    atexit.register(_skip_teardown)
    if isinstance(sys.stdout, TextIOWrapper):
        # An agent's text may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _app(sys.argv[1] if sys.argv[1:] else None)(prog_name="treadle")
    except Exception as error:
        if not isinstance(cause := unwrap(error), TreadleError | OSError):
            raise
        _print_error(cause)
        sys.exit(2)


def _skip_teardown() -> None:
    """Garbage is finalized, so a plugin's forgotten file is flushed. Classes are not freed one by one."""
    gc.collect()
    gc.freeze()


def _app(asked: str | None) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_treadle)
    homes = {name: f"treadle._cli.{name}:{name}" for name in _OWN}
    if asked not in homes:
        from importlib.metadata import entry_points

        homes |= {entry.name: entry.value for entry in entry_points(group="treadle.commands")}
    # A command that is named loads alone, so it starts quickly and another's faults cannot stop it.
    for name in [asked] if asked in homes else homes:
        module, _, member = homes[name].partition(":")
        try:
            command = getattr(import_module(module), member)
        except Exception as error:
            _print_error(f"the command {name!r} cannot be loaded from {homes[name]}: {error!r}")
            continue
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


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


def _print_error(error: object) -> None:
    from treadle._text import printable

    print(f"treadle: {printable(error)}", file=sys.stderr)
