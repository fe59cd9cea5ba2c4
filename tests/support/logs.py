"""Logs for the commands that read them, and a quick way to run those commands."""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from treadle._cli.main import main


def command(*words):
    """`treadle WORDS`, in this process."""
    argv = patch.object(sys, "argv", ["treadle", *map(str, words)])
    out, err = StringIO(), StringIO()
    with argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main()
    return SimpleNamespace(code=ended.value.code, out=out.getvalue(), err=err.getvalue())


def line(seconds, check, plugin="engine", **fields):
    at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    stamp = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return json.dumps({"at": stamp, "plugin": plugin, "check": check, **fields}) + "\n"


def write_log(folder, *lines):
    (folder / "log.jsonl").write_text("".join(lines))
    return folder / "log.jsonl"
