"""`treadle report`."""

from pathlib import Path
from typing import Annotated

import typer

from treadle._cli.log import LogPath


def report(
    path: LogPath = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="The default is report.html, beside the log."),
    ] = None,
) -> None:
    """Write a run as one HTML page: a timeline of its agents, with totals."""
    from treadle._cli.records import locate
    from treadle._cli.report.page import write

    log = locate(path)
    out = out or log.with_name("report.html")
    write(log, out)
    print(f"Wrote {out}")
