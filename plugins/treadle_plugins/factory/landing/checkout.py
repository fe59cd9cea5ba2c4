"""Moving the target, and with it the index and the files of whoever has it checked out."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from treadle_plugins.factory.disk import require_room
from treadle_plugins.factory.landing import watch
from treadle_plugins.factory.landing.rollback import holds, rollback
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.wording import sentence
from treadle_plugins.git import Git, GitError, shown
from treadle_plugins.git_batch import Batch

# Git runs this hook once it has locked the branch and HEAD and compared the old value, and gives up if the
# hook fails. So the files move if and only if the branch does, and no commit can come between the two.
_HOOK = (files(__package__) / "reference-transaction.sh").read_text()


async def land(repo: Repository, old: str, new: str) -> None:
    """Move the target from `old` to `new`. Raises `GitError` if it is not at `old`, or is held up."""
    if repo.remote is None:
        return await _move(repo, old, new)
    await repo.push(new, repo.branch)
    with suppress(GitError):  # it has landed. The local branch follows only if that is harmless.
        local = await repo.git("rev-parse", "--verify", repo.branch)
        if await repo.contains(new, local):
            await _move(repo, local, new)
    return None


async def operation_under_way(repo: Repository) -> Reason | None:
    """What a person must finish before the local branch can move at all."""
    return await _operation_in(repo, await _checkout(repo))


async def _operation_in(repo: Repository, git: Git | None) -> Reason | None:
    if repo.is_being_rebased(repo.branch):
        return Reason("rebase", subject=repo.target)
    if git is None:
        return None
    if not (git_dir := git.cwd / ".git").is_dir():
        git_dir = Path(await git("rev-parse", "--absolute-git-dir"))
    for head, what in {"MERGE": "merge", "CHERRY_PICK": "cherry-pick", "REVERT": "revert"}.items():
        if (git_dir / f"{head}_HEAD").exists():
            return Reason("unfinished", str(git.cwd), what)
    return None


async def overlap(repo: Repository, old: str, new: str) -> Reason | None:
    """The files that a person must clear before the local branch can move from `old` to the tree of `new`."""
    git = await _checkout(repo)
    return await _overlap(repo, git, old, new) if git else None


async def _move(repo: Repository, old: str, new: str) -> None:
    checkout = await _checkout(repo)
    changes = await repo.objects.differences(old, new) if checkout else []
    reason = await _operation_in(repo, checkout)
    if checkout and not reason:
        reason = await _overlap(repo, checkout, old, new)
    if reason:
        raise GitError(sentence(reason))
    if checkout:
        blobs = [one.new_id for one in changes if one.new_mode.startswith("100")]
        require_room(checkout.cwd, await repo.objects.total_size(blobs))
    git = replace(
        checkout or repo.git,
        settings=(*repo.git.settings, f"core.hooksPath={_hooks(repo)}"),
        env={"TREADLE_BRANCH": repo.branch},
        detached=True,
    )
    async with rollback(checkout or repo.git, old, new, [one.path for one in changes]):
        mover = repo.movers.setdefault(
            git.cwd, Batch(git, "update-ref", "-m", "treadle: land", "--stdin", "-z")
        )
        async with mover.answer_to(f"start\0update {repo.branch}\0{new}\0{old}\0commit\0") as answer:
            await answer.receive_until(b"commit: ok\n", 100)


def _hooks(repo: Repository) -> Path:
    hook = repo.git_dir / "treadle-hooks" / "reference-transaction"
    if not hook.exists() or hook.read_text() != _HOOK:
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(_HOOK)
    hook.chmod(0o755)
    if not os.access(hook, os.X_OK):  # git would skip it, and move the branch alone
        raise GitError(f"{hook} cannot be run. Is its file system mounted noexec?")
    return hook.parent


async def _checkout(repo: Repository) -> Git | None:
    """Git in the working tree that has the target checked out, if one has."""
    with suppress(OSError):  # This is the usual case, and it takes no process to tell.
        is_main = repo.git_dir == repo.git.cwd / ".git"
        if is_main and (repo.git_dir / "HEAD").read_bytes() == os.fsencode(f"ref: {repo.branch}\n"):
            return repo.git
    folder = ""
    for line in await repo.git.names("worktree", "list", "--porcelain", "-z"):
        if line.startswith("worktree "):
            folder = line.removeprefix("worktree ")
        elif line == f"branch {repo.branch}" and Path(folder).is_dir():
            return replace(repo.git, cwd=Path(folder))
    return None


async def _dirty(repo: Repository, git: Git, names: Iterable[str]) -> dict[str, str]:
    """How git's status has each path. It is sure only of these names, and of what is unmerged.

    A landing asks before its gate and after it, and the answer stands while none of its grounds has changed.
    """
    files = [*watch.index_files(repo), *watch.branch_files(repo), *(git.cwd / name for name in names)]
    grounds = git.cwd, watch.fingerprint(files)
    if repo.last_status is None or repo.last_status[0] != grounds:
        entries = await git.names("status", "--porcelain", "-z", "--untracked-files=no", "--no-renames")
        repo.last_status = grounds, {entry[3:]: entry[:2] for entry in entries}
    return repo.last_status[1]


async def _overlap(repo: Repository, git: Git, old: str, new: str) -> Reason | None:
    """A person's files that the move would overwrite or that keep git from moving, named for them to read."""
    changed = {one.path: one.status for one in await repo.objects.differences(old, new)}
    dirty = await _dirty(repo, git, changed)
    if unmerged := [shown(name) for name, how in dirty.items() if "U" in how or how in ("AA", "DD")]:
        return Reason("unmerged", subject=str(git.cwd), names=unmerged)
    # A move leaves a submodule's folder alone, as `git pull` does, so nothing in there is at stake.
    submodules = {name for name, how in dirty.items() if how == " M" and (git.cwd / name / ".git").exists()}
    found = (changed.keys() & dirty.keys()) - {name for name in submodules if changed.get(name) == "M"}
    if found:  # what is staged just as the merge has it is no loss
        differing = await git.names("diff-index", "--cached", "-z", "--name-only", new)
        found = {name for name in found if name in differing or dirty[name][1] != " "}
    # Status hides an edit to a file marked skip-worktree or assume-unchanged, and git may overwrite it.
    present = [name for name, how in changed.items() if how != "A" and (git.cwd / name).is_file()]
    for at in range(0, len(present), 200):
        for entry in await git.names("--literal-pathspecs", "ls-files", "-vz", "--", *present[at : at + 200]):
            if entry[0] != "H" and not await holds(git, entry[2:], old):
                found.add(entry[2:])
    # Git overwrites an ignored file without a word, so each place that the merge fills is looked at.
    for name in (name for name, how in changed.items() if how == "A" and name not in dirty):
        for part in map(str, (*reversed(Path(name).parents[:-1]), name)):
            path = git.cwd / part
            if path.is_symlink() or (path.exists() and not path.is_dir()):
                if changed.get(part) != "D":
                    found.add(part)
                break
        else:
            if path.is_dir():
                found.update(await git.names("--literal-pathspecs", "ls-files", "-z", "--others", "--", name))
    return Reason("overlap", subject=str(git.cwd), names=sorted({*map(shown, found)})) if found else None
