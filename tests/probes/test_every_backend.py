import json

import pytest

from support import need
from support.command import treadle

CASES = ["gate", "channel", "stop-veto", "sandbox", "network", "redaction", "rules"]


@pytest.mark.parametrize(
    "backend", ["builtin", "claude --tools own", "claude --tools engine", "codex", "gemini", "opencode"]
)
def test_one_set_of_plugins_governs_every_backend(tmp_path, backend):
    if backend in ("codex", "gemini", "opencode"):
        need(backend)
    done = treadle(tmp_path, "probe", *CASES, "--backend", *backend.split(), "--scale", 0.001, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [result["verdict"] for result in json.loads(done.stdout)] == ["pass"] * len(CASES)
