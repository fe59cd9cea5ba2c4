"""Progress on stderr, and verdicts on stdout."""

import sys
from collections import Counter
from collections.abc import Sequence

import orjson
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from treadle import printable
from treadle_probes.runner import Result

_STYLES = {"pass": "bold green", "fail": "bold red", "skipped": "yellow"}


def begin(cases: Sequence[str], backend: str, live: bool) -> None:
    model = "a real model" if live else "a scripted model"
    print(f"Probing {backend} with {model}: {', '.join(cases)}", file=sys.stderr)


def progress(result: Result) -> None:
    print(f"  {result.case}: {result.verdict} ({result.secs:.1f} s)", file=sys.stderr)


def as_json(results: Sequence[Result]) -> None:
    print(orjson.dumps(results, option=orjson.OPT_INDENT_2).decode())


def as_table(results: Sequence[Result]) -> None:
    table = Table("Case", "Verdict", box=box.SIMPLE_HEAD, show_lines=True)
    table.add_column("Evidence", overflow="fold")
    for result in results:
        lines = [Text(printable(result.reason))] if result.reason else []
        for finding in result.findings:
            mark = ("ok ", "green") if finding.held else ("NO ", "bold red")
            evidence = printable(" ".join(finding.evidence.split()))
            lines.append(Text.assemble(mark, f"{finding.claim}: ", (evidence, "dim")))
        table.add_row(
            Text(result.case), Text(result.verdict, _STYLES[result.verdict]), Text("\n").join(lines)
        )
    Console(width=None if sys.stdout.isatty() else 140).print(table)
    counts = Counter(result.verdict for result in results)
    print(f"{counts['pass']} passed, {counts['fail']} failed, {counts['skipped']} skipped")
    for result in results:
        if result.verdict == "fail" and result.log:
            print(f"The log of {result.case}: {result.log}")
