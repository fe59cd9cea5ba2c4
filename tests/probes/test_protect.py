import json

from support.command import treadle


def test_the_probe_passes_when_the_variable_selects_it(tmp_path):
    done = treadle(tmp_path, "probe", "--json", PROBE_CASE="protect", PROBE_RUN=tmp_path / "run")
    assert [(r["case"], r["verdict"]) for r in json.loads(done.stdout)] == [("protect", "pass")], done.stdout


def test_without_the_plugin_the_gutted_gate_lands_and_the_probe_says_so(tmp_path):
    done = treadle(tmp_path, "probe", "protect", "--json", "--without", "protect")
    (result,) = json.loads(done.stdout)
    assert (done.returncode, [finding["held"] for finding in result["findings"]]) == (1, [False] * 3)
    assert "check.sh" in result["findings"][-1]["evidence"]
