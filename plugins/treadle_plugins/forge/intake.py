"""Whether a labelled issue may become a task: who labelled it, and whether they saw this very text."""

from treadle_plugins.forge.desk import Desk
from treadle_plugins.forge.hidden_text import without_comments
from treadle_plugins.forge.protocol import Issue


class Untrusted(Exception):
    """The message is for the issue."""


async def vetted(desk: Desk, number: int) -> Issue | None:
    """The issue as a writer has vouched for it, or None if it is no longer wanted. Raises `Untrusted`."""
    forge, label = desk.forge, desk.options.label
    again = f"To start it, somebody who can write here reads it, takes `{label}` away and adds it again."
    # The text is read after the labelling is known and before the edits are, so no change can slip between.
    events = await forge.events(number)
    issue = await forge.issue(number)
    if issue is None or not (issue.is_open and issue.has_label(label)):
        return None
    labellings = [n for n, event in enumerate(events) if event.label.casefold() == label.casefold()]
    if not labellings or not await desk.can_write((labelling := events[labellings[-1]]).actor):
        raise Untrusted(f"Its label was not added by somebody who can write here. {again}")
    later = events[labellings[-1] + 1 :]
    reopenings = [event for event in later if event.kind == "reopened"]
    if reopenings and not await desk.can_write(reopenings[-1].actor):
        raise Untrusted(f"It was reopened by somebody who cannot write here. {again}")
    if await desk.can_write(issue.author):
        return issue  # Only its author and writers can edit it.
    later = (await forge.events(number))[labellings[-1] + 1 :]
    if any(event.kind == "renamed" for event in later) or await forge.may_be_edited_since(
        issue, labelling.at
    ):
        raise Untrusted(f"Its text may have been changed after it was labelled, so it is not run. {again}")
    return issue


def text_of(issue: Issue, *, by_a_writer: bool) -> str:
    body = issue.body if by_a_writer else without_comments(issue.body)
    return f"{issue.title}\n\n{body}".replace("\r\n", "\n").strip()
