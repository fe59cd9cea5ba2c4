"""A task's change in git: showing it, and telling whether a person has added to it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from treadle_plugins.factory.repository import UNFINISHED, Repository
from treadle_plugins.factory.tasks.drafts import Refused
from treadle_plugins.factory.tasks.model import Task, Work


async def diff(repo: Repository, task: Task, *, stat: bool) -> str:
    """The commit that has landed, or else the task's work. Raises `Refused` if there is none here."""
    if task.commit and not await repo.resolve(task.commit) and repo.remote:
        await repo.tip()
    # A pull request may land as several commits, of which `commit` is only the last.
    has_pulled_work = task.link and task.base and task.work and await repo.resolve(task.work)
    if task.commit and not has_pulled_work and await repo.resolve(task.commit):
        old, new = f"{task.commit}^", task.commit
    elif not (task.base and task.work):
        raise Refused(f"{task.id} is {task.state.shown}, and has no saved work to show")
    elif await repo.obtain(task.work, task.ref):
        old, new = task.base, task.work
    else:
        raise Refused(f"the work of {task.id}, {task.ref or task.work}, is not on this machine")
    # No setting of the user's may hide a part of what they approve.
    flags = ["--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--ignore-submodules=none"]
    flags += ["--submodule=short", "--src-prefix=a/", "--dst-prefix=b/"]
    # It goes through a file, because the output of a command is cut to a limit.
    with TemporaryDirectory(prefix="treadle-") as folder:
        file = Path(folder, "diff")
        shape = ("--stat=100,60,40", "--summary") if stat else ()
        await repo.git("diff", *flags, *shape, f"--output={file}", old, new, "--")
        return file.read_bytes().decode(errors="backslashreplace")


def refuse_other_work(task: Task, seen: str | None) -> None:
    """`seen` is a commit or its first digits. None stands for any work."""
    if seen is not None and not (len(seen) >= 4 and (task.work or "").startswith(seen)):
        now = task.work[:10] if task.work else "gone"
        raise Refused(f"the work of {task.id} is {now} by now, not {seen[:40] or 'what was seen'}")


async def commit_by_a_person(repo: Repository, task: Task) -> str | None:
    """The tip of the task's ref, if somebody has moved that since the factory saved it."""
    tip = await repo.resolve(task.ref) if task.ref else None
    if tip is None or tip == task.work or task.job:
        return None
    if task.work and (not await repo.resolve(task.work) or await repo.contains(task.work, tip)):
        return None  # Another worker has saved more than this machine has fetched.
    if task.work and not await repo.contains(tip, task.work):
        return tip  # The factory only ever adds to a ref, so this was amended or rebased.
    subject = await repo.git("log", "-1", "--no-show-signature", "--format=%s", tip)
    return None if subject == UNFINISHED else tip


async def adopt(repo: Repository, task: Task, commit: str) -> Work:
    """A person's commit as the task's work, under a ref of the factory's own."""
    base = await repo.git.ask("merge-base", commit, await repo.tip())
    if (
        task.base
        and await repo.contains(commit, task.base)
        and (not base or await repo.contains(task.base, base))
    ):
        base = task.base  # The target may have dropped commits since, which the task must not bring back.
    if not base:
        raise Refused(f"the commit {commit[:10]} for {task.id} shares no history with {repo.target}")
    ref = f"refs/treadle/tasks/{task.id}/by-hand-{commit[:12]}"
    kept = await repo.keep(commit, base, ref)
    if kept.commit != commit:
        repo.git.api.session.tell(
            f"{commit[:10]} or its history holds a secret, so {task.id} goes on from a copy without it. "
            "Don't push your own commits."
        )
    await repo.share(ref)
    return Work(ref, base, kept.commit)
