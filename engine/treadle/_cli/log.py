"""`treadle log`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

LogPath = Annotated[
    Path | None, typer.Argument(help="A log, or the folder of a run. The default is .treadle.")
]
Names = list[str] | None


def log(
    path: LogPath = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as the log grows.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Whole records, one JSON object a line.")] = False,
    agent: Annotated[Names, typer.Option(metavar="ID", help="Only this agent's records.")] = None,
    task: Annotated[Names, typer.Option(metavar="ID", help="Only this task's records.")] = None,
    plugin: Annotated[Names, typer.Option(metavar="NAME", help="Only this plugin's records.")] = None,
    check: Annotated[Names, typer.Option(metavar="NAME", help="Only records of this name.")] = None,
) -> None:
    """Print a run's log.

    A filter takes a name or a glob, such as --check 'tool.*', and may be given more than once.
    """
    import json
    from fnmatch import fnmatchcase

    from treadle._cli.records import Reader, Record, locate, tasks_of
    from treadle._cli.trace import Trace

    def wanted(record: Record) -> bool:
        agents = [str(record["agentId"])] if record.get("agentId") else []
        fields = (agents, tasks_of(record), [record["plugin"]], [record["check"]])
        return all(
            any(value == glob or fnmatchcase(value, glob) for value in values for glob in globs)
            for values, globs in zip(fields, (agent, task, plugin, check), strict=True)
            if globs
        )

    # The JSON is kept to ASCII, so that it too is safe on a terminal.
    encode, trace = json.JSONEncoder(separators=(",", ":")).encode, Trace()
    shown = False
    for record in filter(wanted, Reader(locate(path), follow=follow)):
        sys.stdout.write(encode(record) + "\n" if as_json else trace.format(record))
        shown = True
    sys.stdout.flush()
    if not shown:
        print("treadle: no records to show", file=sys.stderr)
