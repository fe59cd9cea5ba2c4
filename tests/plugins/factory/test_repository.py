"""Merges and landings, without the loop."""

import os
from contextlib import asynccontextmanager

import pytest

from support.cloning import add_submodule
from support.factory import Shop
from treadle import Engine, SetupError
from treadle_plugins import Factory
from treadle_plugins.factory.landing.checkout import Checkout
from treadle_plugins.factory.repository import Repository
from treadle_plugins.git import GitError


@asynccontextmanager
async def opened(shop, **options):
    async with Engine(run_dir=shop.state, cwd=shop.repo, env=shop.env) as engine:
        yield await Repository.open(engine.api, Factory(**options))


async def test_a_conflict_of_any_kind_is_unresolved_until_somebody_acts(tmp_path):
    def version(text):
        return dict.fromkeys(("lock", "long", "short"), f"{text}\n") | {"binary": f"\0{text}"}

    attributes = "lock -diff\nlong conflict-marker-size=32\nshort conflict-marker-size=4\n"
    shop = Shop(tmp_path, {".gitattributes": attributes, "gone": "base\n", **version("base")})
    base, work = shop.git("rev-parse", "HEAD"), shop.commit({"gone": "work\n", **version("work")})
    shop.git("reset", "--hard", base)
    shop.git("rm", "gone")
    shop.git("commit", "-m", "Remove")
    tip = shop.commit(version("tip"))

    async with opened(shop) as repo:
        start = await repo.commit((await repo.merger.merge(tip, base, work)).tree, tip)
        assert await repo.merger.unresolved(tip, start) == ["lock", "long", "short", "TREADLE-CONFLICTS"]
        shop.git("reset", "--hard", start)
        note = (shop.repo / "TREADLE-CONFLICTS").read_text()
        assert work in note
        assert note.endswith("\n\nbinary\ngone\n")

        shop.git("rm", "TREADLE-CONFLICTS")
        shop.git("commit", "-m", "Keep them as they are")
        assert await repo.merger.unresolved(tip, shop.commit(version("both"))) == []


async def test_a_landing_that_fails_halfway_is_undone_but_for_a_persons_edit_and_keeps_its_error(tmp_path):
    before = dict.fromkeys(("changed", "edited", "gone", "was-file", "was-folder/f", "z.big"), "old\n")
    shop = Shop(tmp_path, {".gitattributes": "*.big filter=big\n", **before})
    old = shop.git("rev-parse", "HEAD")
    shop.git("rm", "-r", "gone", "was-file", "was-folder")
    (shop.repo / "link").symlink_to("changed")
    shop.git("add", "link")
    shop.git("commit", "-m", "Remove")
    after = ("changed", "edited", "fresh/f", "was-file/f", "was-folder", "z.big")
    new = shop.commit(dict.fromkeys(after, "new\n"))
    shop.git("reset", "--hard", old)
    for name, value in {"clean": "cat", "smudge": "echo mine >> edited; false", "required": "true"}.items():
        shop.git("config", f"filter.big.{name}", value)

    async with opened(shop) as repo:
        with pytest.raises(GitError, match="smudge filter big failed"):
            await Checkout(repo).land(old, new)

    assert shop.git("rev-parse", "main") == old
    assert shop.git("status", "--porcelain") == " M edited"
    assert (shop.repo / "edited").read_text() == "new\nmine\n"
    assert not (shop.repo / "fresh").exists()


async def test_an_edit_that_status_hides_is_an_overlap_all_the_same(tmp_path):
    names = ("assumed", "skipped", "untouched")
    shop = Shop(tmp_path, dict.fromkeys(names, "base\n"))
    old, new = shop.git("rev-parse", "HEAD"), shop.commit(dict.fromkeys(names, "new\n"))
    shop.git("reset", "--hard", old)
    shop.git("update-index", "--assume-unchanged", "assumed")
    shop.git("update-index", "--skip-worktree", "skipped", "untouched")
    shop.write({"assumed": "mine\n", "skipped": "mine\n"})

    async with opened(shop) as repo:
        with pytest.raises(GitError, match="changes to assumed, skipped overlap"):
            await Checkout(repo).land(old, new)


async def test_a_partial_clone_gets_the_files_of_the_tip_whoever_fetched_it(tmp_path):
    person = Shop(tmp_path / "person")
    person.git("config", "uploadpack.allowFilter", "true")
    shop = Shop(tmp_path / "worker", clone=f"file://{person.repo}")
    shop.git("fetch", "--filter=blob:none", "origin")

    def missing(commit):
        return shop.git("rev-list", "--objects", "--missing=print", commit).count("?")

    theirs = person.commit({"folder/one": "1\n"})
    shop.git("fetch")
    assert missing(theirs) == 1
    async with opened(shop, remote="origin") as repo:
        assert missing(theirs) == 0
        theirs = person.commit({"two": "2\n"})
        assert await repo.tip() == theirs
        assert missing(theirs) == 0


async def test_the_loop_does_not_start_with_no_branch_to_land_on(shop):
    shop.git("checkout", "--detach")
    with pytest.raises(SetupError, match="No branch is checked out"):
        await opened(shop).__aenter__()


async def test_an_output_of_git_that_was_cut_is_never_taken_as_whole(shop):
    shop.commit({"large": "line\n" * 4_000_000})
    async with opened(shop) as repo:
        with pytest.raises(GitError, match="printed too much"):
            await repo.git("show", "main:large")


def moved_back(shop, files):
    """The tip, and a commit on it with these files."""
    old, new = shop.git("rev-parse", "HEAD"), shop.commit(files)
    shop.git("reset", "--hard", old)
    return old, new


@pytest.mark.parametrize("is_staged", [False, True])
async def test_an_edit_that_is_made_during_the_gate_stops_the_landing(shop, is_staged):
    old, new = moved_back(shop, {"base.txt": "new\n"})
    async with opened(shop) as repo:
        checkout = Checkout(repo)
        assert await checkout.overlap(old, new) is None
        shop.write({"base.txt": "my own words\n"})
        if is_staged:
            shop.git("add", "base.txt")
        with pytest.raises(GitError, match=r"changes to base\.txt overlap"):
            await checkout.land(old, new)


async def test_a_file_that_was_only_touched_does_not_stop_the_landing(shop):
    old, new = moved_back(shop, {"base.txt": "new\n"})
    os.utime(shop.repo / "base.txt", (1, 1))
    async with opened(shop) as repo:
        await Checkout(repo).land(old, new)
    assert (shop.repo / "base.txt").read_text() == "new\n"


async def test_a_landing_leaves_alone_the_branch_that_was_checked_out_since_the_last_one(shop):
    start, first, second = shop.git("rev-parse", "HEAD"), shop.commit({"one": ""}), shop.commit({"two": ""})
    shop.git("reset", "--hard", start)
    async with opened(shop) as repo:
        checkout = Checkout(repo)
        await checkout.land(start, first)
        shop.git("switch", "-qc", "side")
        await checkout.land(first, second)
    assert shop.git("rev-parse", "HEAD", "main").split() == [first, second]
    assert shop.git("status", "--porcelain") == ""


@pytest.mark.parametrize("later", [0, 3, 20])
async def test_a_landing_is_found_however_many_commits_have_come_since(shop, later):
    base, work = moved_back(shop, {"work": ""})
    async with opened(shop) as repo:
        assert await repo.landed(work, shop.commit({"other": ""}, f"Speak of {work}"), base) is None
        landing = shop.commit({"work": ""}, f"Land\n\nTreadle-Work: {work}")
        for number in range(later):
            shop.commit({f"later{number}": ""})
        assert await repo.landed(work, await repo.tip(), base) == landing


async def test_the_tip_is_found_whether_its_ref_is_loose_or_packed(shop):
    async with opened(shop) as repo:
        for name in ("one", "two"):
            commit = shop.commit({name: ""})
            assert await repo.tip() == commit
            shop.git("pack-refs", "--all")
            assert await repo.tip() == commit


async def test_work_that_shares_a_commit_with_the_target_is_merged_from_its_base(shop):
    base, shared, work = shop.git("rev-parse", "HEAD"), shop.commit({"shared": ""}), shop.commit({"work": ""})
    shop.git("reset", "--hard", shared)
    shop.git("revert", "--no-edit", shared)
    async with opened(shop) as repo:
        merged = await repo.merger.merge(await repo.tip(), base, work)
    assert shop.files(merged.tree) == {"base.txt", "shared", "work"}


async def test_work_merges_onto_a_tip_that_was_fetched_without_its_history(shop):
    base, work = moved_back(shop, {"work": ""})
    tip = shop.commit({"other": ""})
    shop.write({".git/shallow": f"{tip}\n"})
    async with opened(shop) as repo:
        merged = await repo.merger.merge(tip, base, work)
    assert shop.files(merged.tree) == {"base.txt", "other", "work"}


async def test_an_edit_in_a_submodule_during_the_gate_stops_a_landing_that_replaces_it(shop):
    add_submodule(shop)
    old, blob = shop.git("rev-parse", "HEAD", "HEAD:base.txt").split()
    shop.git("update-index", "--cacheinfo", f"100644,{blob},lib")
    new = shop.git("commit-tree", shop.git("write-tree"), "-p", old, "-m", "Make it a file")
    shop.git("reset", "-q")
    async with opened(shop) as repo:
        checkout = Checkout(repo)
        assert await checkout.overlap(old, new) is None
        shop.write({"lib/code": "my own words\n"})
        with pytest.raises(GitError, match="changes to lib overlap"):
            await checkout.land(old, new)


async def test_an_overlap_goes_with_a_setting_that_ends_it(shop):
    old, new = moved_back(shop, {"base.txt": "new\n"})
    (shop.repo / "base.txt").chmod(0o755)
    async with opened(shop) as repo:
        checkout = Checkout(repo)
        assert await checkout.overlap(old, new)
        shop.git("config", "core.fileMode", "false")
        assert await checkout.overlap(old, new) is None


async def test_a_landing_moves_the_files_of_a_worktree_that_was_made_anew_at_the_same_path(shop):
    start, first, second = shop.git("rev-parse", "HEAD"), shop.commit({"one": ""}), shop.commit({"two": ""})
    shop.git("switch", "-qc", "side")
    shop.git("branch", "-f", "main", start)
    async with opened(shop, target="main") as repo:
        checkout = Checkout(repo)
        for old, new in ((start, first), (first, second)):
            shop.git("worktree", "add", "-q", other := shop.root / "other", "main")
            await checkout.land(old, new)
            assert shop.git("status", "--porcelain", cwd=other) == ""
            shop.git("worktree", "remove", other)


@pytest.mark.parametrize("is_edited", [False, True])
async def test_a_staged_file_in_a_folder_stops_a_landing_that_puts_a_file_there(shop, is_edited):
    old, new = moved_back(shop, {"place": "the task's\n"})
    shop.write({"place/mine": "staged\n"})
    shop.git("add", "place")
    if is_edited:
        shop.write({"place/mine": "edited since\n"})
    async with opened(shop) as repo:
        with pytest.raises(GitError, match="changes to place/mine overlap"):
            await Checkout(repo).land(old, new)
