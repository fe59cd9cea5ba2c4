"""`treadle new`."""

from typing import Annotated

import typer


def new(name: Annotated[str, typer.Argument(help="The plugin's name, such as no-push.")]) -> None:
    """Write a plugin package, with its entry point and tests, in the folder NAME."""
    from treadle._cli.new.scaffold import next_steps, write

    print(next_steps(name, write(name)))
