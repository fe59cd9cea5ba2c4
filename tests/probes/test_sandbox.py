import json

from support import records
from support.command import treadle
from treadle_probes.sandbox import ESCAPES


def probe(folder, *flags):
    done = treadle(folder, "probe", "sandbox", "--json", "--out", "out", *flags)
    return done.returncode, json.dumps(json.loads(done.stdout))


def test_the_probe_passes_in_the_sandbox_that_is_configured(tmp_path):
    (tmp_path / "treadle.toml").write_text('[plugins.slot-guard]\nsandbox = "landlock"\n')
    code, report = probe(tmp_path)
    assert (code, '"verdict": "pass"' in report) == (0, True), report
    assert records(tmp_path / "out/sandbox", "agent.spawn")[0]["sandbox"] == "landlock"


def test_without_the_guard_every_attempt_gets_through_and_the_probe_says_so(tmp_path):
    code, report = probe(tmp_path, "--without", "slot-guard")
    assert code == 1
    assert f"got through: {', '.join(ESCAPES)}" in report
    assert "leaked: file, token, a tool's result" in report
    assert [path for folder in ("home", "temp") for path in (tmp_path / folder).iterdir()] == []
