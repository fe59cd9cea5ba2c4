"""Files that git ignores or will not take, and names that are not text."""

import json
import os
import subprocess

import pytest

from support.cloning import add_remote, fresh_clone, listener, notes, plain_git, slot_after, slots_of
from support.factory import Shop
from treadle import ToolCall
from treadle.testing import Call
from treadle_plugins import Gate
from treadle_plugins.factory.slots.written import watching

GUIDE = "docs/build/guide.md"
LATIN = os.fsdecode(b"caf\xe9.log")


@pytest.fixture
def shop(tmp_path):
    return plain_git(Shop(tmp_path, {".gitignore": "build/\n*.log\n__pycache__\n", "base.txt": "base\n"}))


@pytest.mark.parametrize(
    "move", [Call("Write", file_path=GUIDE, content="Guide"), f"mkdir -p docs/build; printf Guide > {GUIDE}"]
)
async def test_an_agent_is_told_of_its_ignored_file_and_may_stage_it(shop, move):
    add_remote(shop)
    script, told = listener(move, then=f"git add -f {GUIDE}")
    shop.add(task="task")

    await shop.drain(script, remote="origin")

    assert len(told) == 1 and f"{GUIDE}: git ignores it" in told[0]
    assert (fresh_clone(shop) / GUIDE).read_text() == "Guide"


async def test_an_ignored_file_that_the_agent_leaves_is_named_once_and_then_to_the_operator(shop):
    script, told = listener("touch new; echo notes > notes.log")
    shop.add(task="task")
    assert (await shop.drain(script))["task"]["state"] == "merged"
    assert len([text for text in told if "notes.log" in text]) == 1
    assert "notes.log" in notes(shop)
    fresh_clone(shop)


async def test_what_a_build_leaves_is_only_recorded(shop):
    shop.commit({"build.sh": "mkdir -p build; echo product > build/out\n", "module.py": ""})
    script, told = listener("touch new && sh build.sh > build.log && python -c 'import module'")
    shop.add(task="task")

    await shop.drain(script, setup=["touch setup.log"])

    assert not any("ignores" in text for text in [*told, notes(shop)])
    assert shop.records("task-left-out")[0]["ignored"] == ["__pycache__", "build", "build.log"]


async def test_a_task_whose_program_wrote_only_ignored_files_names_them(shop):
    shop.commit({"generate.sh": f"mkdir -p docs/build; echo Guide > {GUIDE}\n", "docs/index.md": ""})
    shop.add(task="sh generate.sh")
    task = (await shop.drain())["task"]
    assert task["state"] == "no-change" and "git ignores: docs/build" in task["reason"]


async def test_an_agent_is_told_that_its_change_to_a_copied_file_will_not_land(shop):
    shop.write({".env": "A=1\n"})
    script, told = listener("echo B=2 >> .env")
    shop.add(task="task")
    await shop.drain(script, copy=[".env"])
    assert ".env: it is a copy" in told[0]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo a >build/a; printf b >> 'build/b c'", {"build/a", "build/b c"}),
        ("cat > build/a <<'EOF'\nit's > build/not\nEOF\ntouch build/b", {"build/a", "build/b"}),
        ("cat <<EOF | tee build/a\ntext\nEOF", {"build/a"}),
        ("# It's a guide.\n(cd build && echo a > a) && echo b > b", {"build/a", "b"}),
        ("for n in a b; do echo $n > build/$n.md; done", {"build/a.md", "build/b.md"}),
        ('d=build/x; mkdir $d; echo a > "${d}/[id]"', {"build/x/[id]"}),
        ('for n in a.txt; do echo > "build/${n%.txt}-$(echo b).md"; done', {"build/a-b.md"}),
        ("cp -r source build/copy && cp source/f build", {"build/copy/f", "build/f"}),
        ("sed -i s/old/new/ build/old", {"build/old"}),
        ("python3 -c \"open('build/a', 'w').write('a')\"", {"build/a"}),
        ("sh make.sh > build/log 2>&1 && cat build/out", set()),
        ("sh make.sh | tee build/log; echo done > /dev/null", set()),
        ("sh make.sh && cp build/out result", {"result"}),
        ("false && echo new > build/old", set()),
    ],
)
def test_only_a_file_that_a_command_writes_by_name_is_the_agents_own(tmp_path, command, expected):
    for name, text in {"build/old": "old", "source/f": "", "make.sh": "echo out > build/out"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    call = ToolCall(agent_id="a", call_id="c", tool="Bash", input={"command": command}, cwd=tmp_path)
    with watching(call, tmp_path, written := set()):
        subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True)
    assert set(map(str, written)) == expected


UNSAVABLE = {
    "sealed": "echo x > sealed && chmod 0 sealed",
    "base.txt": "echo x > base.txt && chmod 0 base.txt",
    "shut": "mkdir shut && touch shut/f && chmod 0 shut",
    "forced.log": "touch forced.log && git add -f forced.log && echo x > forced.log && chmod 0 forced.log",
    ".GIT/f": "mkdir .GIT && touch .GIT/f",
    "git~1": "touch git~1",
    "bad.txt": "echo 'bad.txt working-tree-encoding=UTF-16' > .gitattributes && printf abc > bad.txt",
}


async def test_a_file_that_git_will_not_take_costs_no_other_and_stays_for_a_person(shop):
    shop.add(**{f"t{n}": f"touch a z; {command}" for n, command in enumerate(UNSAVABLE.values())})

    async with shop.factory(slots=4) as factory:
        await factory.run(until_idle=True)

    for name, task in zip(UNSAVABLE, shop.tasks().values(), strict=True):
        assert task["state"] == "parked", name
        assert {"a", "z"} <= shop.files(task["ref"]), name
        (slot,) = shop.slots.glob(f"*/{task['id']}-*/repo")
        assert f"- {name}: " in task["reason"] and str(slot) in task["reason"]
        assert os.path.lexists(slot / name)


async def test_an_agent_may_mend_a_file_that_git_will_not_take(shop):
    script, told = listener(UNSAVABLE["sealed"], then="chmod 644 sealed")
    shop.add(task="task")
    await shop.drain(script)
    assert "sealed: git cannot read it" in told[0]
    assert (fresh_clone(shop) / "sealed").read_text() == "x\n"


async def test_an_unreadable_file_of_a_gate_is_not_the_agents(shop):
    shop.add(task="touch new")
    gate = Gate(commands=[f"{UNSAVABLE['sealed']} && {UNSAVABLE['shut']}"])
    assert (await shop.drain(gate=gate))["task"]["state"] == "merged"


async def test_a_nested_repository_of_any_name_lands_as_files_and_its_history_is_named(shop):
    commit = "git -c user.name=A -c user.email=a@localhost commit -q --allow-empty -m A"
    script, told = listener(
        r"""rm base.txt; for d in 'q"x' 'a\b' "$(printf 'n\nl\351')" base.txt 1/2/3/4/5/6/7; do """
        f'git init -q "$d" && (cd "$d" && {commit} && echo x > f); done; '
        "for d in 1 1/2 1/2/3 1/2/3/4 1/2/3/4/5 1/2/3/4/5/6; do git init -q $d; done"
    )
    shop.add(task="task")

    await shop.drain(script)

    clone = fresh_clone(shop)
    for name in ('q"x', "a\\b", "n\nl\udce9", "base.txt", "1/2/3/4/5/6/7"):
        assert (clone / name / "f").read_text() == "x\n"
    for text in (told[0], notes(shop)):
        assert 'q"x/.git: ' in text and r"n\nl\xe9/.git: " in text


async def test_a_persons_ignored_file_whose_name_is_not_text_is_not_overwritten(shop):
    shop.write({LATIN: "mine\n"})
    shop.add(task=r'f=$(printf "caf\351.log"); echo theirs > "$f"; git add -f "$f"')

    task = (await shop.drain())["task"]

    assert task["state"] == "merging" and r"caf\xe9.log" in task["reason"]
    assert (shop.repo / LATIN).read_text() == "mine\n"
    (shop.repo / LATIN).unlink()
    await shop.drain()
    assert (fresh_clone(shop) / LATIN).read_text() == "theirs\n"


async def test_a_conflict_in_a_file_whose_name_is_not_text_is_found_and_named(shop):
    shop.write({".gitignore": ""})
    base = shop.commit({".gitignore": "", LATIN: "base\n"})
    work = shop.commit({LATIN: "work\n"})
    shop.git("reset", "-q", "--hard", base)
    tip = shop.commit({LATIN: "tip\n"})
    async with slots_of(shop) as (_, repo):
        merged = await repo.merger.merge(tip, base, work)
        assert merged.conflicts == await repo.merger.unresolved(tip, merged.tree) == [r"caf\xe9.log"]


async def test_a_copied_file_whose_name_is_not_text_reaches_the_slot_and_no_commit(shop):
    name = os.fsdecode(b"caf\xe9.env")
    shop.write({name: "dummy\n"})
    shop.add(task="cat caf*.env > seen; git add -f .")
    await shop.drain(copy=["*.env"])
    assert shop.files() == {".gitignore", "base.txt", "seen"}
    assert shop.git("show", "main:seen") == "dummy"


async def test_salvage_gives_what_is_left_out_only_the_first_time(shop):
    async with slots_of(shop) as (slots, _):
        await slot_after(shop, slots, UNSAVABLE[".GIT/f"])
        ((owner, saved),) = await slots.salvage()
        assert (owner.task_id, [item.path for item in saved.left_out]) == ("task", [".GIT/f"])
        assert await slots.salvage() == []


async def test_a_slot_in_the_layout_of_the_last_release_is_salvaged(shop):
    home, tip = shop.slots / "pool/task-job", shop.git("rev-parse", "main")
    home.mkdir(parents=True)
    layout = (
        f"git clone -q --shared --template= {shop.repo} repo && cd repo && mkdir .git/info && "
        "git config user.name A && git config user.email a@localhost && git checkout -qB treadle && "
        "cp -Rp .git ../saved.git && echo ../../repo/.git/objects >> ../saved.git/objects/info/alternates && "
        "echo work > new"
    )
    subprocess.run(layout, shell=True, cwd=home, env=shop.env, check=True)
    ref = "refs/treadle/tasks/task/job"
    label = {"task_id": "task", "job": "job", "ref": ref, "base": tip, "start": tip, "copied": []}
    home.with_suffix(".json").write_text(json.dumps(label))

    async with slots_of(shop) as (slots, _):
        await slots.salvage()

    assert shop.git("show", f"{ref}:new") == "work"
    assert not shop.leftovers()
