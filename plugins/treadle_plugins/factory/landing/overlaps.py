"""A person's files that a landing would overwrite, or that keep git from moving their checkout."""

import os
from pathlib import Path

from treadle_plugins.factory.landing import watch
from treadle_plugins.factory.landing.rollback import holds
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.git import Git, in_groups, shown


class Overlaps:
    """Owns git's last status, if it showed nothing in the way. A landing asks before and after its gate."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._last: tuple[object, dict[str, str]] | None = None

    async def find(self, git: Git, old: str, new: str) -> Reason | None:
        """In the way from `old` to `new`, named for a person to read."""
        changed = {one.path: one.status for one in await self._repo.objects.differences(old, new)}
        places = [git.cwd / name for name in changed]
        files = [*watch.index_files(self._repo), *watch.branch_files(self._repo), *places]
        grounds, last, self._last = watch.fingerprint(files), self._last, None
        # An edit within a folder, as in a submodule, does not show in the folder's own times.
        if last and last[0] == grounds and not any(map(os.path.isdir, places)):
            return await _among(git, old, new, changed, last[1])
        entries = await git.names("status", "--porcelain", "-z", "--untracked-files=no", "--no-renames")
        dirty = {entry[3:]: entry[:2] for entry in entries}
        if (reason := await _among(git, old, new, changed, dirty)) is None:
            self._last = grounds, dirty
        return reason


async def _among(
    git: Git, old: str, new: str, changed: dict[str, str], dirty: dict[str, str]
) -> Reason | None:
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
    for some in in_groups(present, 200):
        for entry in await git.names("--literal-pathspecs", "ls-files", "-vz", "--", *some):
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
                found.update(other for other in dirty.keys() - changed.keys() if other.startswith(f"{name}/"))
                found.update(await git.names("--literal-pathspecs", "ls-files", "-z", "--others", "--", name))
    return Reason("overlap", subject=str(git.cwd), names=sorted({*map(shown, found)})) if found else None
