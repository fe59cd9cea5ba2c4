import json

import pytest

from support import records
from support.command import treadle
from support.engines import engine_in, hook
from treadle import SetupError, Verdict
from treadle.testing import FakeClock
from treadle_probes.workspace import WorkspaceProbe

CASES = ["control", "envset-start", "envset-timer", "gate"]


def verdicts(done):
    return {result["case"]: result["verdict"] for result in json.loads(done.stdout)}


@pytest.mark.parametrize("backend", ["builtin", "claude"])
def test_the_four_cases_pass(tmp_path, backend):
    # Twice the default scale, so that a busy machine cannot blur the timeout with the command's end.
    done = treadle(tmp_path, "probe", *CASES, "--backend", backend, "--out", "out", "--json", "--scale", 0.04)
    assert (verdicts(done), done.returncode) == (dict.fromkeys(CASES, "pass"), 0), done.stdout
    (record,) = records(tmp_path / "out/envset-timer", "env.set")
    assert (record["plugin"], record["where"], record["BASH_DEFAULT_TIMEOUT_MS"]) == (
        "workspace-probe",
        "timer",
        "24000",
    )


def test_the_gate_case_fails_without_its_plugins_and_each_run_is_judged_alone(tmp_path):
    env = {"PROBE_CASE": "gate", "PROBE_RUN": tmp_path / "run", "PROBE_SCALE": 0.001}
    for without, code in (["--without", "slot-guard"], 1), ([], 0), (["--without", "gate"], 1):
        done = treadle(tmp_path, "probe", *without, **env)
        assert done.returncode == code, done.stdout + done.stderr
        assert ("NO " in done.stdout) is bool(code)
    assert len(records(tmp_path / "run", "engine.start")) == 3
    assert {path.name for path in tmp_path.iterdir()} == {"run", "home", "temp"}
    assert [*(tmp_path / "home").iterdir(), *(tmp_path / "temp").iterdir()] == []


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["gaet"], {}, "Did you mean 'gate'"),
        (["gate", "--scale", "0"], {}, "above 0"),
        (["gate"], {"PROBE_RUN": "relative"}, "absolute"),
        (["gate", "--without", "gaet", "--scale", "0.001"], {}, "changed nothing"),
        (["gate", "--model", "large"], {}, "--model needs --live"),
        (["gate", "--live"], {}, "--live on builtin needs a model"),
        (["gate", "--tools", "own"], {}, "backend builtin"),
    ],
)
def test_bad_input_is_refused(tmp_path, args, env, message):
    done = treadle(tmp_path, "probe", *args, **env)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_a_run_folder_that_somebody_planted_is_not_used(tmp_path):
    for name in ("temp", "theirs"):
        (tmp_path / name).mkdir()
    (tmp_path / "temp/workspace-probe").symlink_to(tmp_path / "theirs")
    done = treadle(tmp_path, "probe", "gate", "--scale", 0.001)
    assert done.returncode == 2 and "is not yours" in done.stderr
    assert not any((tmp_path / "theirs").iterdir())


async def test_an_unknown_case_stops_the_start(tmp_path):
    with pytest.raises(SetupError, match="unknown PROBE_CASE 'gaet'"):
        env = {"PROBE_RUN": str(tmp_path), "PROBE_CASE": "gaet"}
        await engine_in(tmp_path, WorkspaceProbe(), env=env).__aenter__()


async def spawns(folder, *plugins):
    clock, env = FakeClock(), {"PROBE_RUN": str(folder), "PROBE_SCALE": "1", "PROBE_CASE": None}
    async with engine_in(folder, *plugins, WorkspaceProbe(), model=None, clock=clock, env=env):
        await clock.advance(600)
    return records(folder, "spawned")


async def test_a_spawn_that_fails_is_tried_ten_times(tmp_path):
    tries = await spawns(tmp_path)
    assert [(r["tries"], int(r["at"][17:19])) for r in tries] == [(n, 2 + 2 * n) for n in range(1, 11)]
    assert "needs a model" in tries[0]["error"]


async def test_a_denial_is_final(tmp_path):
    @hook("agent.spawn")
    async def refuses(api, e, next):
        return Verdict(deny="no")

    assert [r["deny"] for r in await spawns(tmp_path, refuses)] == ["no"]


def install_probe(tmp_path, prepare="return []"):
    info = tmp_path / "mine-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[treadle.probes]\nempty = mine:Empty\n")
    (tmp_path / "mine.py").write_text(
        "import treadle\n"
        "class Empty:\n"
        f"    def prepare(self, trial): {prepare}\n"
        "    def script(self, prompt): yield\n"
        "    def verdict(self, records): return []\n"
    )


def test_a_users_probe_is_found_by_entry_point(tmp_path):
    install_probe(tmp_path)
    assert verdicts(treadle(tmp_path, "probe", "empty", "--json")) == {"empty": "fail"}


def test_a_probe_that_cannot_be_set_up_stops_the_run_with_its_message(tmp_path):
    install_probe(tmp_path, prepare="raise treadle.SetupError('no printer')")
    done = treadle(tmp_path, "probe", "empty")
    assert (done.returncode, "no printer" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
