"""`treadle ui`. `treadle --help` loads this, so it is light."""

from typing import Annotated

import typer


def ui(
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, metavar="N", show_default=False, help="The default is a free one."),
    ] = 0,
    no_open: Annotated[bool, typer.Option("--no-open", help="Start no browser.")] = False,
) -> None:
    """Serve the board: a live page of the factory's tasks, on which you can review and steer them."""
    import anyio

    from treadle import require_extra

    for module in ("jinja2", "starlette", "uvicorn"):
        require_extra("ui", module)
    from treadle_plugins.board.server import serve

    anyio.run(serve, port, not no_open)
