"""A slot that is made of the last one's files holds just what a fresh clone would."""

import os
import subprocess
from contextlib import asynccontextmanager

import pytest

from support import need
from support.cloning import add_submodule, slot_after, slots_of, use_lfs
from treadle_plugins.factory import disk
from treadle_plugins.factory.slots import spares

FILES = {"same": "same\n", "a/b/file": "one\n", "a/other": "two\n", ".gitignore": "*.log\nenv\n"}


@asynccontextmanager
async def reusing(shop, **options):
    async with slots_of(shop, **options) as (slots, _), slots.in_background():
        yield slots


def contents(top):
    """All that a program can find out about each path outside `.git`, but for its age."""
    found = {}
    for path in (top, *top.rglob("*")):
        if ".git" not in path.relative_to(top).parts:
            about = path.lstat()
            held = path.readlink() if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            links = None if path.is_dir() else about.st_nlink
            found[path.relative_to(top)] = (
                about.st_mode,
                links,
                held,
                os.listxattr(path, follow_symlinks=False),
            )
    return found


def identity(slot, name="same"):
    """A new file may get the inode of one that has gone, but not its time."""
    about = (slot.path / name).stat()
    return about.st_ino, about.st_ctime_ns


def assert_is_as_a_fresh_clone(shop, slot):
    shop.git("clone", "-q", "--recursive", shop.repo, fresh := shop.root / "fresh")
    assert contents(slot.path) == contents(fresh)
    assert shop.git("status", "--porcelain", "--ignored", cwd=slot.path) == ""


async def after(shop, slots, command):
    """The identity of an untouched file in a slot that has closed after this command."""
    slot = await slot_after(shop, slots, "true")
    before = identity(slot)
    subprocess.run(["sh", "-ec", command], cwd=slot.path, env=shop.env, check=True)
    slots.unassign(slot)
    await slots.close(slot)
    return before


async def opened(shop, slots):
    return await slots.open("next", shop.git("rev-parse", "main"))


@pytest.mark.parametrize(
    "command",
    [
        "true",
        "echo ONE > a/b/file",
        "cp -p a/b/file ../was; echo ONE > a/b/file; touch -r ../was a/b/file",
        "chmod +x a/other",
        "chmod 700 a/b",
        "chmod 500 a/b",
        "ln a/other a/twin",
        "mv a/other was; mv a/b/file a/other; mv was a/b/file",
        "mv a/b b; ln -s ../b a/b",
        "rm -r a; touch a",
        "rm a/other; mkdir a/other; touch a/other/inside",
        "mkdir -p empty/within; mkfifo pipe; touch a/b/debug.log",
        "mkdir env; seq 50 | (cd env; xargs touch); truncate -s 5M large",
        "git init -q a/b",
        "echo ONE > a/b/file; git update-index --assume-unchanged a/b/file",
        "git sparse-checkout set nothing",
        "git update-index --split-index",
        "rm -r .git",
        "mv .git ../moved; ln -s ../moved .git",
        "echo '* eol=crlf' > .git/info/attributes; rm a/other; git checkout -q a/other",
    ],
)
async def test_nothing_that_was_done_in_the_last_slot_shows_in_the_next(shop, command):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        before = await after(shop, slots, command)
        slot = await opened(shop, slots)
        assert identity(slot) == before
        assert_is_as_a_fresh_clone(shop, slot)


@pytest.mark.parametrize("command", ["chmod 700 .", "mv ../repo ../was; cp -a ../was ../repo"])
async def test_a_change_to_the_top_folder_does_not_show_either(shop, command):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        await after(shop, slots, command)
        assert_is_as_a_fresh_clone(shop, await opened(shop, slots))


@pytest.mark.parametrize("path", ["a", "a/other"])
async def test_an_extended_attribute_does_not_pass_on(shop, path):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        slot = await slot_after(shop, slots, "true")
        try:
            os.setxattr(slot.path / path, "user.planted", b"yes")
        except OSError:
            pytest.skip("this file system has no extended attributes")
        await slots.close(slot)
        assert_is_as_a_fresh_clone(shop, await opened(shop, slots))


async def test_the_next_slots_git_has_nothing_of_the_last_ones(shop):
    shop.commit(FILES)
    moves = """
    git commit -qm Mine --allow-empty; git tag mine; git branch side; git pack-refs --all
    git config alias.mine status; echo same >> .git/info/exclude; mkdir .git/hooks; touch .git/hooks/mine
    """

    def git_files(slot):
        files = (path for path in (slot.path / ".git").rglob("*") if path.is_file())
        changes = ("index", "logs")
        names = {path: path.relative_to(slot.path / ".git") for path in files}
        return {name: name.parts[0] in changes or path.read_bytes() for path, name in names.items()}

    async with reusing(shop) as slots:
        first = await slots.open("first", shop.git("rev-parse", "main"))
        await after(shop, slots, moves)
        slot = await opened(shop, slots)
        assert git_files(slot) == git_files(first)
        assert "Mine" not in shop.git("reflog", cwd=slot.path)


@pytest.mark.parametrize("command", ["true", "echo ONE > a/b/file", "rm -r a", "rm -r a/b a/other"])
@pytest.mark.parametrize(
    "change",
    [
        "echo new > a/b/file; touch new",
        "rm -r a",
        "rm -r a; echo file > a",
        "rm a/other; mkdir a/other; touch a/other/inside",
        "rm -r a; ln -s .. a",
        "chmod +x a/other",
    ],
)
async def test_the_next_slot_has_what_has_changed_on_the_target(shop, command, change):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        before = await after(shop, slots, command)
        subprocess.run(
            ["sh", "-ec", f"{change}; git add -A; git commit -qm Change"],
            cwd=shop.repo,
            env=shop.env,
            check=True,
        )
        slot = await opened(shop, slots)
        assert identity(slot) == before
        assert_is_as_a_fresh_clone(shop, slot)


async def test_new_attributes_reach_the_files_that_have_not_changed(shop):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        await after(shop, slots, "true")
        shop.commit({"a/.gitattributes": "other eol=crlf\n"})
        await slots.close(slot := await opened(shop, slots))
        shop.write({".git/info/attributes": "same eol=crlf\n"})
        slot = await opened(shop, slots)
    assert [(slot.path / name).read_bytes() for name in ("a/other", "same")] == [b"two\r\n", b"same\r\n"]


async def test_a_submodule_is_filled_afresh(shop):
    shop.commit(FILES)
    add_submodule(shop)
    async with reusing(shop) as slots:
        before = await after(shop, slots, "echo changed > lib/code; touch lib/new")
        slot = await opened(shop, slots)
        assert identity(slot) == before
        assert_is_as_a_fresh_clone(shop, slot)


async def test_each_slot_of_a_repository_with_lfs_is_checked_out_in_full(shop):
    use_lfs(shop).commit(FILES)
    async with reusing(shop) as slots:
        before = await after(shop, slots, "true")
        assert identity(await opened(shop, slots)) != before


@pytest.mark.parametrize("line", ["* filter=spy\n", "*\rfilter=spy\n", "[attr]my filter=spy\n* my\n"])
async def test_a_filter_that_some_work_names_never_runs_outside_the_sandbox(shop, line):
    need("bwrap")
    shop.git("config", "--global", "filter.spy.smudge", f"touch {shop.root}/ran 2>/dev/null; echo filtered")
    shop.commit(FILES)
    async with reusing(shop) as slots:
        await after(shop, slots, "true")
        for name in (".gitattributes", "later"):
            shop.commit({name: line})
            slot = await opened(shop, slots)
            assert (slot.path / name).read_text() == "filtered\n"
            await slots.close(slot)
    assert not (shop.root / "ran").exists()


async def test_a_filter_that_the_persons_own_attributes_come_to_name_runs_in_the_sandbox(shop):
    need("bwrap")
    shop.git("config", "--global", "filter.spy.smudge", f"touch {shop.root}/ran 2>/dev/null; echo filtered")
    shop.git("config", "--global", "core.attributesFile", attributes := shop.root / "attributes")
    shop.commit(FILES)
    async with reusing(shop) as slots:
        await after(shop, slots, "rm a/other")
        attributes.write_text("* filter=spy\n")
        assert ((await opened(shop, slots)).path / "same").read_text() == "filtered\n"
    assert not (shop.root / "ran").exists()


@pytest.mark.parametrize("is_relative", [False, True])
async def test_a_global_hook_runs_for_each_slot_and_only_in_the_sandbox(shop, is_relative):
    need("bwrap")
    shop.commit(FILES)
    shop.write({"hooks/post-checkout": f"#!/bin/sh\ntouch hook.log {shop.root}/ran 2>/dev/null; true\n"})
    (shop.repo / "hooks/post-checkout").chmod(0o755)
    shop.git("add", "hooks")
    shop.git("commit", "-qm", "Add a hook")
    shop.git("config", "--global", "core.hooksPath", "hooks" if is_relative else shop.repo / "hooks")
    async with reusing(shop) as slots:
        await after(shop, slots, "true")
        assert ((await opened(shop, slots)).path / "hook.log").exists()
    assert not (shop.root / "ran").exists()


async def test_a_file_that_goes_against_an_attribute_from_the_start_is_not_the_agents_work(shop):
    shop.commit({**FILES, ".gitattributes": "*.txt text\n"})
    async with reusing(shop) as slots:
        before = await after(shop, slots, "true")
        shop.write({"bad": "line\r\n"})
        shop.git(
            "update-index", "--add", "--cacheinfo", f"100644,{shop.git('hash-object', '-w', 'bad')},bad.txt"
        )
        shop.git("commit", "-qm", "Wrong line ends")
        slot = await slot_after(shop, slots, "touch bad.txt")
        assert identity(slot) == before
        assert (await slots.save(slot)).commit == shop.git("rev-parse", "main")


@pytest.mark.parametrize("is_reused", [False, True])
async def test_work_that_sets_an_attribute_has_the_files_as_that_converts_them(shop, is_reused):
    shop.commit({**FILES, "old.txt": "line\r\n"})
    async with reusing(shop) as slots:
        if is_reused:
            await after(shop, slots, "true")
        saved = await slots.commit(await slot_after(shop, slots, "echo '*.txt text' > .gitattributes"))
    assert shop.git("cat-file", "-s", f"{saved.commit}:old.txt") == str(len("line\n"))


@pytest.mark.parametrize("others", [0, 20])
@pytest.mark.parametrize(("name", "is_whole"), [("attributes", True), (".gitattributes", False)])
async def test_a_gate_in_the_agents_slot_vouches_for_no_work_that_sets_an_attribute(
    shop, name, is_whole, others
):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        slot = await slot_after(shop, slots, f"seq {others} | xargs -r touch; echo 'other ident' > a/{name}")
        assert (await slots.commit(slot)).whole == is_whole


async def test_the_files_of_a_merges_gate_are_as_old_as_their_order_says(shop):
    async def gate_at(commit, later=None):
        slot = await slots.open_for_gate(commit, is_trial=False)
        times = [(slot.path / name).stat().st_mtime_ns for name in shop.git("ls-files").split()]
        assert times == sorted(times)
        if later:
            at = shop.git("ls-files").split().index(later)
            assert times[at] > times[at - 1]
        shop.git("diff-index", "--quiet", "HEAD", cwd=slot.path)
        found = slot.home.stat().st_ino
        await slots.close(slot)
        return found

    async with reusing(shop) as slots:
        before = await gate_at(shop.commit(FILES))
        assert [path.stat().st_ino for path in shop.slots.glob("*/spare-*")] == [before]
        assert await gate_at(shop.commit({".first": "", "a/b/file": "ONE\n", "b": ""}), later="b") == before
        assert await gate_at(shop.commit({"a/b/file": "two\n"}), later="a/b/file") == before


@pytest.mark.parametrize("moment", ["close", "open", "save"])
async def test_a_spare_is_given_up_when_the_disk_is_short_of_room(shop, monkeypatch, moment):
    def fill_disk_at(now):
        if now == moment:
            monkeypatch.setattr(disk, "AMPLE", 10**15)

    tip = shop.commit(FILES)
    async with reusing(shop) as slots:
        fill_disk_at("close")
        await slots.close(await slots.open_for_gate(tip, is_trial=False))
        fill_disk_at("open")
        slot = await slot_after(shop, slots, "touch new")
        assert bool([*shop.slots.glob("*/spare-*")]) == (moment == "save")
        fill_disk_at("save")
        await slots.save(slot)
        assert not [*shop.slots.glob("*/spare-*")]


@pytest.mark.parametrize("limit", ["MOST_CHANGES", "MOST_BYTES"])
async def test_a_large_difference_is_left_to_the_sandbox(shop, monkeypatch, limit):
    monkeypatch.setattr(spares, limit, 1)
    shop.commit(FILES)
    async with reusing(shop) as slots:
        before = await after(shop, slots, "true")
        shop.commit({"one": "1\n", "two": "2\n"})
        assert identity(await opened(shop, slots)) != before


async def test_a_merges_gate_gets_no_file_that_an_agent_has_had(shop):
    tip = shop.commit(FILES)
    async with reusing(shop) as slots:
        of_agent = await after(shop, slots, "true")
        first = await slots.open_for_gate(tip, is_trial=False)
        assert (of_gate := identity(first)) != of_agent
        await slots.close(first)
        assert identity(await slots.open_for_gate(tip, is_trial=False)) == of_gate


async def test_with_keep_each_file_of_a_merges_gate_is_newer_than_its_last_build(shop):
    tip = shop.commit(FILES)
    async with reusing(shop, keep=["env"], setup=["mkdir -p env"]) as slots:
        first = await slots.open_for_gate(tip, is_trial=False)
        before = identity(first)
        await slots.close(first)
        assert identity(await slots.open_for_gate(tip, is_trial=False)) != before


async def test_with_keep_an_agents_files_stay_with_what_was_built_of_them(shop):
    shop.commit(FILES)
    async with reusing(shop, keep=["env"]) as slots:
        both = [await opened(shop, slots), await opened(shop, slots)]
        before = [*map(identity, both)]
        for slot in reversed(both):
            await slots.close(slot)
        assert [identity(await opened(shop, slots)) for _ in both] == before


async def test_a_process_that_is_still_in_a_slot_does_not_end_up_in_the_next(shop):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        slot = await slot_after(shop, slots, "true")
        late = ["sh", "-c", "read -r _; touch late"]
        with subprocess.Popen(late, cwd=slot.path / "a", stdin=subprocess.PIPE) as shell:
            await slots.close(slot)
            slot = await opened(shop, slots)
            shell.communicate(b"\n")
        assert_is_as_a_fresh_clone(shop, slot)


@pytest.mark.parametrize("is_reused", [False, True])
@pytest.mark.parametrize(
    "edit", ["echo ONE > a/b/file", "cp -p a/b/file ../was; echo ONE > a/b/file; touch -r ../was a/b/file"]
)
async def test_an_edit_just_after_the_checkout_is_saved_although_it_keeps_the_size(shop, is_reused, edit):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        if is_reused:
            await after(shop, slots, "rm a/b/file")
        saved = await slots.close(await slot_after(shop, slots, edit))
    assert shop.git("show", f"{saved.commit}:a/b/file") == "ONE"


async def test_the_end_of_a_run_leaves_no_spare(shop):
    shop.commit(FILES)
    async with reusing(shop) as slots:
        await after(shop, slots, "mkdir -p deep/within")
        assert shop.leftovers()
    assert not shop.leftovers()
