"""How a pull request stands: what writers have said of it, what CI has, and whether it may be merged."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from treadle_plugins import PullTask
from treadle_plugins.forge.desk import Desk
from treadle_plugins.forge.protocol import Check, Obstacle, Pull, Review


@dataclass(frozen=True, kw_only=True)
class Standing:
    pull: Pull
    requests: Sequence[Review]
    """Writers' requests for changes that they have not taken back."""
    approvals: Sequence[Review]
    """Each writer's last word, where that is a yes."""
    checks: Sequence[Check]

    @classmethod
    async def of(cls, desk: Desk, pull: Pull) -> Self:
        by_writer = defaultdict[str, list[Review]](list)
        for review in await desk.forge.reviews(pull):
            if await desk.can_write(review.author):
                by_writer[review.author].append(review)
        requests, approvals = [], []
        # Gitea dismisses a person's earlier reviews when they give another, so only the last one tells.
        for reviews in (reviews for reviews in by_writer.values() if not reviews[-1].is_dismissed):
            if reviews[-1].approves:
                approvals.append(reviews[-1])
            while reviews and not reviews[-1].approves:
                requests.append(reviews.pop())
        requests.sort(key=lambda review: review.id)
        return cls(
            pull=pull, requests=requests, approvals=approvals, checks=await desk.forge.checks(pull.head)
        )

    @property
    def digest(self) -> str:
        """It changes with all that may change the forge's mind about a merge."""
        return sha256(repr((self.pull.head, self.requests, self.approvals, self.checks)).encode()).hexdigest()

    async def obstacle(self, desk: Desk, task: PullTask) -> Obstacle | None:
        """Why Treadle does not merge it now."""
        is_approved = any(review.commit == self.pull.head for review in self.approvals)
        if self.pull.is_draft:
            return Obstacle(words="It is a draft.")
        if self.requests:
            return Obstacle(
                words=f"{self.requests[-1].author} has asked for changes, and not approved since."
            )
        if task.lacks_approval and not is_approved:
            return Obstacle(words=f"It needs an approval, there or by `treadle task approve {task.id}`.")
        if open_checks := [check.name for check in self.checks if check.state != "passed"]:
            return Obstacle(words=f"These checks have not passed: {', '.join(open_checks[:10])}.")
        return await desk.forge.obstacle(self.pull, len(self.approvals))
