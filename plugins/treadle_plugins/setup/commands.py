"""The two commands. `treadle --help` loads this module, so their work is imported when they run."""

import typer


def init() -> None:
    """Write a treadle.toml that suits this machine and this repository."""
    import anyio

    from treadle_plugins.setup.starter import write_starter

    for line in anyio.run(write_starter):
        typer.echo(line)


def doctor() -> None:
    """Check the configuration, git, the sandbox and the backends, and say how to fix what fails."""
    import anyio

    from treadle_plugins.setup.checkup import examine, show

    findings = anyio.run(examine)
    show(findings)
    if any(finding.status == "fail" for finding in findings):
        raise typer.Exit(2)
