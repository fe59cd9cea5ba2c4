"""A secret that an agent was given reaches no commit, row or record. All of these are dummies."""

import re
import subprocess
from dataclasses import replace

import pytest

from support.cloning import add_remote, fresh_clone, listener, notes, plain_git, slot_after, slots_of, use_lfs
from support.engines import hook
from support.factory import Shop
from treadle.testing import Call, Say
from treadle_plugins import Gate

VALUE = "dummy-value-for-the-api"
MARK = "[removed secret: API_KEY]"
READ = "v=$(sed -n s/API_KEY=//p .env)"
REF = "refs/treadle/tasks/task/job"


@pytest.fixture
def shop(tmp_path):
    shop = plain_git(Shop(tmp_path, {".gitignore": ".env\n", "base.txt": "base\n"}))
    shop.write({".env": f"DEBUG=0\nPORT=5432\nHOST=localhost\nAPI_KEY={VALUE}\n"})
    return shop


def everything_in(shop, git_dir):
    """All objects of a repository, whether or not a ref reaches them, and its LFS content."""
    argv = ["git", "cat-file", "--batch-all-objects", "--batch"]
    objects = subprocess.run(argv, cwd=git_dir, env=shop.env, capture_output=True, check=True).stdout
    lfs = b"".join(file.read_bytes() for file in git_dir.glob("lfs/objects/*/*/*"))
    return (objects + lfs).decode(errors="replace")


def stored(shop):
    """The log and the queue, byte for byte."""
    files = [shop.state / "log.jsonl", *(shop.repo / ".git/treadle").glob("*")]
    return b"".join(file.read_bytes() for file in files if file.is_file()).decode(errors="replace")


async def pushed_after(shop, command):
    """What a save gives, and all that the remote then has."""
    remote = add_remote(shop)
    async with slots_of(shop, copy=[".env"], remote="origin", database="postgresql://unused") as (slots, _):
        saved = await slots.save(await slot_after(shop, slots, f"{READ}; {command}"))
    assert shop.git("rev-parse", REF, cwd=remote) == saved.commit
    shop.git("fsck", "--strict", cwd=remote)
    return saved, everything_in(shop, remote)


async def test_an_agent_that_leaves_a_backup_of_a_copied_file_is_sent_back_and_mends_it(shop):
    remote = add_remote(shop)
    script, told = listener("sed -i.bak s/DEBUG=0/DEBUG=1/ .env; touch work", then="rm .env.bak")
    shop.add(task="task")

    task = (await shop.drain(script, copy=[".env"], remote="origin"))["task"]

    assert (task["state"], task["attempts"]) == ("merged", 1)
    assert ".env.bak: it holds a secret from API_KEY in .env" in told[0] and VALUE not in told[0]
    assert {file.name for file in fresh_clone(shop).iterdir()} == {".git", ".gitignore", "base.txt", "work"}
    assert VALUE not in everything_in(shop, remote) + shop.git("log", "--all", "-p", "-m")


async def test_neither_the_value_nor_its_mark_lands_if_agents_leave_them(shop):
    def script(prompt):
        if "work so far" not in prompt:
            yield Call("Bash", command="cp .env .env.bak; touch work")
        while True:
            yield Say(f"The key is {VALUE}.")

    shop.add(task="task")
    task = (await shop.drain(script, copy=[".env"]))["task"]

    assert task["state"] == "parked" and ".env.bak (from API_KEY in .env)" in task["reason"]
    assert ".env.bak" in shop.prompts("task")[1]
    assert task["last_words"] == f"The key is {MARK}."
    assert shop.files(task["ref"]) - shop.files() == {".env.bak", "work"}
    assert VALUE not in stored(shop)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("printf '\\0%s\\0' $v > binary", ["binary"]),
        ("mkdir -p deep/$v deep/a deep/z; touch deep/$v/f deep/a/f deep/z/f", [f"deep/{MARK}"]),
        ("ln -s $v link", ["link"]),
        ('git commit -q --allow-empty -m "Use $v"', ["the commit messages"]),
        ("echo $v > f; git add f; git commit -qm Add; git rm -q f; git commit -qm Remove", []),
        (
            "git checkout -qb side; echo $v > f; git add f; git commit -qm Add; git checkout -q -",
            ["the commit ID (Add)"],
        ),
        ("echo $v > f; git stash -qu", ["the commit ID (WIP on treadle: ID Start)"]),
        ('git commit -q --allow-empty -m Add --author="$v <a@example.invalid>"', []),
    ],
)
async def test_a_save_is_pushed_without_the_value_wherever_it_is(shop, command, named):
    saved, pushed = await pushed_after(shop, command)
    assert VALUE not in pushed and MARK in pushed
    assert [re.sub(r"\b[0-9a-f]{7}\b", "ID", item.path) for item in saved.left_out] == named


async def test_lfs_content_is_pushed_without_the_value(shop):
    saved, pushed = await pushed_after(use_lfs(shop), 'echo "picture $v" > new.png')
    assert VALUE not in pushed and f"picture {MARK}" in pushed
    assert [(item.kind, item.path) for item in saved.left_out] == [("secret", "new.png")]


async def test_all_else_in_the_history_is_kept(shop):
    commit = "git add .; git commit -qm"
    await pushed_after(shop, f"touch a; {commit} One; (echo mine; echo $v) > b; {commit} Two; touch c")
    assert shop.git("log", "--format=%s", f"main..{REF}~").split() == ["Two", "One"]
    assert shop.git("show", f"{REF}:b") == f"mine\n{MARK}"
    assert shop.files(REF) - shop.files() == {"a", "b", "c"}


async def test_a_later_save_is_pushed_on_top_of_one_that_had_a_secret(shop):
    remote = add_remote(shop)
    async with slots_of(shop, copy=[".env"], remote="origin", database="postgresql://unused") as (slots, _):
        slot = await slot_after(shop, slots, "cp .env backup; git add .; git commit -qm Back")
        await slots.commit(slot)
        (slot.path / "backup").unlink()
        saved = await slots.commit(slot)
    assert not saved.left_out and shop.git("rev-parse", REF, cwd=remote) == saved.commit
    assert VALUE not in everything_in(shop, remote)


async def test_ordinary_values_and_those_that_the_target_has_raise_no_alarm(shop):
    shop.commit({".env.example": f"API_KEY={VALUE}\n"})
    async with slots_of(shop, copy=[".env"]) as (slots, repo):
        saved = await slots.save(await slot_after(shop, slots, "cp .env settings"))
        assert repo.secrets.mask(VALUE) == VALUE
    assert not saved.left_out and VALUE in shop.git("show", f"{REF}:settings")


@pytest.mark.parametrize("name", ["API_KEY", ".env"])
async def test_the_operator_can_say_that_a_value_is_no_secret(shop, name):
    async with slots_of(shop, copy=[".env"], not_secret=[name]) as (slots, _):
        assert not (await slots.save(await slot_after(shop, slots, "cp .env settings"))).left_out


async def test_a_secret_in_a_copied_folder_counts_but_not_one_in_its_packages(shop):
    shop.write({"conf/db.yml": "password: dummy-for-db\n", "conf/node_modules/a.json": '"token": "keyword1"'})
    async with slots_of(shop, copy=["conf"]) as (slots, _):
        slot = await slot_after(shop, slots, "rm -r conf; echo dummy-for-db > a; echo keyword1 > b")
        assert (await slots.save(slot)).files_with_secrets == ["a (from password in conf/db.yml)"]


async def test_variables_that_the_agent_was_given_count(shop):
    @hook("agent.spawn")
    async def give(api, e, next):
        return await next(replace(e, env={**e.env, "DEPLOY_TOKEN": "dummy-for-deploy"}))

    script, _ = listener("echo $DEPLOY_TOKEN > a; echo $DATABASE_URL > b")
    shop.add(task="task")
    env = {"DATABASE_URL": "postgres://app:dummy-for-db@localhost/app"}
    task = (await shop.drain(script, give, env=env, attempts=1))["task"]

    assert "a (from the variable DEPLOY_TOKEN), b (from the variable DATABASE_URL)" in task["reason"]
    assert "dummy-for-" not in stored(shop) + shop.git("log", "--all", "-p")


async def test_what_a_gate_prints_and_what_an_agent_files_is_masked(shop):
    script, told = listener("touch work", Call("file_task", text=f"Rotate {VALUE}"))
    shop.add(task="task")
    gate = Gate(commands=["! test -e work || ! cat .env"], max_blocks=1)

    tasks = await shop.drain(script, gate=gate, copy=[".env"], attempts=1)

    assert MARK in told[0] and MARK in tasks["task"]["reason"]
    assert f"Rotate {MARK}" in [task["text"] for task in tasks.values()]
    assert VALUE not in stored(shop)


async def test_work_that_a_person_hands_back_is_shared_without_the_value_and_goes_to_an_agent(shop, postgres):
    remote = add_remote(shop)
    shop.configure(database=postgres.url, remote="origin", copy=[".env"])
    shop.add(task="rm settings")
    assert shop.treadle("task", "take", "task").returncode == 0
    shop.git("checkout", "-q", "treadle/task")
    theirs = shop.commit({"settings": f"key = {VALUE}\n", "work": ""}, f"Use {VALUE}")
    shop.git("checkout", "-q", "main")

    assert shop.treadle("task", "return", "task").returncode == 0
    assert shop.treadle("factory", "--until-idle").returncode == 0

    assert "holds a secret" in notes(shop) and "settings (from API_KEY in .env)" in shop.prompts("task")[0]
    assert (fresh_clone(shop) / "work").exists()
    assert VALUE not in everything_in(shop, remote)
    assert shop.git("rev-parse", "treadle/task") == theirs
