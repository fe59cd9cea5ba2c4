"""How the guard chooses a sandbox, and what can be done inside."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import need, no_landlock, records
from support.command import TREADLE, environment
from support.guarded import bash, denied, write
from treadle import Engine, SetupError, SpawnDenied, ToolCheck
from treadle.backends import Claude
from treadle.testing import Say
from treadle_plugins import Gate, GateRun, SlotGuard


@pytest.fixture(params=["bwrap", "landlock"])
def kind(request):
    if request.param == "bwrap":
        need("bwrap")
    return request.param


def idle(prompt):
    yield Say("Done.")


async def test_ordinary_work_needs_no_options_and_leaves_the_users_caches_alone(yard, kind):
    uv = need(str(Path(sys.executable).with_name("uv")))
    with zipfile.ZipFile(yard.slot / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    (yard.slot / "dep").mkdir()
    (yard.slot / "dep/package.json").write_text('{"name": "dep", "version": "1.0.0"}')
    python = shlex.quote(sys.executable)
    work = {
        f"{uv} venv -q -p {python} && {uv} pip install -q *.whl && {uv} run python -m tiny": "tiny",
        f"{need('npm')} i --install-links --prefix . ./dep >/dev/null && ls node_modules": "dep",
        f"echo 'int main() {{ return 7; }}' | {need('cc')} -x c - && ./a.out; echo $?": "7",
        f"{python} -c 'import multiprocessing as m, os; os.openpty(); print(*m.Pool(1).map(abs, [3]))'": "3",
    }
    env = {"UV_OFFLINE": "1", "UV_NO_CONFIG": "1", "VIRTUAL_ENV": str(yard.slot / ".venv")}
    env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    async with yard.engine(SlotGuard(sandbox=kind), env=env) as engine:
        seen = await yard.play(engine, *map(bash, work), write(yard.run_dir / "cache/planted"))
    assert seen[:-1] == list(work.values())
    assert denied(seen[-1])
    assert {"uv", "npm"} <= {path.name for path in (yard.run_dir / "cache").iterdir()}
    assert yard.untouched()


async def test_the_shell_of_a_read_only_agent_or_a_narrowed_child_is_held_too(yard, kind):
    (yard.slot / "part").mkdir()
    async with yard.engine(SlotGuard(sandbox=kind)) as engine:
        look = 'touch f "$UV_CACHE_DIR" 2>/dev/null; touch "$TMPDIR/f" && ls'
        assert await yard.play(engine, bash(look), read_only=True) == ["part"]
        parent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=idle)
        await yard.play(engine, bash("touch f ../g"), parent_id=parent.id, slot=yard.slot / "part")
    assert sorted(path.name for path in yard.slot.rglob("*")) == ["f", "part"]
    assert list((yard.run_dir / "cache").iterdir()) == []


async def test_the_gate_runs_in_the_sandbox_with_a_temp_folder_of_its_own(yard, kind):
    gate = Gate(commands=[f'touch {yard.main}/x; cat {yard.key}; touch ok "$TMPDIR/f" && echo "$TMPDIR"'])
    async with yard.engine(gate, SlotGuard(sandbox=kind)) as engine:
        first, second = [await engine.api.emit(GateRun(slot=yard.slot)) for _ in range(2)]
    temps = {Path(result.output.splitlines()[-1]) for result in (first, second)}
    assert (first.result, len(temps)) == ("pass", 2)
    assert not any(temp.exists() for temp in temps)
    assert "dummy-private-key" not in first.output
    assert (yard.slot / "ok").exists()
    assert yard.untouched()


async def test_a_writable_folder_that_one_agent_swaps_for_a_link_opens_nothing_to_the_next(yard, kind):
    shared = yard.slot / "shared"
    async with yard.engine(SlotGuard(sandbox=kind, writable=[shared])) as engine:
        await yard.play(engine, bash(f"rmdir shared && ln -s {yard.main} shared"))
        assert shared.is_symlink()
        (yard.root / "next").mkdir()
        await yard.play(engine, bash(f"touch {shared}/x"), write(shared / "y"), slot=yard.root / "next")
    assert yard.untouched()


async def test_without_bubblewrap_auto_takes_landlock_and_naming_it_refuses_the_start(yard, monkeypatch):
    monkeypatch.setenv("PATH", str(yard.main))
    async with yard.engine(SlotGuard()) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=idle)
        assert agent.sandbox.kind == "landlock"
    with pytest.raises(SetupError, match=r"bwrap.*not installed"):
        async with yard.engine(SlotGuard(sandbox="bwrap")):
            pass


def test_a_machine_with_no_sandbox_says_so_still_guards_file_tools_and_skips_the_probe(tmp_path):
    (tmp_path / "slot").mkdir()
    (tmp_path / "agent.py").write_text(
        "from treadle.testing import Call\n"
        "def work(prompt):\n"
        "    yield Call('Write', file_path='../escape', content='')\n"
    )

    def treadle(*args):
        argv = [sys.executable, no_landlock.__file__, *TREADLE, *args]
        env = environment(tmp_path, PATH=tmp_path)
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)

    said = treadle("run", "Work.", "--slot", "slot", "--model", "script:agent.py:work").stderr
    (spawn,) = records(tmp_path / ".treadle", "agent.spawn")
    assert spawn["sandbox"] == "none"
    assert re.match("No sandbox works here .*not installed.*has no Landlock", spawn["sandboxNote"])
    assert spawn["sandboxNote"] in said
    assert len(records(tmp_path / ".treadle", "guard-deny")) == 1
    (probe,) = json.loads(treadle("probe", "sandbox", "--json").stdout)
    assert (probe["verdict"], "no sandbox works here" in probe["reason"]) == ("skipped", True)


async def test_the_engines_files_in_a_slot_outlast_the_agent_and_its_gate(yard):
    need("bwrap")
    state, logs = yard.slot / "deep/.treadle", yard.slot / "logs"
    wipe = "mv deep moved; mv logs moved; rm -rf deep logs"
    plugins = [SlotGuard(sandbox="bwrap"), Gate(commands=[f"{wipe}; true"])]
    async with Engine(plugins, run_dir=logs, state_dir=state) as engine:
        calls = write(state / "planted"), write(logs / "log.jsonl"), write(logs / "mine"), bash(wipe)
        seen = await yard.play(engine, *calls, bash('touch "$UV_CACHE_DIR"'))
        parent = engine.api.agent.list()[0].id
        with pytest.raises(SpawnDenied, match="its parent may not write"):
            await engine.api.agent.spawn("Work.", parent_id=parent, slot=state, model=idle)
    assert ["the engine's own" in text for text in seen[:3]] == [True, True, False]
    assert seen[-1] == "(no output)"
    assert records(logs)[-1]["check"] == "engine.end"
    assert (state / "agents" / parent / "agent.json").exists()


async def test_a_read_only_agent_is_held_though_it_has_no_slot(yard, kind):
    async with yard.engine(SlotGuard(sandbox=kind, require_slot=False)) as engine:
        (seen,) = await yard.play(engine, bash("touch x; cat app.py"), slot=None, read_only=True)
    assert "theirs" in seen
    assert yard.untouched()


async def test_a_cli_that_could_not_sign_in_refuses_the_start_and_one_that_can_says_what_is_billed(
    yard, monkeypatch
):
    monkeypatch.setattr(os, "environ", {"PATH": os.defpath})
    with pytest.raises(SetupError, match="claude setup-token"):
        async with yard.engine(SlotGuard(), backend=Claude()):
            pass
    async with yard.engine(SlotGuard(), backend=Claude(), env={"CLAUDE_CODE_OAUTH_TOKEN": "dummy-token"}):
        assert "bills your Claude subscription" in str(yard.records())


@pytest.mark.parametrize(("sandbox", "allowed"), [("none", False), ("landlock", False), ("bwrap", True)])
async def test_a_clis_own_search_is_denied_over_a_secret_that_the_kernel_cannot_hide(yard, sandbox, allowed):
    need("bwrap")
    (yard.slot / ".env").write_text("dummy")
    async with yard.engine(SlotGuard(sandbox=sandbox, secrets=[yard.slot / ".env"])) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=idle)
        await engine.api.agent.wait(agent.id)
        agent.backend = "claude"
        check = ToolCheck(agent_id=agent.id, call_id="c", tool="Grep", input={"pattern": "d"}, cwd=yard.slot)
        assert (await engine.api.emit(check)).allows == allowed


async def test_the_operator_hears_that_a_worktree_cannot_commit(yard):
    git = ["git", "-C", yard.main, "-c", "user.name=test", "-c", "user.email=test"]
    for args in (["init"], ["commit", "--allow-empty", "-m", "start"], ["worktree", "add", yard.slot]):
        subprocess.run([*git, *args], check=True, capture_output=True)
    async with yard.engine(SlotGuard()) as engine:
        await yard.play(engine)
    assert "git clone --shared" in str(yard.records())
