"""A task's work as a history that a person can rebase.

A save is a merge if it also keeps a stash, a side branch or a commit that was amended since. A rebase would
drop that merge with the files in it, and replay what the agent had set aside.
"""

from treadle_plugins.factory.merging import UNFINISHED
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks.model import Task


async def straightened(repo: Repository, task: Task, work: str) -> str:
    """A commit with the files of `work`, which is `work` itself if it can be. Each call gives the same."""
    if task.base is None:
        return work
    log = ("log", "--first-parent", "--reverse", "--no-show-signature", "--format=%H %P%x00%s")
    new: dict[str, str] = {}
    for line in (await repo.git.output(*log, f"{task.base}..{work}", "--")).split(b"\n")[:-1]:
        ids, _, subject = line.decode(errors="replace").partition("\0")
        commit, *old = ids.split()
        parents = [new.get(parent, parent) for parent in old]
        if subject == UNFINISHED and len(parents) > 1:
            parents = await _needed_parents(repo, task, commit, parents)
            if len(parents) == 1 and await repo.tree(parents[0]) == await repo.tree(commit):
                new[commit] = parents[0]
                continue
        new[commit] = commit if parents == old else await _with_parents(repo, commit, parents)
    return new.get(work, work)


async def _needed_parents(repo: Repository, task: Task, commit: str, parents: list[str]) -> list[str]:
    """The first, and any commit of the target or of the pull request that this one merges in."""
    first, *others = parents
    for other in others:
        fork = await repo.git.ask("merge-base", other, str(task.base))
        if fork != other and task.pushed and await repo.contains(task.pushed.head, other):
            return [first, other]
        if fork and not await repo.contains(first, fork):
            done = await repo.git.run("merge-tree", "--write-tree", first, fork, ok=range(256))
            has_conflicts = done.exit_code == 1  # A rebase then stops, and loses nothing in silence.
            is_plain_merge = has_conflicts or done.stdout.strip() == await repo.tree(commit)
            return [first, fork] if is_plain_merge else [fork]
    return [first]


async def _with_parents(repo: Repository, commit: str, parents: list[str]) -> str:
    """The copy has the same people, dates and message. A signature would not fit it."""
    header, _, message = (await repo.git.run("cat-file", "commit", commit)).stdout.partition("\n\n")
    tree, *fields = header.split("\n")
    kept = [field for field in fields if field.startswith(("author ", "committer ", "encoding "))]
    lines = [tree, *(f"parent {parent}" for parent in parents), *kept, "", message]
    return await repo.git("hash-object", "-w", "-t", "commit", "--stdin", stdin="\n".join(lines))
