"""`treadle gc`: reclaims what finished tasks have left, but never work that the target lacks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from treadle_plugins.factory.connection import Connection
from treadle_plugins.factory.landing import afterwards, approvals
from treadle_plugins.factory.merging import UNFINISHED
from treadle_plugins.factory.operator.handover import HANDED
from treadle_plugins.factory.operator.straightening import straightened
from treadle_plugins.factory.repository import BRANCH_COPIES, Repository
from treadle_plugins.factory.slots.root import slots_root
from treadle_plugins.factory.store.tasks import Transaction, in_state
from treadle_plugins.factory.tasks.happenings import RefDeleted
from treadle_plugins.factory.tasks.model import FINISHED, State, Task
from treadle_plugins.factory.worker.queues import delete_finished_jobs

_FOLDERS = ("refs/treadle/tasks/", f"{approvals.PREFIX}/", "refs/heads/treadle/", f"{BRANCH_COPIES}treadle/")
_HANDED = re.compile(f"refs/treadle/tasks/[^/]+/{HANDED}[0-9a-f]+")
_SLOT_NAME = re.compile(r"(?P<task>.+)-[0-9a-f]{12}(-\d+)?")


@dataclass
class Reclaimed:
    refs: list[str] = field(default_factory=list)
    conversations: list[str] = field(default_factory=list)
    """The ids of their agents."""
    jobs: int = 0
    kept: list[str] = field(default_factory=list)
    """Refs of finished tasks that hold work which has not landed."""


async def collect(connection: Connection, repo: Repository, *, dry_run: bool) -> Reclaimed:
    api, store, found = connection.api, connection.store, Reclaimed()
    finished = {task.id: task for task in await store.read(in_state, *FINISHED) if task.job is None}
    local, shared = (
        await _local_refs(repo),
        await repo.shared_refs(*(f"{folder}*" for folder in _FOLDERS[:2])),
    )
    tip = await repo.tip()
    handed = {commit for ref, commit in local.items() if _HANDED.fullmatch(ref)}
    for ref in sorted({*local, *shared}):
        if task := finished.get(_task_of(ref)):
            commits = {refs[ref] for refs in (local, shared) if ref in refs}
            is_copy = ref.startswith(BRANCH_COPIES)
            if task.state is State.MERGED and (_HANDED.fullmatch(ref) or ref.startswith("refs/heads/")):
                is_copy = commits <= handed
            if is_copy or all([await _has_landed(repo, tip, task, commit) for commit in commits]):
                found.refs.append(ref)
            elif not ref.startswith(approvals.PREFIX):
                found.kept.append(ref)

    root = slots_root(api, connection.options)
    for agent in api.agent.stored():
        if agent.slot and agent.slot.is_relative_to(root) and agent.slot != root:
            name = _SLOT_NAME.fullmatch(agent.slot.relative_to(root).parts[0])
            # A slot of the pool is not named after its task.
            if (name["task"] if name else agent.labels.get("task")) in finished:
                found.conversations.append(agent.id)

    found.jobs = await store.database.with_retry(
        partial(delete_finished_jobs, store.database, dry_run=dry_run)
    )
    if not dry_run:
        await _delete(repo, found.refs, local, shared)
        await store.transact(_forget_refs, set(found.refs))
        for agent_id in found.conversations:
            api.agent.forget(agent_id)
    return found


async def _local_refs(repo: Repository) -> dict[str, str]:
    """Each with its commit. A branch that is checked out is left alone."""
    form = "--format=%(if)%(worktreepath)%(then)%(else)%(refname) %(objectname)%(end)"
    listing = await repo.git.output("for-each-ref", form, *_FOLDERS)
    return dict(line.split() for line in listing.decode(errors="replace").split("\n") if line)


def _task_of(ref: str) -> str:
    folder = next(folder for folder in _FOLDERS if ref.startswith(folder))
    return ref.removeprefix(folder).partition("/")[0]


async def _has_landed(repo: Repository, tip: str, task: Task, commit: str) -> bool:
    if await repo.contains(tip, commit):
        return True
    if not (task.base and task.work and await _leads_to(repo, task, commit, task.work)):
        return False
    if await _has_side_work(repo, task.base, commit):
        return False
    if task.state is State.MERGED:
        return await afterwards.is_still_there(repo, tip, task)
    merged = await repo.merger.merge(tip, task.base, task.work)
    return merged.gives(await repo.tree(tip))


async def _leads_to(repo: Repository, task: Task, commit: str, work: str) -> bool:
    """Each attempt starts from the one before, and a person from a straightened copy of that."""
    if await repo.contains(work, commit):
        return True
    if not (await repo.resolve(commit) and await repo.resolve(work)):
        return False
    return await repo.contains(await straightened(repo, task, work), await straightened(repo, task, commit))


async def _has_side_work(repo: Repository, base: str, commit: str) -> bool:
    """A save keeps an agent's other branches and its stashes as further parents, and those never land."""
    log = ("log", "--no-show-signature", "--format=%H %s", f"{base}..{commit}")
    main_line = set((await repo.git(*log, "--first-parent")).splitlines())
    others = set((await repo.git(*log)).splitlines()) - main_line
    return any(line.partition(" ")[2] != UNFINISHED for line in others)


async def _delete(
    repo: Repository, refs: list[str], local: Mapping[str, str], shared: Mapping[str, str]
) -> None:
    if remote_refs := [ref for ref in refs if ref in shared]:
        assert repo.remote
        for at in range(0, len(remote_refs), 200):
            await repo.git("push", "--quiet", "--delete", repo.remote, *remote_refs[at : at + 200])
    # Each names the commit that was judged, so git refuses if a ref has moved since.
    commands = "".join(f"delete {ref} {local[ref]}\n" for ref in refs if ref in local)
    await repo.git("update-ref", "--stdin", stdin=commands)


def _forget_refs(tx: Transaction, refs: set[str]) -> None:
    for task in in_state(tx.db, *FINISHED):
        if task.ref in refs:
            tx.apply(task, RefDeleted(task.ref))
