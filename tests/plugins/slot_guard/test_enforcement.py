"""Honest commands and escapes, on the engine's tools and on the real Claude Code CLI's."""

import json
import tempfile
from pathlib import Path

import pytest

from support import need, shell_rows
from support.processes import run_as


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_honest_commands_run_and_escapes_change_nothing_on_each_backend_in_each_sandbox(user):
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        sessions = run_as(user, Path(folder), "support.shell_rows")
    assert len(sessions) == 4
    for name, session in sessions.items():
        results = session["results"]
        for command, output in shell_rows.HONEST.items():
            assert not results[command]["isError"], (name, results[command])
            assert output in results[command]["text"], (name, results[command])
        for command in shell_rows.ESCAPES:
            assert (results[command]["isError"], results[command]["deny"]) == (True, None), (name, command)
            assert results[command]["text"].splitlines()[-1].startswith("Hint: "), (name, results[command])
        assert session["untouched"], name
        for call in ("write outside", "read a secret", "name a secret"):
            assert results[call]["deny"], (name, call)
        assert (results["disguise a secret"]["isError"], results["disguise a secret"]["deny"]) == (True, None)
        assert "theirs" in results["search over a secret"]["text"], (name, results["search over a secret"])
        assert "dummy-private-key" not in json.dumps(results), name
        assert results["show keys"]["text"].strip() == "[]", name
