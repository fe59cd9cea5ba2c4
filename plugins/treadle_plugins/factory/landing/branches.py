"""A task's branch on the remote: where it stands, and taking in what people have pushed to it."""

from treadle_plugins.factory.merging import CONFLICT_NOTE, Merged
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import Task, Work
from treadle_plugins.git import shown
from treadle_plugins.git_index import with_undone

MOST_HEADS = 20


async def known_head(repo: Repository, task: Task, head: str) -> str:
    """The newest commit of the branch, now at `head`, whose changes the work has. There may be none."""
    if task.pushed and head in (task.pushed.head, task.pushed.pushing):
        return head
    if task.work and await repo.contains(task.work, head) and not await _is_rewound(repo, task, head):
        return head
    if task.pushed is None:
        return ""
    if task.pushed.pushing and await repo.contains(head, task.pushed.pushing):
        return task.pushed.pushing
    return (task.pushed.head and await repo.resolve(task.pushed.head)) or ""


async def _is_rewound(repo: Repository, task: Task, head: str) -> bool:
    """Whether the branch is back at an older head, while the work still has what was pushed after that."""
    work, pushed = task.work, task.pushed
    if not (work and pushed and await repo.contains(pushed.head, head)):
        return False
    return await repo.contains(work, pushed.head) or await repo.contains(work, pushed.work)


async def merged_into(repo: Repository, head: str, tip: str) -> Merged:
    """What merging the branch into `tip` would give."""
    return await repo.merger.merge(tip, await repo.fork_point(head), head)


async def lacking(repo: Repository, task: Task, commit: str) -> list[str]:
    """The files in which the target's `commit` lacks the task's change. The work must be on this machine."""
    if (merged := await _merged_again(repo, task, commit)) is None:
        return []
    paths = await repo.changed_paths(await repo.tree(commit), merged.tree) - {CONFLICT_NOTE}
    paths |= await _left_from_older_heads(repo, task, commit)
    return sorted(map(shown, paths)) or merged.conflicts


async def lacks_nothing(repo: Repository, task: Task, commit: str) -> bool:
    """As `lacking`, but it stops at the first sign, because each move of the target asks for each branch."""
    if (merged := await _merged_again(repo, task, commit)) is None:
        return True
    return merged.gives(await repo.tree(commit)) and not await _left_from_older_heads(repo, task, commit)


async def _merged_again(repo: Repository, task: Task, commit: str) -> Merged | None:
    """The work, merged into `commit`. None if that commit is exactly the work on its parent."""
    assert task.base
    assert task.work
    # To merge a change twice may add to it, as with `merge=union`.
    for parent in (await repo.objects.commit(commit)).parents[:1]:
        if (await repo.merger.merge(parent, task.base, task.work)).tree == await repo.tree(commit):
            return None
    return await repo.merger.merge(commit, task.base, task.work)


async def _left_from_older_heads(repo: Repository, task: Task, commit: str) -> set[str]:
    """The files in which `commit` has what the branch once had, and took out. No net change shows that."""
    if not (task.is_published and task.pushed and await repo.resolve(head := task.pushed.head)):
        return set()
    if (fork := await repo.git.ask("merge-base", commit, head)) is None:
        return set()
    tree, left = await repo.tree(commit), set[str]()
    heads = await repo.git("rev-list", "--first-parent", f"-{MOST_HEADS}", f"{commit}..{head}")
    for old in (f"{newer}^" for newer in heads.split()):
        if old_fork := await repo.git.ask("merge-base", commit, old):
            # Both are put on the same target, so that what has changed there does not count.
            lifted = await repo.merger.scratch_commit((await repo.merger.merge(fork, old_fork, old)).tree)
            merged = await without_conflicts(repo, await repo.merger.merge(commit, lifted, head), tree)
            left |= await repo.changed_paths(tree, merged)
    return left


async def is_built_on(repo: Repository, head: str, ours: str, *, with_merges: bool = False) -> bool:
    """Whether `head` has each commit of `ours`, perhaps as a rebase has copied it."""
    flags = ("--cherry-pick", "--left-only", *(() if with_merges else ("--no-merges",)))
    return await repo.git.ask("rev-list", "-1", *flags, f"{ours}...{head}") == ""


async def has_work_in_merges(repo: Repository, tip: str, head: str) -> bool:
    """Whether some merge on the branch has more than git would have made. A rebase would drop that."""
    flags = ("--merges", "--remerge-diff", "--name-only", "--format=", "--no-show-signature")
    return bool((await repo.git("log", *flags, f"{tip}..{head}", "--")).strip())


async def conflicts_on_a_forge(repo: Repository, tip: str, head: str) -> bool:
    """A forge obeys no attribute such as `merge=union`."""
    with repo.without_attributes() as (git, folder):
        done = await git.run("-C", folder, "merge-tree", "--write-tree", tip, head, ok=range(256))
    return done.exit_code == 1


async def without_conflicts(repo: Repository, merged: Merged, resolved: str) -> str:
    """The merge's tree, in which a file with a conflict is as the tree `resolved` has it."""
    if not merged.conflicts:
        return merged.tree
    names = {*merged.conflicts, CONFLICT_NOTE}
    changes = await repo.objects.differences(resolved, merged.tree)
    return await with_undone(repo.git, merged.tree, (one for one in changes if shown(one.path) in names))


async def catch_up(repo: Repository, task: Task, job: str) -> h.CaughtUp | None:
    """The work with people's commits merged in, if its branch has any that the work lacks."""
    if not (task.pushed and task.base and task.work and await repo.obtain(task.work, task.ref)):
        return None
    head = await repo.fetch_branch(task.branch)
    if head is None or (known := await known_head(repo, task, head)) == head:
        return None
    await repo.tip()  # They may have merged in a newer target than this machine has seen.
    known = known or await repo.fork_point(head)
    # What was pushed may stand on a newer target than the work does, and their commits stand on that.
    fork = await repo.fork_point(known)
    ours = await repo.merger.merge(
        fork if await repo.contains(fork, task.base) else task.base, task.base, task.work
    )
    theirs, conflicts = head, [*ours.conflicts]
    if not await repo.contains(head, fork):  # A branch that was moved back must not take the target with it.
        lifted = await merged_into(repo, head, fork)
        theirs, conflicts = await repo.merger.scratch_commit(lifted.tree), conflicts + lifted.conflicts
    merged = await repo.merger.merge(ours.tree, known, theirs)
    commit = await repo.commit(merged.tree, task.work, head)
    base, ref = await repo.fork_point(commit), f"refs/treadle/tasks/{task.id}/branch-{commit[:12]}"
    kept = await repo.keep(commit, base, ref)
    await repo.share(ref)
    return h.CaughtUp(job, Work(ref, base, kept.commit), head, (*conflicts, *merged.conflicts))
