"""A push that the remote refuses: is it for what the commit holds, or would any commit be refused?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from treadle_plugins.factory.landing.protocol import Settled
from treadle_plugins.factory.landing.stack import Layer, Round
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store import holds
from treadle_plugins.factory.store.tasks import in_state
from treadle_plugins.factory.tasks.model import State
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.git import GitError

_REJECTED = re.compile(r"^ ! \[remote rejected\] +\S+ -> (?P<branch>\S+) \((?P<why>.*)\)$", re.MULTILINE)
_REMOTE_SAYS = re.compile(r"(?:^|failed: )remote: *(.*?) *$", re.MULTILINE)
_ID_OR_TIME = re.compile(r"\b[0-9a-f]{7,64}\b|[\w-]*\d[\w-]*")
"""Two refusals for one reason may differ in these."""
# These are git's own names for a ref that is busy, and for one that failed only because another did.
_BUSY = ("lock", "failed to update ref", "incorrect old value")
_ONLY_BY_ANOTHER = "atomic"
_COMPARED_LINES = 10


@dataclass(frozen=True)
class PushRefusal:
    status: str
    """Git's name for it, such as `pre-receive hook declined`."""
    lines: tuple[str, ...]
    """What the remote printed."""

    @property
    def words(self) -> str:
        return "\n".join([*self.lines, f"({self.status})"])

    def says_no_more_than(self, other: "PushRefusal") -> bool:
        ours, theirs = self.lines[-_COMPARED_LINES:], other.lines
        return self.status == other.status and _without_ids(ours) <= _without_ids(theirs)


class Refusals:
    """Owns the work of each stack that the remote has refused."""

    def __init__(self) -> None:
        self._refused: set[tuple[str, ...]] = set()

    async def of_content(
        self, repo: Repository, round: Round, branch: str, old: str, stack: Sequence[Layer], error: Exception
    ) -> PushRefusal | None:
        """The remote's no, if it is certainly to one task's work. `old` is what the push built on.

        Raises `Settled` if it would say no to any commit. The loop is then paused.
        """
        refusal = refusal_in(error, branch)
        if refusal is None or (branch == repo.target and await repo.tip() != old):
            return None
        # A hook may fail for a moment, so a first refusal is only tried again.
        works = tuple(layer.work for layer in stack)
        if works not in self._refused:
            self._refused.add(works)
            return None
        if await hits_everybody(repo, branch, old, refusal):
            await round.store.transact(holds.pause, Reason("pushes-refused", refusal.words, branch))
            for task in await round.store.read(in_state, State.MERGING):
                if branch in (repo.target, task.branch):
                    await round.block(task, Reason("branch-refused", refusal.words, branch))
            raise Settled
        if len(stack) > 1:
            return None
        self._refused.remove(works)
        return refusal


def refusal_in(error: Exception, branch: str) -> PushRefusal | None:
    """None if the push failed in any other way, as by a lost race or an outage."""
    for found in _REJECTED.finditer(str(error)):
        why = found["why"]
        is_passing = _ONLY_BY_ANOTHER in why or ("declined" not in why and any(word in why for word in _BUSY))
        if found["branch"] == branch and not is_passing:
            return PushRefusal(why, tuple(filter(None, _REMOTE_SAYS.findall(str(error)))))
    return None


async def refusal_of_empty_commit(repo: Repository, branch: str, tip: str) -> PushRefusal | None:
    """Offer the branch a commit that changes nothing, in a push that cannot go through.

    The push is atomic, and also makes a branch beneath that one's name, which git never allows. So the
    remote's hooks have their say, and nothing moves. Raises `GitError` if the remote does not get that far.
    """
    assert repo.remote
    commit = await repo.commit(f"{tip}^{{tree}}", tip, message="Test whether the branch takes a push")
    refs = (f"{commit}:refs/heads/{branch}", f"{commit}:refs/heads/{branch}/treadle-probe")
    try:
        await repo.git(
            "push", "--quiet", "--atomic", "--no-follow-tags", "--recurse-submodules=no", repo.remote, *refs
        )
    except GitError as error:
        if not _REJECTED.search(str(error)):
            raise
        return refusal_in(error, branch)
    return None


async def hits_everybody(repo: Repository, branch: str, tip: str, refusal: PushRefusal) -> bool:
    try:
        other = await refusal_of_empty_commit(repo, branch, tip)
    except GitError:
        return True  # It cannot be told, so no agent is blamed.
    return other is not None and refusal.says_no_more_than(other)


async def push_warning(repo: Repository, branch: str) -> str | None:
    """For `doctor`: why no task is likely to land on the remote, if so."""
    if repo.remote is None:
        return None
    try:
        refusal = await refusal_of_empty_commit(repo, branch, await repo.tip())
    except GitError as error:
        return f"A trial push to {branch} failed, so tasks may not land there: {error}"
    if refusal is None:
        return None
    words = f"The remote refused a trial push to {branch}, so tasks may not land there: {refusal.words}"
    return f"{words}\nFor a protected branch, add [plugins.forge]." if branch == repo.target else words


def _without_ids(lines: tuple[str, ...]) -> set[str]:
    return {_ID_OR_TIME.sub("", line) for line in lines}
