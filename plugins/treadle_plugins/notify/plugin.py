"""The hooks that turn the factory's notices into notices for a person."""

import re
import secrets
from dataclasses import dataclass, field
from math import inf
from typing import Any

import anyio

from treadle import Api, Next, SessionEnd, SessionStart, SetupError, on
from treadle_plugins import (
    FactoryFail,
    FactoryHold,
    FactoryIdle,
    FactoryReady,
    SecretList,
    TaskChange,
    TaskWait,
)
from treadle_plugins.git import Git
from treadle_plugins.notify.destinations import AppriseService, Destination, Webhook
from treadle_plugins.notify.message import Kind, Notice, shortened
from treadle_plugins.notify.outbox import Outbox, stored_notices
from treadle_plugins.slot_guard.secrets import SHORTEST

SETTINGS = "treadle.toml"
MAX_REASON = 2000
MAX_TITLE = 200
LAST_TRY = 3
"""Seconds for which the session's end waits for a message that has not been tried."""
_PATIENT = 120
_UNTIL_SETTLED = None  # The tries are few, and each has a timeout.
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HAS_WORKED = "has-worked"
_HAS_FAILED = "has-failed"


@dataclass(kw_only=True)
class Notify:
    """Sends a message when a task needs a person, or the loop holds or pauses."""

    # These two are checked here, because the engine's error for a wrong type would quote the secret.
    webhook: Any = field(default=None, repr=False)
    """A URL."""
    apprise: Any = field(default=(), repr=False)
    """Apprise's URLs, or one."""
    landed: bool = False
    dry: bool = False
    interval: float = 30
    """The least seconds between two messages. What comes meanwhile becomes one digest."""
    timeout: float = 10

    def __post_init__(self) -> None:
        if not isinstance(self.webhook, str | None):
            raise SetupError("webhook is one URL, in quotes")
        listed = [self.apprise] if isinstance(self.apprise, str) else self.apprise
        if not isinstance(listed, list | tuple) or not all(isinstance(url, str) for url in listed):
            raise SetupError("apprise is a list of URLs, each in quotes")
        self._urls: dict[str, str] = {} if self.webhook is None else {Webhook.name: self.webhook}
        self._urls |= {f"apprise-{place}": url for place, url in enumerate(listed, 1)}
        if not self._urls:
            raise SetupError('it has nowhere to send to: set webhook = "URL", or apprise = ["URL"]')
        if not (0 <= self.interval < inf and 0 < self.timeout < inf):
            raise SetupError("interval must be 0 or more seconds, and timeout more than 0")
        self._destinations: list[Destination] = []
        self._outboxes: list[Outbox] = []

    @on(SecretList)
    async def name_secrets(self, api: Api, e: SecretList, next: Next[SecretList, None]) -> None:
        variables = [name for url in self._urls.values() for name in _VARIABLE.findall(url)]
        has_file = bool(self._written_out()) and (api.session.cwd / SETTINGS).exists()
        await next(e.including(variables=variables, paths=[SETTINGS] if has_file else []))

    @on("session.start", budget=_PATIENT)
    async def check(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        urls = {name: _filled_in(api, name, url) for name, url in self._urls.items()}
        self._outboxes, self._destinations = [], [self._destination(*pair) for pair in urls.items()]
        await next(e)

    @on(FactoryReady, budget=_PATIENT)
    async def begin(self, api: Api, e: FactoryReady, next: Next[FactoryReady, None]) -> None:
        """Only one loop runs on a state folder, so no other process sends what is stored there."""
        api.store.delete(_HAS_FAILED)
        await self._open(api, e.backoff)
        await next(e)

    @on(FactoryFail, budget=_UNTIL_SETTLED)
    async def hear_failure(self, api: Api, e: FactoryFail, next: Next[FactoryFail, None]) -> None:
        """It is told once, however often cron or systemd then fails to start the loop."""
        await self._open(api, e.backoff)
        if not api.store.get(_HAS_FAILED):
            self._post(api, "hold", f"The loop has stopped: {e.reason}", cause="stopped")
            api.store.set(_HAS_FAILED, True)
        await next(e)
        with anyio.move_on_after(self.timeout):
            await self._settle()

    @on(TaskChange, budget=_PATIENT)
    async def hear_change(self, api: Api, e: TaskChange, next: Next[TaskChange, None]) -> None:
        if self.dry and e.state in ("working", "merging"):
            api.store.set(_HAS_WORKED, True)
        if e.state in ("parked", "review") or (self.landed and e.state == "merged"):
            kind: Kind = "landed" if e.state == "merged" else "needs-person"
            self._post_about(api, kind, e, await _report(api, e.task_id), commit=e.commit, by=e.by)
        await next(e)

    @on(TaskWait, budget=_PATIENT)
    async def hear_wait(self, api: Api, e: TaskWait, next: Next[TaskWait, None]) -> None:
        task = await _report(api, e.task_id)
        if task["needs_person"] and e.cause in task["causes"]:
            self._post_about(api, "needs-person", e, task)
        await next(e)

    @on(FactoryHold, kind=("pause", "hold"))
    async def hear_hold(self, api: Api, e: FactoryHold, next: Next[FactoryHold, None]) -> None:
        kind: Kind = "pause" if e.kind == "pause" else "hold"
        self._post(api, kind, e.reason, cause=e.cause, backend=e.backend, by=e.by)
        await next(e)

    @on(FactoryIdle, budget=_UNTIL_SETTLED)
    async def hear_idle(self, api: Api, e: FactoryIdle, next: Next[FactoryIdle, None]) -> None:
        if self.dry and e.is_dry and api.store.get(_HAS_WORKED):
            self._post(api, "dry", "No task is left that can start.")
            api.store.delete(_HAS_WORKED)
        await next(e)
        if e.until_idle:
            await self._settle()

    @on("session.end")
    async def end(self, api: Api, e: SessionEnd, next: Next[SessionEnd, None]) -> None:
        with anyio.move_on_after(LAST_TRY):
            async with anyio.create_task_group() as group:
                for outbox in self._outboxes:
                    group.start_soon(outbox.last_try)
        await next(e)

    async def _open(self, api: Api, backoff: float) -> None:
        if not self._outboxes:
            self._forget_removed_destinations(api)
            times = {"backoff": backoff, "interval": self.interval, "timeout": self.timeout}
            self._outboxes = [Outbox(api, destination, **times) for destination in self._destinations]
            for outbox in self._outboxes:
                api.session.start_task(outbox.serve)
            await self._warn_if_committed(api)

    async def _settle(self) -> None:
        async with anyio.create_task_group() as group:
            for outbox in self._outboxes:
                group.start_soon(outbox.settle)

    def _post_about(
        self, api: Api, kind: Kind, e: TaskChange | TaskWait, task: dict[str, Any], **fields: Any
    ) -> None:
        title = shortened(api.masked(task["text"]).strip().partition("\n")[0], MAX_TITLE)
        about = {"task": e.task_id, "title": title, "state": e.state, "link": task.get("link")}
        self._post(api, kind, e.reason, cause=e.cause, **about, **fields)

    def _post(self, api: Api, kind: Kind, reason: str, **fields: Any) -> None:
        """Once this has returned the notice is stored, and the factory may count it as heard."""
        at = api.clock.now().isoformat(timespec="seconds").replace("+00:00", "Z")
        reason = shortened(api.masked(reason), MAX_REASON)
        notice = Notice(id=secrets.token_hex(8), at=at, kind=kind, reason=reason, **fields)
        if not self._outboxes:
            raise SetupError("notify did not hear the loop start, so it cannot take a notice")
        for outbox in self._outboxes:
            outbox.add(notice)

    def _destination(self, name: str, url: str) -> Destination:
        return Webhook(url, self.timeout) if name == Webhook.name else AppriseService(name, url, self.timeout)

    def _written_out(self) -> list[str]:
        return [url.strip() for url in self._urls.values() if not _VARIABLE.search(url)]

    def _forget_removed_destinations(self, api: Api) -> None:
        for name, keys in stored_notices(api).items():
            if name not in self._urls:
                api.session.tell(f"notify: {name} is no longer set, so its unsent notices are dropped.")
                for key in keys:
                    api.store.delete(key)

    async def _warn_if_committed(self, api: Api) -> None:
        if written := self._written_out():
            committed = await Git(api, api.session.cwd).ask("cat-file", "blob", f"HEAD:./{SETTINGS}") or ""
            if any(url in committed for url in written):
                api.session.tell(
                    f"notify: a URL is committed in {SETTINGS}, so every agent can read it in its slot. "
                    'Get a new one, and name it by a variable, as in webhook = "${NOTIFY_URL}".'
                )


def _filled_in(api: Api, name: str, written: str) -> str:
    """The URL with its variables' values. From now on it is masked, as each of them is."""

    def value_of(found: re.Match[str]) -> str:
        if not (value := api.env.get(found[1], "").strip()):
            raise SetupError(f"notify: {name} needs the variable {found[1]}, which is not set")
        if len(value) >= SHORTEST:
            api.redact(value)
        return value

    url = _VARIABLE.sub(value_of, written).strip()
    if len(url) >= SHORTEST:
        api.redact(url)
    return url


async def _report(api: Api, task_id: str) -> dict[str, Any]:
    from treadle_plugins import OperatorCommands  # It needs the factory's extra, which a loop has.

    return await OperatorCommands(api).show(task_id, diffstat=False)
