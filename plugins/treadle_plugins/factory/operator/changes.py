"""A task's change in git: showing it, and telling whether the target still has it."""

import re
from contextlib import suppress
from pathlib import Path

from treadle_plugins.factory.landing.afterwards import is_lost
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.git import GitError


async def diff(repo: Repository, task: Task, *, stat: bool) -> str:
    """The commit that has landed, or else the task's work. Raises `Refused` if there is none here."""
    if task.commit and not await repo.resolve(task.commit) and repo.remote:
        await repo.tip()
    # A pull request may land as several commits, of which `commit` is only the last.
    has_pulled_work = task.link and task.base and task.work and await repo.resolve(task.work)
    if task.commit and not has_pulled_work and await repo.resolve(task.commit):
        old, new = f"{task.commit}^", task.commit
    elif not (task.base and task.work):
        later = ". Its slot is saved when its agent stops, or at the loop's next start" if task.job else ""
        raise Refused(f"{task.id} is {task.state.shown}, and has no saved work to show{later}")
    elif await repo.obtain(task.work, task.ref):
        old, new = task.base, task.work
    else:
        raise Refused(f"the work of {task.id}, {task.ref or task.work}, is not on this machine")
    # No setting of the user's may hide a part of what they approve.
    flags = ["--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--ignore-submodules=none"]
    flags += ["--submodule=short", "--src-prefix=a/", "--dst-prefix=b/"]
    # It goes through a file, because the output of a command is cut to a limit.
    with repo.without_attributes() as (git, folder):
        file = Path(folder, "diff")
        shape = ("--stat=100,60,40", "--summary") if stat else ()
        await git("-C", folder, "diff", *flags, *shape, f"--output={file}", old, new, "--")
        text = file.read_bytes().decode(errors="backslashreplace")
    return "".join(map(_with_odd_line_ends_shown, re.split(r"(?m)^(?=diff --git )", text)))


def _with_odd_line_ends_shown(part: str) -> str:
    """Of one file. Where only some lines end in a carriage return, that may be the whole change."""
    hunks = part.partition("\n@@")[2]
    lines = re.findall(r"(?<=\n)[-+ ].*(?=\n(?!\\))", hunks)  # Git marks a last line that has no end.
    is_mixed = len({line.endswith("\r") for line in lines}) > 1
    return part.replace("\r\n", "\\r\n") if is_mixed else part


async def is_dropped(repo: Repository, task: Task) -> bool:
    """Whether it is merged, and the target is known to have lost it since."""
    with suppress(GitError):
        if await is_lost(repo, await repo.last_tip(), task):
            return await is_lost(repo, await repo.tip(), task)  # The remote may have it by now.
    return False


def refuse_other_work(task: Task, seen: str | None) -> None:
    """`seen` is a commit or its first digits. None stands for any work."""
    if seen is not None and not (len(seen) >= 4 and (task.work or "").startswith(seen)):
        now = task.work[:10] if task.work else "gone"
        raise Refused(f"the work of {task.id} is {now} by now, not {seen[:40] or 'what was seen'}")
