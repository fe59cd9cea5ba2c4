import subprocess
from dataclasses import dataclass, field, replace

import pytest

from support import records, until
from support.processes import CLI_INSIDE, Sleeper, claude_volume, podman, running_container
from treadle import Engine, SetupError, SpawnDenied, on
from treadle.testing import Call, Say
from treadle_plugins import Container, Gate, SlotGuard


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("container")
    for name in ("slots", "config", "store"):
        (top / name).mkdir()
    return top


@pytest.fixture(scope="module")
def container(top):
    mounts = {top / "slots": "/slots", top / "config": "/claude-config", top / "store": top / "store"}
    with running_container(claude_volume(), *(f"{host}:{inside}" for host, inside in mounts.items())) as name:
        yield Container(name=name, runtime="podman", mounts=mounts, cli=CLI_INSIDE)


@pytest.fixture
def slot(top, tmp_path):
    (top / "slots" / tmp_path.name).mkdir()
    return top / "slots" / tmp_path.name


@dataclass
class Checked:
    calls: list = field(default_factory=list)

    @on("tool.check")
    async def note(self, api, e, next):
        self.calls.append(e)
        return await next(e)


@pytest.mark.parametrize(("backend", "order"), [("builtin", -1), ("claude", 1)])
async def test_shell_and_gate_run_inside_while_hooks_see_host_paths(
    backend, order, container, top, slot, tmp_path
):
    inside, seen, checked = f"/slots/{slot.name}", [], Checked()
    (top / "config/login").write_text("hush")

    def script(prompt):
        seen.append((yield Call("Bash", command='echo "$PWD $container $GH_TOKEN $OTHER_TOKEN."')))
        yield Call("Write", file_path=f"{inside}/done.txt", content="hello")
        seen.append((yield Call("Write", file_path="/slots/escape.txt", content="x")))
        seen.append((yield Call("Read", file_path="/claude-config/login")))
        seen.append((yield Call("Bash", command="cat /claude-config/login")))
        yield Say("Done.")

    container = replace(container, env=["GH_TOKEN"], config_dir="/claude-config")
    gate = Gate(commands=['grep hello done.txt && echo "$PWD $container $GH_TOKEN."'])
    plugins = [checked, *[container, SlotGuard()][::order], gate]
    env = {"GH_TOKEN": "dummy-one", "OTHER_TOKEN": "dummy-two"}
    async with Engine(
        plugins, run_dir=tmp_path, cwd=tmp_path, backend=backend, model=script, env=env
    ) as engine:
        agent = await engine.api.agent.spawn(f"factory-slot: {slot}\nWork.")
        done = await engine.api.agent.wait(agent.id)

    assert done.outcome == "done", done.reason
    assert seen[0].startswith(f"{inside} podman dummy-one .")
    assert "outside your slot" in seen[1]
    assert not (top / "slots/escape.txt").exists()
    assert all("secrets" in text and "hush" not in text for text in seen[2:])
    assert (checked.calls[1].cwd, checked.calls[1].input["file_path"]) == (slot, str(slot / "done.txt"))
    assert records(tmp_path, "gate-end")[0]["output"] == f"hello\n{inside} podman ."
    assert records(tmp_path, "agent.spawn")[0]["sandbox"] == "container"
    if backend == "claude":
        assert list((top / "config/projects").glob("*/*.jsonl"))


async def test_steering_works_an_abort_leaves_nothing_inside_and_the_agent_resumes(container, slot, tmp_path):
    sleeper, seen = Sleeper(), []

    def script(prompt):
        text = yield Call("Bash", command="touch waiting; until [ -e go ]; do sleep 0.02; done")
        seen.append(text if "steer" in text else (yield Say("Waiting.")))
        yield Call("Bash", command=f"(env -i setsid {sleeper} &); {sleeper}")
        yield Say("Resumed.")

    async with Engine([container, SlotGuard()], run_dir=tmp_path, backend="claude", model=script) as engine:
        api = engine.api
        agent = await api.agent.spawn("Work.", slot=slot)
        await until((slot / "waiting").exists)
        await api.session.send(agent.id, "steer left")
        (slot / "go").touch()
        await until(lambda: sleeper.count() == 2)
        await api.agent.abort(agent.id)
        assert (await api.agent.wait(agent.id)).outcome == "aborted"
        assert sleeper.count() == 0
        alive = [
            row for row in podman("top", container.name, "state", "args").splitlines()[1:] if row[0] != "Z"
        ]
        assert [row.split()[1:] for row in alive] == [["sleep", "1800"]]

        await api.session.send(agent.id, "Go on.")
        done = await api.agent.wait(agent.id)
    assert "steer left" in seen[0]
    assert (done.outcome, done.answer) == ("done", "Resumed.")


@pytest.mark.parametrize("order", [1, -1])
async def test_an_agent_with_no_slot_gets_no_secret_variable_either(order, container, slot, tmp_path):
    def script(prompt):
        yield Call("Bash", command='echo "[$GH_TOKEN]" > seen')

    plugins = [container, SlotGuard(require_slot=False)][::order]
    async with Engine(plugins, run_dir=tmp_path, model=script, env={"GH_TOKEN": "dummy-one"}) as engine:
        await engine.api.agent.spawn("Work.", cwd=slot)
        await engine.idle()
    assert (slot / "seen").read_text() == "[]\n"


async def test_file_tools_see_no_more_of_the_host_than_the_mounts_and_read_only_holds(
    container, slot, tmp_path
):
    seen = []
    (tmp_path / "private").write_text("hush")
    (slot / "shared").write_text("plain")

    def script(prompt):
        seen.append((yield Call("Read", file_path="shared")))
        seen.append((yield Call("Read", file_path=str(tmp_path / "private"))))
        yield Call("Bash", command="touch by-shell")
        yield Call("Write", file_path="by-tool", content="x")

    async with Engine([container], run_dir=tmp_path / "run", model=script) as engine:
        await engine.api.agent.spawn("Look.", slot=slot, read_only=True)
        await engine.idle()
    assert "plain" in seen[0]
    assert "hush" not in seen[1]
    assert [path.name for path in slot.iterdir()] == ["shared"]


async def test_a_slot_and_the_git_objects_that_it_borrows_must_be_mounted(container, top, slot, tmp_path):
    def git(*args):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
        subprocess.run(["git", *who, *map(str, args)], check=True, capture_output=True)

    for name, store in {
        "same": top / "store/repo",
        "moved": slot / "repo",
        "absent": tmp_path / "repo",
    }.items():
        git("init", store)
        git("-C", store, "commit", "--allow-empty", "-m", "first")
        git("clone", "--shared", store, slot / name)
    git("-C", tmp_path / "repo", "worktree", "add", slot / "worktree")

    async with Engine([container], run_dir=tmp_path / "run", model=lambda prompt: (yield Say("x"))) as engine:
        for folder, reason in {
            tmp_path: "under none of the mounts",
            slot / "moved": f"--volume {slot}/repo/.git/objects:{slot}/repo/.git/objects",
            slot / "absent": f"borrows git .* from {tmp_path}/repo/.git/objects",
            slot / "worktree": f"borrows git .* from {tmp_path}/repo/.git,",
        }.items():
            with pytest.raises(SpawnDenied, match=reason):
                await engine.api.agent.spawn("Work.", slot=folder)
        await engine.api.agent.spawn("Work.", slot=slot / "same")
        log = await engine.api.process.run(["git", "log", "--format=%s"], slot=slot / "same")
    assert log.stdout == "first\n"


async def test_a_wrong_option_refuses_the_start(container, top, tmp_path):
    for options, message in [
        ({"name": "treadle-test-missing"}, "podman cannot find 'treadle-test-missing'"),
        ({"runtime": "podmen"}, "cannot run 'podmen'"),
        ({"mounts": {}}, "mounts must say"),
        ({"mounts": {top: "slots"}}, "must be absolute"),
        ({"mounts": {top: "/slots"}}, f"has {top}/slots mounted there"),
        ({"mounts": {top: "/other"}}, "has nothing mounted there"),
        ({"env": ["A=b"]}, "names of variables"),
    ]:
        with pytest.raises(SetupError, match=message):
            async with Engine([replace(container, **options)], run_dir=tmp_path):
                pass


async def test_a_stopped_container_makes_the_gate_unknown_and_refuses_the_next_start(slot, tmp_path):
    with running_container(f"{slot}:/slot") as name:

        def script(prompt):
            podman("stop", "--time", "0", name)
            yield Say("Done.")

        plugins = [Container(name=name, runtime="podman", mounts={slot: "/slot"}), Gate(commands=["true"])]
        async with Engine(plugins, run_dir=tmp_path, model=script) as engine:
            agent = await engine.api.agent.spawn("Work.", slot=slot)
            done = await engine.api.agent.wait(agent.id)
        assert done.outcome == "gate_unknown"
        assert name in done.reason
        with pytest.raises(SetupError, match=f"not running. Run: podman start {name}"):
            async with Engine(plugins, run_dir=tmp_path):
                pass
