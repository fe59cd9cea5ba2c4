"""What goes back to an agent from a pull request: requested changes, and CI that the task has made red."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import takewhile

from treadle_plugins import PullTask
from treadle_plugins.forge import wording
from treadle_plugins.forge.desk import Desk, pull_number
from treadle_plugins.forge.protocol import Check, ForgeError, Pull, Review
from treadle_plugins.forge.standing import Standing

MOST_LOGS = 5


@dataclass(kw_only=True)
class Blame:
    """The failed checks of a pull request, by whose fault they are."""

    task: list[Check] = field(default_factory=list)
    target: list[Check] = field(default_factory=list)
    """They fail on the target too, or have yet to end there."""
    old_target: list[Check] = field(default_factory=list)
    """They failed on the commit that the branch is built on, and the target has moved on since."""


async def blame(desk: Desk, task: PullTask, standing: Standing, on_target: Sequence[Check]) -> Blame:
    found, failed = Blame(), [check for check in standing.checks if check.state == "failed"]
    doubtful = {check.name for check in on_target if check.state in ("failed", "running")}
    found.target = [check for check in failed if check.name in doubtful]
    if others := [check for check in failed if check.name not in doubtful]:
        base = await desk.factory.base_of(task)
        on_base = await desk.forge.checks(base) if base else []
        was_red = {check.name for check in on_base if check.state == "failed"}
        for check in others:
            (found.old_target if check.name in was_red else found.task).append(check)
    return found


def ci_rounds(task: PullTask) -> int:
    """Since a person last asked for something, there or here."""
    return len([*takewhile(lambda key: key.startswith("ci-"), reversed(task.handled))])


def is_unreported(task: PullTask, checks: Sequence[Check], on_target: Sequence[Check]) -> bool:
    """Whether CI is known to run here, and has yet to begin on the pull request's head."""
    return bool(on_target and not checks) or not _failures_told(task, "ci-") <= {*map(_mark, checks)}


async def send_back(desk: Desk, task: PullTask, standing: Standing, failed: Sequence[Check]) -> bool:
    """One round for all that is new. Gives whether there was any."""
    forge, pull = desk.forge, standing.pull
    places = [*await _former(desk, task), standing]
    reviews = [found for place in places for found in await _unread(desk, task, place)]
    keys, texts, headlines = [], [], []
    has_rounds_left = ci_rounds(task) < desk.options.ci_rounds
    told = _failures_told(task, f"ci-{pull.head}")
    failed = [check for check in failed if _mark(check) not in told]
    if failed and (reviews or has_rounds_left):
        keys.append(" ".join([f"ci-{pull.head}", *map(_mark, failed)]))
        headlines.append(f"CI failed in {', '.join(check.name for check in failed[:10])}.")
        for check in failed[:MOST_LOGS]:
            log = await desk.api.agent.screen(await forge.log_of(pull.head, check), "gate")
            texts.append(wording.failed_check(pull, check, log))
    for place, review in reviews:
        comments = [one for one in await forge.line_comments(place, review) if one.author == review.author]
        keys.append(f"review-{review.id}")
        headlines.append(f"{review.author} asks for changes.")
        texts.append(wording.requested_changes(review, comments))
    if keys:
        headline = " ".join(dict.fromkeys(headlines))
        await desk.factory.send_back(task, "\n\n".join(texts), keys=keys, headline=headline)
    return bool(keys)


async def _former(desk: Desk, task: PullTask) -> list[Standing]:
    """A request for changes still stands if a retry has given the same work a new pull request."""
    found = []
    for link in task.former_links:
        try:
            found.append(await Standing.of(desk, await desk.forge.pull(pull_number(link))))
        except ForgeError as error:
            if not error.is_gone:
                raise
    return found


async def _unread(desk: Desk, task: PullTask, standing: Standing) -> list[tuple[Pull, Review]]:
    """The new requests for changes, with what their authors have written in reviews that had no verdict."""
    if not (new := [review for review in standing.requests if f"review-{review.id}" not in task.handled]):
        return []
    authors = {review.author for review in new}
    for review in await desk.forge.comment_reviews(standing.pull):
        if review.author in authors and f"review-{review.id}" not in task.handled:
            new.append(review)
    return [(standing.pull, review) for review in sorted(new, key=lambda review: review.id)]


def _failures_told(task: PullTask, start: str) -> set[str]:
    """The key of a round for CI names the head, and then has a mark for each check that failed."""
    return {mark for key in task.handled if key.startswith(start) for mark in key.split()[1:]}


def _mark(check: Check) -> str:
    return sha256(ascii(check.name).encode()).hexdigest()[:12]
