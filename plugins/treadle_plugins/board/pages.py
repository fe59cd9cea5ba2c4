"""Each page, as a piece of HTML for the browser's script to put in place."""

import time
from pathlib import Path

import anyio
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from treadle import SetupError
from treadle.reporting import parse_since
from treadle_plugins import OperatorCommands, Refused
from treadle_plugins.board import conversation, diffs
from treadle_plugins.board.log_index import LogIndex
from treadle_plugins.board.rendering import render

GROUPS = ("needs_person", "under_way", "queued", "finished")
TASKS, RECORDS, GATES, FILES, LINES = 20, 300, 10, 200, 2000
"""How many of each one request gives."""
UNFOLDED_FILE, UNFOLDED_CHANGE = 400, 1500
"""The most lines that are shown unasked."""
_KEPT_CHANGES = 4


class Pages:
    """Owns the last few changes that it has parsed, whose files are fetched one by one."""

    def __init__(self, checkout: Path, commands: OperatorCommands, log: LogIndex) -> None:
        self.checkout, self._commands, self._log = checkout, commands, log
        self._changes: dict[tuple[str, str, str], list[diffs.File]] = {}

    async def front(self, request: Request) -> Response:
        stamp = await self._stamp(self._log.position)
        if stamp == request.headers.get("x-stamp"):
            return Response(status_code=204)
        since = request.query_params.get("since") or "24h"
        try:
            start = None if since == "all" else parse_since(since)
        except SetupError as error:
            raise Refused(str(error)) from None
        skip = {name: _number(request, name) for name in GROUPS}
        view = await self._commands.overview(since=start, limit=TASKS, skip=skip)
        calls = {task["id"]: self._last_call(task["id"]) for task in view["groups"]["under_way"]["tasks"]}
        return self._page("front.html", request, stamp, view=view, calls=calls, since=since, limit=TASKS)

    async def add(self, request: Request) -> Response:
        return self._page("add.html", request, "")

    async def task(self, request: Request) -> Response:
        places = self._log.of(request.path_params["id"])
        stamp = await self._stamp(len(places.conversation), len(places.gates), self._log.is_behind)
        if stamp == request.headers.get("x-stamp"):
            return Response(status_code=204)
        task = await self._commands.show(request.path_params["id"], diffstat=False)
        end = min(_number(request, "before") or len(places.conversation), len(places.conversation))
        start = max(end - RECORDS, 0)
        return self._page(
            "task.html",
            request,
            stamp,
            task=task,
            # Work that a person has begun to review stays on their screen until they ask for the new.
            seen=request.headers.get("x-seen") or (task["work"] if task["state"] == "review" else ""),
            steps=conversation.steps(self._log.read(places.conversation[start:end]), start),
            first_record=start,
            has_later=end < len(places.conversation),
            gates=self._log.read(places.gates[-GATES:]),
            gate_count=len(places.gates),
            log_is_behind=self._log.is_behind,
        )

    async def change(self, request: Request) -> Response:
        files, start = await self._files(request), _number(request, "from")
        unfolded, room = set(), 0 if start else UNFOLDED_CHANGE
        for number, file in enumerate(files[:FILES]):
            if 0 < len(file.lines) <= min(room, UNFOLDED_FILE):
                unfolded.add(number)
                room -= len(file.lines)
        return self._page("change.html", request, "", files=files, start=start, most=FILES, unfolded=unfolded)

    async def lines(self, request: Request) -> Response:
        files, number = await self._files(request), _number(request, "file")
        if number >= len(files):
            raise Refused("the change has no such file")
        start = _number(request, "from")
        return self._page(
            "lines.html", request, "", file=files[number], number=number, start=start, most=LINES
        )

    async def _files(self, request: Request) -> list[diffs.File]:
        task_id, query = request.path_params["id"], request.query_params
        key = (task_id, query.get("work", ""), query.get("landed", ""))
        if key not in self._changes:
            diff = await self._commands.diff(task_id, commit=query.get("work") or None)
            self._changes[key] = await anyio.to_thread.run_sync(diffs.parse, diff)
            if len(self._changes) > _KEPT_CHANGES:
                del self._changes[next(iter(self._changes))]
        return self._changes[key]

    def _last_call(self, task_id: str) -> str:
        place = self._log.of(task_id).last_call
        if place is None or self._log.is_behind:
            return ""
        return "".join(map(conversation.call_in_a_line, self._log.read([place])))

    async def _stamp(self, *more: object) -> str:
        # The minute is in it, because "the last 24 hours" moves on by itself.
        return "-".join(map(str, (await self._commands.stamp(), int(time.time() / 60), *more)))

    def _page(self, template: str, request: Request, stamp: str, **values: object) -> Response:
        html = render(
            template,
            project=self.checkout.name,
            task_id=request.path_params.get("id"),
            asked=dict(request.query_params),
            **values,
        )
        return HTMLResponse(html, headers={"X-Stamp": stamp})


def _number(request: Request, name: str) -> int:
    given = request.query_params.get(name, "0")
    if not (given.isdecimal() and len(given) < 10):
        raise Refused(f"{name} must be a whole number, not {given[:40]!r}")
    return int(given)
