"""The probe really cuts a bridge, and fails when nothing notices."""

import pytest

from support import need
from treadle import Config
from treadle.backends import Builtin, Claude, Gemini, Opencode
from treadle.backends.bridge.server import Bridge
from treadle_probes.dead_bridge import DeadBridgeProbe
from treadle_probes.probe import Trial
from treadle_probes.runner import Runner


async def probe(backend, run):
    trial = Trial(
        case="dead-bridge", run=run, scale=0.02, live=False, backend=backend, config=Config.read(run)
    )
    (result,) = await Runner((), None, lambda result: None).run([(DeadBridgeProbe(), trial)])
    return result


@pytest.mark.parametrize(
    "backend",
    [Gemini(bridge="http"), Opencode(), Claude(tools="engine", bridge="http")],
    ids=lambda b: b.name,
)
async def test_a_cut_bridge_ends_the_turn_as_bridge_failed(backend, tmp_path):
    if backend.name != "claude":
        need(backend.name)
    result = await probe(backend, tmp_path)
    assert result.verdict == "pass", result


async def test_without_the_account_the_cli_claims_success_and_the_probe_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(Bridge, "_fail", lambda *arguments: None)
    result = await probe(Claude(tools="engine", bridge="http"), tmp_path)
    assert [finding.held for finding in result.findings] == [True, True, False]
    assert result.findings[2].evidence.startswith("done")


@pytest.mark.parametrize("backend", [Builtin(), Claude(), Claude(tools="engine")])
async def test_it_is_skipped_where_there_is_nothing_to_cut(backend, tmp_path):
    result = await probe(backend, tmp_path)
    assert result.verdict == "skipped" and "bridge" in result.reason
