"""Moving the target, and with it the index and the files of whoever has it checked out."""

import os
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from treadle_plugins.factory.disk import require_room
from treadle_plugins.factory.landing.overlaps import Overlaps
from treadle_plugins.factory.landing.rollback import rollback
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.wording import sentence
from treadle_plugins.git import Git, GitError

# Git runs this hook once it has locked the branch and HEAD and compared the old value, and gives up if the
# hook fails. So the files move if and only if the branch does, and no commit can come between the two.
_HOOK = (files(__package__) / "reference-transaction.sh").read_text()


class Checkout:
    """Owns what the look before a gate has found in the working tree, for the landing after it."""

    def __init__(self, repo: Repository) -> None:
        self._repo, self._overlaps = repo, Overlaps(repo)

    async def land(self, old: str, new: str) -> None:
        """Move the target from `old` to `new`. Raises `GitError` if it is not at `old`, or is held up."""
        repo = self._repo
        if repo.remote is None:
            return await self._move(old, new)
        await repo.push(new, repo.branch)
        with suppress(GitError):  # It has landed. The local branch follows only if that is harmless.
            local = await repo.git("rev-parse", "--verify", repo.branch)
            if await repo.contains(new, local):
                await self._move(local, new)
        return None

    async def operation_under_way(self) -> Reason | None:
        """What a person must finish before the local branch can move at all."""
        return await _operation_in(self._repo, await _working_tree(self._repo))

    async def overlap(self, old: str, new: str) -> Reason | None:
        """The files that a person must clear before the branch can move from `old` to the tree `new`."""
        git = await _working_tree(self._repo)
        return await self._overlaps.find(git, old, new) if git else None

    async def _move(self, old: str, new: str) -> None:
        repo, git = self._repo, await _working_tree(self._repo)
        changes = await repo.objects.differences(old, new) if git else []
        reason = await _operation_in(repo, git)
        if git and not reason:
            reason = await self._overlaps.find(git, old, new)
        if reason:
            raise GitError(sentence(reason))
        if git:
            blobs = [one.new_id for one in changes if one.new_mode.startswith("100")]
            require_room(git.cwd, await repo.objects.total_size(blobs))
        env = {"TREADLE_BRANCH": repo.branch, "TREADLE_OLD": old, "TREADLE_NEW": new}
        env["TREADLE_ONLY_ADDS"] = "yes" if all(one.status == "A" for one in changes) else ""
        settings = (*repo.git.settings, f"core.hooksPath={_hooks(repo)}")
        mover = replace(git or repo.git, settings=settings, env=env, detached=True)
        async with rollback(git or repo.git, old, new, [one.path for one in changes]):
            await mover("update-ref", "-m", "treadle: land", repo.branch, new, old)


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


def _hooks(repo: Repository) -> Path:
    hook = repo.git_dir / "treadle-hooks" / "reference-transaction"
    if not hook.exists() or hook.read_text() != _HOOK:
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(_HOOK)
    hook.chmod(0o755)
    if not os.access(hook, os.X_OK):  # git would skip it, and move the branch alone
        raise GitError(f"{hook} cannot be run. Is its file system mounted noexec?")
    return hook.parent


async def _working_tree(repo: Repository) -> Git | None:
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
