"""The one comment that the plugin keeps on an issue, and the replies to a question in it."""

import re
from dataclasses import dataclass
from hashlib import sha256

from treadle_plugins import PullTask
from treadle_plugins.forge import wording
from treadle_plugins.forge.desk import Desk
from treadle_plugins.forge.memory import Memory
from treadle_plugins.forge.protocol import Comment

# A question names the moment at which its task parked, and the last comment that is too old to answer it.
_MARKER = re.compile(r"<!-- treadle: (?P<state>[\w-]+)(?: asked (?P<asked>[\d.]+) after (?P<after>\d+))? -->")


@dataclass(frozen=True)
class _Shown:
    digest: str = ""


class Comments:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._shown = desk, Memory(desk.api, desk.scope, _Shown)

    async def show_task(self, number: int, task: PullTask, *, is_edited: bool = False) -> None:
        asked = f"{task.since:.3f}" if is_asking(task) else None
        await self._show(number, task.state, wording.status(task, is_edited=is_edited), asked, task.since)

    async def show_refusal(self, number: int, why: str) -> None:
        await self._show(number, "refused", wording.refusal(why))

    async def shown_state(self, number: int) -> str | None:
        ours = await self._ours(await self._desk.forge.comments(number))
        return ours[1]["state"] if ours else None

    def has_shown(self, number: int) -> bool:
        return bool(self._shown[str(number)].digest)

    def forget(self, number: int) -> None:
        del self._shown[str(number)]

    async def take_replies(self, number: int, task: PullTask) -> None:
        """What writers have said since the question was shown is the answer."""
        desk, comments = self._desk, await self._desk.forge.comments(number)
        if not (ours := await self._ours(comments)) or ours[1]["asked"] != f"{task.since:.3f}":
            return
        later = [
            one for one in comments if one.id > int(ours[1]["after"]) and one != ours[0] and one.body.strip()
        ]
        if replies := [one for one in later if await desk.can_write(one.author)]:
            text = "\n\n".join(reply.body.strip() for reply in replies)
            await desk.factory.answer(task, text, key=f"reply-{replies[-1].id}")

    async def _show(
        self, number: int, state: str, text: str, asked: str | None = None, since: float = 0
    ) -> None:
        # Another worker may have shown another state in between, so the moment is part of it.
        shown = _Shown(sha256(f"{since} {text}".encode()).hexdigest())
        if self._shown[str(number)] == shown:
            return
        forge = self._desk.forge
        comments = await forge.comments(number)
        ours = await self._ours(comments)
        marker = f"<!-- treadle: {state} -->"
        if ours and asked and ours[1]["asked"] == asked:
            marker = ours[1][0]
        elif asked:
            last = max((comment.id for comment in comments), default=0)
            marker = f"<!-- treadle: {state} asked {asked} after {last} -->"
        if ours is None:
            await forge.add_comment(number, f"{marker}\n{text}")
        elif ours[0].body.replace("\r\n", "\n") != f"{marker}\n{text}":
            await forge.edit_comment(ours[0], f"{marker}\n{text}")
        self._shown[str(number)] = shown

    async def _ours(self, comments: list[Comment]) -> tuple[Comment, re.Match[str]] | None:
        """Anybody can copy the marker, so the author counts too."""
        for comment in comments:
            if (marker := _MARKER.match(comment.body)) and comment.author == await self._desk.forge.login():
                return comment, marker
        return None


def is_asking(task: PullTask) -> bool:
    return task.state == "parked" and task.cause in wording.ASKING
