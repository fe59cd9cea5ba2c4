"""Git processes that answer many requests must say what a fresh one would."""

import os
import signal
import subprocess
from contextlib import asynccontextmanager
from io import BytesIO

import anyio
import pytest

from support.factory import Shop
from treadle import Engine
from treadle_plugins import git_batch
from treadle_plugins.git import Git, GitError
from treadle_plugins.git_batch import Batch
from treadle_plugins.git_objects import ObjectReader

ECHO = ("-c", 'alias.echo=!while read -r line; do echo "$PPID $line"; done', "echo")


@asynccontextmanager
async def git_of(shop):
    async with Engine(run_dir=shop.state, cwd=shop.repo, env=shop.env) as engine:
        yield Git(engine.api, shop.repo)


async def echoed(batch, text):
    """The id of the git that answers, and its answer."""
    async with batch.answer_to(f"{text}\n") as answer:
        pid, said = (await answer.receive_until(b"\n", 100)).split()
    return int(pid), said.decode()


async def until_gone(pid):
    with anyio.fail_after(30):
        while os.path.exists(f"/proc/{pid}"):  # noqa: PTH110
            await anyio.sleep(0.01)


async def test_callers_at_once_each_get_their_own_answer(shop):
    async def ask(text):
        assert (await echoed(batch, text))[1] == text

    async with git_of(shop) as git, anyio.create_task_group() as group:
        batch = Batch(git, *ECHO)
        for number in range(50):
            group.start_soon(ask, str(number))


async def test_an_answer_that_was_not_read_goes_to_nobody_else(shop):
    async with git_of(shop) as git:
        batch = Batch(git, *ECHO)
        with anyio.CancelScope() as scope:
            async with batch.answer_to("first\n"):
                scope.cancel()
                await anyio.sleep_forever()
        assert (await echoed(batch, "second"))[1] == "second"


async def test_a_git_that_was_killed_is_replaced(shop):
    async with git_of(shop) as git:
        batch = Batch(git, *ECHO)
        pid, _ = await echoed(batch, "first")
        os.kill(pid, signal.SIGKILL)
        await until_gone(pid)
        assert (await echoed(batch, "second"))[1] == "second"


async def test_no_git_stays_while_nothing_is_asked(shop, monkeypatch):
    monkeypatch.setattr(git_batch, "LIFE", 0.05)
    async with git_of(shop) as git:
        await until_gone((await echoed(Batch(git, *ECHO), "first"))[0])


async def test_a_git_that_fails_says_why(shop):
    async with git_of(shop) as git:
        with pytest.raises(GitError, match="update-ref failed: fatal: unknown command: nonsense"):
            await echoed(Batch(git, "update-ref", "--stdin"), "nonsense")


async def test_a_branch_is_read_anew_after_a_commit_and_a_repack(shop):
    async with git_of(shop) as git:
        objects = ObjectReader(git)
        old = (await objects.commit("main")).id
        new = shop.commit({"new": "x\n"})
        shop.git("gc", "--quiet", "--prune=now")
        commit = await objects.commit("main")
    assert (commit.id, commit.parents) == (new, (old,))


@pytest.mark.parametrize("name", ["no-such", "main\ninfo main", "a b 1", "main\0", ""])
async def test_a_name_that_is_no_objects_finds_nothing_and_spoils_no_later_answer(shop, name):
    async with git_of(shop) as git:
        objects = ObjectReader(git)
        assert await objects.find(name) is None
        with pytest.raises(GitError, match="git finds no"):
            await objects.read(name)
        assert await objects.find("main^{tree}") == shop.git("rev-parse", "main^{tree}")


async def test_differences_take_any_name(tmp_path):
    shop = Shop(tmp_path)
    names = ["a\nb", "a:100644 100644 0 0 M", os.fsdecode(b"caf\xe9"), "end \n", "deep/er/file"]
    old, new = shop.git("rev-parse", "main"), shop.commit(dict.fromkeys(names, "x\n"))
    async with git_of(shop) as git:
        objects = ObjectReader(git)
        assert {(one.status, one.path) for one in await objects.differences(old, new)} == {
            ("A", name) for name in names
        }
        assert await objects.differences(new, new) == []
        assert {*names} < {one.path for one in await objects.files(new)}


async def test_a_tree_that_is_gone_is_an_error_and_never_no_difference(shop):
    old, new = shop.git("rev-parse", "main"), shop.commit({"new": "x\n"})
    async with git_of(shop) as git:
        objects = ObjectReader(git)
        tree = (await objects.commit(new)).tree
        (shop.repo / ".git/objects" / tree[:2] / tree[2:]).unlink()
        with pytest.raises(GitError, match="cannot compare"):
            await objects.differences(old, new)


async def test_a_dump_is_what_git_itself_would_print(shop):
    shop.commit({f"file{number}": "x" * 2000 * number for number in range(120)})
    ids = shop.git("rev-list", "--objects", "--no-object-names", "main")
    printed = subprocess.check_output(["git", "cat-file", "--batch"], cwd=shop.repo, input=ids.encode())
    async with git_of(shop) as git:
        await ObjectReader(git).dump(ids.split(), into=(dump := BytesIO()))
    assert dump.getvalue() == printed


async def test_a_dump_of_an_object_that_is_missing_is_an_error(shop):
    async with git_of(shop) as git:
        objects, tip = ObjectReader(git), shop.git("rev-parse", "main")
        with pytest.raises(GitError, match="git finds no 1111"):
            await objects.dump(["1" * 40, tip], into=BytesIO())
        assert await objects.total_size(["1" * 40, shop.git("rev-parse", "main:base.txt")]) == len("base\n")


async def test_a_line_of_commits_has_no_merge_in_it(shop):
    base, first, second = shop.git("rev-parse", "HEAD"), shop.commit({"a": ""}), shop.commit({"b": ""})
    merge = shop.git("commit-tree", "HEAD^{tree}", "-p", second, "-p", base, "-m", "Merge")
    async with git_of(shop) as git:
        objects = ObjectReader(git)
        assert [one.id for one in await objects.line(base, second)] == [first, second]
        assert await objects.line(base, merge) is None
        assert await objects.line(second, first) is None
