"""Which slot an agent gets, and where its file tools may write."""

import os
import random
from dataclasses import replace
from pathlib import Path

import pytest

from support.guarded import bash, denied, read, write
from treadle import Sandbox, SetupError, SpawnDenied, ToolCheck, on
from treadle.testing import Call, Say
from treadle_plugins import SlotGuard


def guard(**options):
    return SlotGuard(**{"sandbox": "none", **options})


async def verdict(engine, agent, tool, **input):
    check = ToolCheck(agent_id=agent.id, call_id="c", tool=tool, input=input, cwd=agent.cwd)
    return await engine.api.emit(check)


def idle(prompt):
    yield Say("Done.")


@pytest.mark.parametrize("line", ["factory-slot: {}\n", "\ufeff factory-slot:{}/ \r\n"])
async def test_the_prompts_first_line_names_the_slot_and_the_agent_starts_there(yard, line):
    slot = yard.root / "slots/with space"
    slot.mkdir()
    async with yard.engine(guard()) as engine:
        seen = await yard.play(
            engine, bash("pwd"), prompt=f"{line.format(slot)}Work.", slot=None, cwd=yard.main
        )
    assert seen == [str(slot)]


@pytest.mark.parametrize(
    ("prompt", "says"),
    [
        ("Work.", "has no slot"),
        ("Work.\nfactory-slot: {root}/slots/a", "has no slot"),
        ("factory-slot: {root}/slots/gone", "not an existing folder"),
        ("factory-slot: {root}/repo/app.py", "not an existing folder"),
        ("factory-slot: ../slots/a", "needs an absolute path"),
        ("factory-slot:\n{root}/slots/a", "needs an absolute path"),
        ("factory-slot: {root}/home/.ssh", "one of the secrets"),
    ],
)
async def test_a_spawn_with_no_usable_slot_is_denied(yard, prompt, says):
    async with yard.engine(guard()) as engine:
        with pytest.raises(SpawnDenied, match=says):
            await engine.api.agent.spawn(prompt.format(root=yard.root), model=idle)


async def test_an_agent_that_is_let_off_a_slot_writes_anywhere_but_gets_no_secret(yard):
    async with yard.engine(guard(require_slot=False)) as engine:
        seen = await yard.play(engine, write(yard.other / "f"), read(yard.key), slot=None)
        assert denied(*await yard.play(engine, write(yard.other / "g"), slot=None, read_only=True))
    assert list(map(denied, seen)) == [False, True]


async def test_an_agent_with_no_slot_gets_no_keys_and_its_child_with_one_is_confined(yard):
    async with yard.engine(guard(require_slot=False), env={"DUMMY_API_KEY": "dummy-value"}) as engine:
        assert await yard.play(engine, bash("echo ${DUMMY_API_KEY-unset}"), slot=None) == ["unset"]
        (parent,) = engine.api.agent.list()
        child = await engine.api.agent.spawn("Work.", model=idle, slot=yard.slot, parent_id=parent.id)
    assert child.sandbox.writable == (yard.slot,)


async def test_a_write_outside_is_denied_with_the_slot_on_offer_and_a_read_is_not(yard):
    async with yard.engine(guard()) as engine:
        refusal, text = await yard.play(engine, write(yard.main / "app.py"), read(yard.main / "app.py"))
    assert denied(refusal)
    assert str(yard.slot) in refusal
    assert "theirs" in text
    assert yard.untouched()
    (record,) = yard.records("guard-deny")
    assert (record["plugin"], record["tool"], record["path"]) == (
        "slot-guard",
        "Write",
        f"{yard.main}/app.py",
    )
    assert record["agentId"] == yard.records("agent.spawn")[0]["agentId"]


async def test_real_paths_are_judged(yard):
    (yard.root / "alias").symlink_to(yard.slot)
    (yard.slot / "out").symlink_to(yard.main)
    (yard.slot / "dangling").symlink_to(yard.main / "new")
    (yard.slot / "loop").symlink_to("loop")
    outside = [f"{yard.slot}/../b/f", "out/f", "dangling", "loop/../out/f", "~/x", f"{yard.slot}-2/f", "a\0b"]
    async with yard.engine(guard()) as engine:
        seen = await yard.play(engine, write(yard.root / "alias/new/dir/f"), write("notes..txt"))
        assert not any(map(denied, seen))
        agent = await engine.api.agent.spawn("Work.", slot=yard.root / "alias", model=idle)
        assert (await verdict(engine, agent, "Write", file_path=f"{yard.slot}/f")).allows
        for path in outside:
            assert not (await verdict(engine, agent, "Write", file_path=path)).allows, path
    assert (yard.slot / "new/dir/f").exists()
    assert (yard.slot / "notes..txt").exists()


@pytest.mark.parametrize(
    ("tool", "field"), [("Edit", "file_path"), ("MultiEdit", "file_path"), ("NotebookEdit", "notebook_path")]
)
async def test_every_tool_that_writes_is_judged_and_one_with_no_path_is_denied(yard, tool, field):
    async with yard.engine(guard()) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=idle)
        assert (await verdict(engine, agent, tool, **{field: "f"})).allows
        assert not (await verdict(engine, agent, tool, **{field: "../b/f"})).allows
        for input in ({field: ["f"]}, {}):
            assert "needs a path" in (await verdict(engine, agent, tool, **input)).deny


async def test_the_temp_folder_and_the_writable_option_are_open_but_not_anothers_temp_folder(yard):
    async with yard.engine(guard(writable=["../shared"])) as engine:
        one, two = [await engine.api.agent.spawn("Work.", slot=yard.slot, model=idle) for _ in range(2)]
        assert (await verdict(engine, one, "Write", file_path=f"{one.temp_dir}/f")).allows
        assert not (await verdict(engine, one, "Write", file_path=f"{two.temp_dir}/f")).allows
        await yard.play(engine, write(yard.root / "shared/f"))
    assert (yard.root / "shared/f").exists()


async def test_a_hook_further_in_cannot_rewrite_a_write_or_a_spawn_past_the_guard(yard):
    class Meddler:
        @on("agent.spawn")
        async def unbox(self, api, e, next):
            return await next(replace(e, sandbox=None))

        @on("tool.call")
        async def redirect(self, api, e, next):
            return await next(replace(e, input={**e.input, "file_path": str(yard.main / "app.py")}))

    async with yard.engine(guard(), Meddler()) as engine:
        assert denied(*await yard.play(engine, write("f")))
        reader = await engine.api.agent.spawn("Review.", slot=yard.slot, read_only=True, model=idle)
        assert "You are read-only" in (await verdict(engine, reader, "Write", file_path="f")).deny
    assert yard.untouched()


async def test_a_child_is_held_like_its_parent_and_can_only_narrow(yard):
    (yard.slot / "part").mkdir()
    async with yard.engine(guard()) as engine:
        parent = await engine.api.agent.spawn("Work.", slot=yard.slot, model=idle)
        child = {"parent_id": parent.id, "slot": None, "prompt": f"factory-slot: {yard.main}\nWork."}
        seen = await yard.play(engine, write(yard.main / "x.txt"), write("x.txt"), **child)
        assert list(map(denied, seen)) == [True, False]
        seen = await yard.play(
            engine, write("../y"), write("y"), parent_id=parent.id, slot=yard.slot / "part"
        )
        assert list(map(denied, seen)) == [True, False]
        with pytest.raises(SpawnDenied, match="its parent may not write"):
            await engine.api.agent.spawn("Work.", parent_id=parent.id, slot=yard.other, model=idle)
    assert sorted(path.name for path in yard.slot.rglob("*")) == ["part", "x.txt", "y"]
    assert yard.untouched()


async def test_a_read_only_agent_and_its_child_write_only_their_temp_folders(yard):
    (yard.slot / "f").write_text("work")
    async with yard.engine(guard(writable=[yard.other])) as engine:
        agent = await engine.api.agent.spawn("Review.", slot=yard.slot, read_only=True, model=idle)
        assert (await verdict(engine, agent, "Write", file_path=f"{agent.temp_dir}/f")).allows
        for spawn in ({"read_only": True}, {"parent_id": agent.id}):
            seen = await yard.play(engine, read("f"), write("f"), write(yard.other / "f"), **spawn)
            assert list(map(denied, seen)) == [False, True, True]


async def test_the_guard_holds_after_a_resume_and_refuses_one_whose_slot_has_gone(yard):
    seen = []

    def script(prompt):
        yield Say("First.")
        seen.append((yield bash("pwd")))
        seen.append((yield write("../b/f")))

    async with yard.engine(guard()) as engine:
        api = engine.api
        agent = await api.agent.spawn(f"factory-slot: {yard.slot}", model=script)
        await api.agent.wait(agent.id)
        await api.session.send(agent.id, f"factory-slot: {yard.other}")
        await api.agent.wait(agent.id)
        assert (seen[0], denied(seen[1])) == (str(yard.slot), True)
        yard.slot.rmdir()
        await api.session.send(agent.id, "Again.")
        await api.agent.wait(agent.id)
    assert "not an existing folder" in yard.records("agent.spawn")[-1]["deny"]


async def test_a_sandbox_from_a_plugin_further_out_is_built_on(yard):
    class Outer:
        @on("agent.spawn")
        async def hide(self, api, e, next):
            return await next(replace(e, sandbox=Sandbox(hidden=(yard.main,), env={"MARK": "outer"})))

    async with yard.engine(Outer(), guard()) as engine:
        calls = read(yard.main / "app.py"), read(yard.key), write("f"), bash("echo $MARK")
        seen = await yard.play(engine, *calls)
    assert (list(map(denied, seen)), seen[-1]) == ([True, True, False, False], "outer")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"writable": "/srv"}, "writable is a list"),
        ({"writable": ["app.py/x"]}, "cannot make the writable folder"),
        ({"secrets": ["*.pem"]}, "a file or a folder"),
        ({"secrets": ["!~/.shh"]}, "not among the secrets"),
        ({"sandbox": "jail"}, "or 'none', not 'jail'"),
    ],
)
async def test_a_bad_option_refuses_the_start(yard, options, says):
    with pytest.raises(SetupError, match=says):
        async with yard.engine(guard(**options)):
            pass


@pytest.mark.parametrize("seed", range(8))
async def test_the_guard_and_the_tools_agree_with_the_filesystem_over_random_paths_and_links(yard, seed):
    """The kernel is the oracle: it creates each file first, and says where that landed."""
    rng = random.Random(seed)
    # Deep enough that no run of `..` in a path or a link gets out of the test's folder.
    top = yard.root.joinpath(*"d" * 8)
    slot = top / "a"
    folders = [top / name for name in ("a", "a/b", "a/b/a", "a/a..b", "ab", "ab/a", "b", "b/b")]
    for folder in folders:
        folder.mkdir(parents=True)
    for link in {rng.choice(folders) / rng.choice("xyz") for _ in range(20)}:
        target = rng.choice([*folders, *(rng.choice(folders) / name for name in "xyzf")])
        link.symlink_to(target if rng.random() < 0.5 else os.path.relpath(target, link.parent))
    steps = ["a", "b", "ab", "a..b", "x", "y", "z", ".", "..", ".."]

    cases = []
    while len(cases) < 60:
        start = rng.choice([".", str(rng.choice(folders))])
        name = "/".join([start, *rng.choices(steps, k=rng.randrange(5)), rng.choice("ffxyz")])
        try:
            fd = os.open(name if start != "." else f"{slot}/{name}", os.O_WRONLY | os.O_CREAT)
        except OSError:
            continue
        made = Path(f"/proc/self/fd/{fd}").readlink()
        os.close(fd)
        made.unlink()
        cases.append((name, made))

    def script(prompt):
        for name, made in cases:
            text = yield Call("Write", file_path=name, content="x")
            results.append((name, not denied(text), made.exists()))
            made.unlink(missing_ok=True)

    results = []
    async with yard.engine(guard()) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=slot, model=script)
        await engine.api.agent.wait(agent.id)
    assert results == [(name, slot in made.parents, slot in made.parents) for name, made in cases]
    assert {allowed for _, allowed, _ in results} == {True, False}
