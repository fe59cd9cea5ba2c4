import tempfile
from dataclasses import replace
from pathlib import Path

from support import need
from support.processes import run_as
from treadle import Builtin, Config
from treadle_probes.network import NetworkProbe
from treadle_probes.probe import Trial
from treadle_probes.runner import Runner


def test_the_probe_passes_for_an_ordinary_user_with_a_cli_inside():
    need("bwrap")
    probe = ["probe", "network", "--backend", "claude", "--tools", "own", "--json", "--out"]
    with tempfile.TemporaryDirectory() as folder:
        (result,) = run_as("ordinary", Path(folder), "treadle", *probe)
    assert result["verdict"] == "pass", result


class NoList(NetworkProbe):
    def prepare(self, trial):
        *others, guard = super().prepare(trial)
        return [*others, replace(guard, network=None)]


async def test_with_the_guard_but_no_list_the_probe_fails(tmp_path):
    need("bwrap")
    config = Config.read(tmp_path)
    trial = Trial(case="network", run=tmp_path, scale=0.001, live=False, backend=Builtin(), config=config)
    (result,) = await Runner((), None, lambda result: None).run([(NoList(), trial)])
    assert [finding.claim for finding in result.findings if not finding.held] == [
        "on one port, each agent reached its own server",
        "an unlisted port could not be reached",
        "each refusal is a record",
        "each agent was told the host and the option",
    ]
