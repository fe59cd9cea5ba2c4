"""Setting a slot's HEAD, its index and the target's branches as a fresh slot has them."""

import time
from contextlib import suppress

from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.opening import Opened
from treadle_plugins.factory.slots.snapshot import Snapshot
from treadle_plugins.factory.slots.their_files import TheirFiles
from treadle_plugins.git import is_id

_ORDINARY = {
    *("COMMIT_EDITMSG", "FETCH_HEAD", "HEAD", "ORIG_HEAD", "config", "hooks", "index"),
    *("info", "lfs", "logs", "objects", "packed-refs", "refs", "shallow"),
}
"""A `.git` with any other entry may be locked, in mid-merge, or keep its refs in another way."""


async def settle(top: Snapshot, opened: Opened, commit: str) -> bool:
    """`commit` is the one that was kept of the snapshot. Raises `GitError`.

    Gives whether the rest of `.git` is surely as in a fresh slot too. A gate may ask for a tag or a setting.
    """
    if commit == top.commit and not top.has_links:
        with suppress(OSError), TheirFiles(top.clone.work / ".git") as git_dir:
            if _is_as_opened(git_dir, opened):
                _settle_directly(git_dir, top.clone, opened, commit)
                return _has_no_additions(git_dir, opened)
    await top.clone.run_as_agent("settle", commit, opened.branch, opened.base, *opened.target_refs)
    return False


def sole_tip(clone: Clone, opened: Opened) -> str:
    """The commit of the agent's own branch, if that is its HEAD and surely the only ref that it has moved."""
    branch = f"refs/heads/{opened.branch}"
    with suppress(OSError), TheirFiles(clone.work / ".git") as git_dir:
        loose = [*git_dir.files_in("refs/heads"), *git_dir.files_in("refs/tags")]
        if opened.groundwork and loose == [branch] and _is_as_opened(git_dir, opened):
            tip = git_dir.read(branch).decode(errors="replace").removesuffix("\n")
            return tip if is_id(tip) else ""
    return ""


def _is_as_opened(git_dir: TheirFiles, opened: Opened) -> bool:
    """If not, only git can tell whether it still works there, and a gate's pass counts only if it does."""
    return git_dir.names() <= _ORDINARY and all(
        git_dir.read(name, len(content)) == content for name, content in opened.groundwork.items()
    )


def _has_no_additions(git_dir: TheirFiles, opened: Opened) -> bool:
    """The refs that a slot comes with are packed, but for each remote's HEAD."""
    ours = {f"refs/heads/{opened.branch}", *opened.target_refs}
    is_known = (ref in ours or ref.endswith("/HEAD") for ref in git_dir.files_in("refs"))
    return all(is_known) and "hooks" not in git_dir.names()


def _settle_directly(git_dir: TheirFiles, clone: Clone, opened: Opened, commit: str) -> None:
    """Write what `git reset` would, with the index that the save has left. That takes no sandbox."""
    branch = f"refs/heads/{opened.branch}"
    old = git_dir.read(branch).strip()
    logs = {name: git_dir.read(name) for name in ("logs/HEAD", f"logs/{branch}")}
    # The packed refs are as they were made, so only a loose one can have moved.
    for ref in {*git_dir.files_in("refs")}.intersection(opened.target_refs):
        git_dir.replace(ref, f"{opened.base}\n".encode())
    git_dir.replace(branch, f"{commit}\n".encode())
    if old != commit.encode():
        entry = f" {commit} Treadle <treadle@localhost> {time.time():.0f} +0000\treset: moving to {commit}\n"
        for name, log in logs.items():
            git_dir.replace(name, log + old + entry.encode())
    git_dir.replace("ORIG_HEAD", old + b"\n")
    index = clone.folder / "index"
    # Git reads again each file that is as young as the index, so the copy must be no younger.
    git_dir.replace("index", index.read_bytes(), modified=min(index.stat().st_mtime_ns, time.time_ns()))
