"""The two commands. `treadle --help` loads this module, so their work is imported when they run."""

from pathlib import Path
from typing import Annotated

import typer

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


def init() -> None:
    """Write a treadle.toml that suits this machine and this repository."""
    import anyio

    from treadle import printable
    from treadle_plugins.setup.starter import write_starter

    typer.echo(printable(anyio.run(write_starter, Path.cwd())))


def doctor(
    run: Annotated[bool, typer.Option("--run", help="Also run set-up and the gate, in a real slot.")] = False,
) -> None:
    """Check the configuration, git, the sandbox and the backends, and say how to fix what fails."""
    import shutil
    import sys
    import textwrap

    import anyio

    from treadle import SetupError, printable
    from treadle_plugins.setup.checkup import examine

    if run and sys.stderr.isatty():
        typer.echo("Running set-up and the gate, which takes as long as they do.", err=True)
    findings = anyio.run(lambda: examine(Path.cwd(), run=run))
    indent = 6 + max(len(finding.topic) for finding in findings) + 2
    width = max(shutil.get_terminal_size().columns - indent, 40) if sys.stdout.isatty() else sys.maxsize
    for finding in findings:
        first, *output = printable(finding.text).split("\n")  # A command's output keeps its own lines.
        lines = [*textwrap.wrap(first, width, break_long_words=False, break_on_hyphens=False), *output]
        status = typer.style(f"{finding.status:6}", fg=_COLOURS[finding.status])
        typer.echo(f"{status}{printable(finding.topic):{indent - 6}}" + f"\n{'':{indent}}".join(lines))
    if failed := [finding.topic for finding in findings if finding.status == "FAIL"]:
        raise SetupError(f"to mend: {', '.join(dict.fromkeys(failed))}")
