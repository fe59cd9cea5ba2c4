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
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only from then on, such as 12h or 2026-01-31T18:00.")
    ] = None,
) -> None:
    """Write a run as one HTML page: its tasks, totals, and a timeline of its agents."""
    from treadle._cli.records import locate
    from treadle._cli.report.page import write
    from treadle.reporting import parse_since

    log = locate(path)
    out = out or log.with_name("report.html")
    write(log, out, None if since is None else parse_since(since))
    print(f"Wrote {out}")
