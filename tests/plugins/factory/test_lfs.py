"""Git LFS, with the real git-lfs."""

import shutil
from hashlib import sha256

import pytest

from support.cloning import (
    LFS_ATTRIBUTES,
    add_remote,
    fresh_clone,
    listener,
    plain_git,
    slot_after,
    slots_of,
    use_lfs,
)
from support.factory import Shop
from treadle import SetupError, sandbox_problem
from treadle_plugins import Gate, SlotGuard
from treadle_plugins.git import GitError

CHECK = "grep -q picture old.png && ! grep -rs --include='*.png' git-lfs ."
NOWHERE = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5\n"


def gate():
    return Gate(commands=[CHECK], max_blocks=0)


def stored(shop, text):
    """Whether the checkout's LFS store has this content."""
    return any((shop.repo / ".git/lfs/objects").rglob(sha256(text.encode()).hexdigest()))


def second_clone(shop, remote):
    """Another machine's, which has no LFS content yet."""
    shop.git("config", "--global", "filter.lfs.process", "git-lfs filter-process --skip")
    other = plain_git(Shop(shop.root / "other", clone=remote))
    shutil.rmtree(other.repo / ".git/lfs", ignore_errors=True)
    other.git("lfs", "install")
    return other


@pytest.mark.parametrize("remote", [None, "origin", "../remote.git"])
async def test_a_picture_lands_with_its_content(tmp_path, remote):
    shop = use_lfs(Shop(tmp_path / "a b"))
    if remote:
        add_remote(shop)
    shop.add(loose="echo loose > loose.png", committed="echo mine > 'a b.png'; git add .; git commit -m Mine")

    await shop.drain(gate=gate(), remote=remote)

    assert set(shop.states().values()) == {"merged"}
    assert shop.git("show", "main:loose.png").startswith("version https://git-lfs")
    for folder in (fresh_clone(shop, CHECK), shop.repo):
        assert [(folder / name).read_text() for name in ("loose.png", "a b.png")] == ["loose\n", "mine\n"]
    assert shop.git("status", "--porcelain") == ""


@pytest.mark.parametrize("sandbox", ["bwrap", "landlock"])
async def test_lfs_that_only_the_repository_sets_up_works_from_a_store_of_its_own(tmp_path, sandbox):
    if problem := await sandbox_problem(sandbox):
        pytest.skip(problem)
    shop = Shop(tmp_path / "a b?%20")
    shop.git("config", "lfs.storage", tmp_path / "store")
    use_lfs(shop, "--local").add(task="echo new picture > old.png")

    await shop.drain(gate=gate(), guard=SlotGuard(sandbox=sandbox))

    assert shop.git("show", "main:old.png").startswith("version https://git-lfs")
    assert (shop.repo / "old.png").read_text() == "new picture\n"


async def test_a_task_may_bring_lfs_to_a_repository(shop):
    add_remote(plain_git(shop))
    shop.add(task="git lfs track '*.png' && echo picture > old.png")
    await shop.drain(remote="origin")
    assert shop.git("show", "main:.gitattributes") == LFS_ATTRIBUTES.strip()
    assert shop.git("show", "main:old.png").startswith("version https://git-lfs")
    fresh_clone(shop, CHECK)


async def test_a_slot_has_content_that_somebody_else_pushed(shop):
    other = second_clone(shop, add_remote(use_lfs(shop)))
    shop.commit({"theirs.png": "theirs\n"})
    shop.git("push", "-q")
    other.add(task="cat theirs.png > copy.txt")
    await other.drain(gate=gate(), remote="origin")
    assert other.git("show", "main:copy.txt") == "theirs"


async def test_another_machine_obtains_the_content_of_saved_files_branches_and_stashes(shop):
    other = second_clone(shop, add_remote(use_lfs(shop)))
    shared = {"remote": "origin", "database": "postgresql://never-opened"}
    command = (
        "git checkout -qb side && echo branch > b.png && git add . && git commit -qm Side && "
        "git checkout -q treadle && echo stash > old.png && git stash -q && echo file > f.png"
    )
    async with slots_of(shop, **shared) as (slots, _):
        saved = await slots.close(await slot_after(shop, slots, command))
    async with slots_of(other, **shared) as (_, repo):
        assert await repo.obtain(saved.commit, "refs/treadle/tasks/task/job")

    for one in (shop, other):
        assert [stored(one, text) for text in ("branch\n", "stash\n", "file\n")] == [True] * 3


@pytest.mark.parametrize("forged", [False, True])
async def test_a_pointer_without_its_content_waits_for_a_person(shop, forged):
    add_remote(use_lfs(shop))
    forgery = f"mkdir -p .git/lfs/objects/aa/aa; echo fake > .git/lfs/objects/aa/aa/{'a' * 64}"
    script, told = listener(f"printf '{NOWHERE}' > hollow.png", forgery if forged else "true")
    shop.add(task="task")

    tasks = await shop.drain(script, remote="origin")

    assert tasks["task"]["state"] == "parked"
    assert "hollow.png" in tasks["task"]["reason"] and "hollow.png" in told[0]
    fresh_clone(shop, CHECK)


async def test_the_target_is_not_pushed_without_its_content(shop):
    add_remote(use_lfs(shop))
    hollow = shop.commit({"hollow.png": NOWHERE})
    async with slots_of(shop, remote="origin") as (_, repo):
        with pytest.raises(GitError, match=r"no content for: hollow\.png"):
            await repo.push(hollow, repo.branch)
    fresh_clone(shop, CHECK)


async def test_content_of_the_target_that_cannot_be_fetched_stops_the_start(shop):
    add_remote(use_lfs(shop))
    shop.commit({"hollow.png": NOWHERE})
    with pytest.raises(SetupError, match="Git LFS content could not be fetched"):
        await shop.drain()


async def test_a_repository_that_uses_lfs_is_refused_without_git_lfs(shop):
    use_lfs(shop)
    folder = shop.root / "bin"
    folder.mkdir()
    for program in ("git", "sh", "bwrap", "true"):
        (folder / program).symlink_to(shutil.which(program))
    with pytest.raises(SetupError, match="git-lfs does not run here"):
        await shop.drain(env={"PATH": str(folder)})
