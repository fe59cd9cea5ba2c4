"""Merges and landings, without the loop."""

from contextlib import asynccontextmanager

import pytest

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
