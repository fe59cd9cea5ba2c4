"""A push that the remote refuses: is it for what the commit holds, or would any commit be refused?"""

import re
from dataclasses import dataclass

from treadle_plugins.factory.repository import Repository
from treadle_plugins.git import GitError

_REJECTED = re.compile(r"^ ! \[remote rejected\] +\S+ -> (?P<branch>\S+) \((?P<why>.*)\)$", re.MULTILINE)
_REMOTE_SAYS = re.compile(r"(?:^|failed: )remote: *(.*?) *$", re.MULTILINE)
_OBJECT_ID = re.compile(r"\b[0-9a-f]{7,64}\b")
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


def refusal_in(error: Exception, target: str) -> PushRefusal | None:
    """None if the push failed in any other way, as by a lost race or an outage."""
    for found in _REJECTED.finditer(str(error)):
        why = found["why"]
        is_passing = _ONLY_BY_ANOTHER in why or ("declined" not in why and any(word in why for word in _BUSY))
        if found["branch"] == target and not is_passing:
            return PushRefusal(why, tuple(filter(None, _REMOTE_SAYS.findall(str(error)))))
    return None


async def refusal_of_empty_commit(repo: Repository, tip: str) -> PushRefusal | None:
    """Offer the target a commit that changes nothing, in a push that cannot go through.

    The push is atomic, and also makes a branch beneath the target's own name, which git never allows. So the
    remote's hooks have their say, and nothing moves. Raises `GitError` if the remote does not get that far.
    """
    assert repo.remote
    commit = await repo.commit(f"{tip}^{{tree}}", tip, message="Test whether the branch takes a push")
    refs = (f"{commit}:{repo.branch}", f"{commit}:{repo.branch}/treadle-probe")
    try:
        await repo.git(
            "push", "--quiet", "--atomic", "--no-follow-tags", "--recurse-submodules=no", repo.remote, *refs
        )
    except GitError as error:
        if not _REJECTED.search(str(error)):
            raise
        return refusal_in(error, repo.target)
    return None


async def hits_everybody(repo: Repository, tip: str, refusal: PushRefusal) -> bool:
    try:
        other = await refusal_of_empty_commit(repo, tip)
    except GitError:
        return True  # It cannot be told, so no agent is blamed.
    return other is not None and refusal.says_no_more_than(other)


async def push_warning(repo: Repository) -> str | None:
    """For `doctor`: why no task is likely to land on the remote, if so."""
    if repo.remote is None:
        return None
    try:
        refusal = await refusal_of_empty_commit(repo, await repo.tip())
    except GitError as error:
        return f"A trial push to {repo.target} failed, so tasks may not land there: {error}"
    if refusal is None:
        return None
    return f"The remote refused a trial push to {repo.target}, so tasks may not land there: {refusal.words}"


def _without_ids(lines: tuple[str, ...]) -> set[str]:
    return {_OBJECT_ID.sub("", line) for line in lines}
