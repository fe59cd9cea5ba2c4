import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import need, records
from treadle_probes.sandbox import ESCAPES


def probe(folder, *flags):
    argv = [Path(sys.executable).with_name("treadle"), "probe", "sandbox", "--json", "--out", "out", *flags]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    return done.returncode, json.dumps(json.loads(done.stdout))


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
def test_the_probe_passes_in_the_sandbox_that_is_configured(tmp_path, kind):
    need("bwrap")
    (tmp_path / "treadle.toml").write_text(f'[plugins.slot-guard]\nsandbox = "{kind}"\n')
    code, report = probe(tmp_path)
    assert (code, '"verdict": "pass"' in report) == (0, True), report
    assert records(tmp_path / "out/sandbox", "agent.spawn")[0]["sandbox"] == kind


def test_without_the_guard_every_attempt_gets_through_and_the_probe_says_so(tmp_path):
    code, report = probe(tmp_path, "--without", "slot-guard")
    assert code == 1
    assert f"got through: {', '.join(ESCAPES)}" in report
    assert "leaked: file, token, a tool's result" in report
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
