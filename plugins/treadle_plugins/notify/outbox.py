"""The notices that one destination has yet to take, and when it is offered them."""

from dataclasses import asdict
from math import inf

import anyio

from treadle import Api
from treadle_plugins.notify.destinations import Destination, Undelivered
from treadle_plugins.notify.message import Notice, compose

QUIET = 2
"""Seconds for which a notice waits for others to join it."""
MAX_NOTICES = 500
"""In one message."""
MAX_BACKOFF = 900
AWAITED_RETRIES = 4
"""How many retries a loop that runs until it is idle waits for. It is as many as for the factory's hooks."""
_NOTICES = "notice"


def stored_notices(api: Api) -> dict[str, list[str]]:
    """The keys of the notices that wait, oldest first, by the name of their destination."""
    found: dict[str, list[str]] = {}
    for key in api.store.keys():  # noqa: SIM118 (a store is no dict)
        if key.startswith(f"{_NOTICES}/"):
            found.setdefault(key.split("/")[1], []).append(key)
    return found


class Outbox:
    """Owns one destination's notices and its count of failures. Both are stored, so they outlast a crash."""

    def __init__(
        self, api: Api, destination: Destination, *, backoff: float, interval: float, timeout: float
    ) -> None:
        self._api, self._destination = api, destination
        self._backoff, self._interval, self._timeout = backoff, interval, timeout
        self._keys = stored_notices(api).get(destination.name, [])
        self._failures_key = f"failures/{destination.name}"
        self._failures: int = api.store.get(self._failures_key, 0)
        self._has_untried = bool(self._keys)
        self._oldest = self._newest = self._sent_at = self._retry_at = -inf
        self._is_hurried = self._is_sending = False
        self._changed, self._resting = anyio.Event(), anyio.CancelScope()

    def add(self, notice: Notice) -> None:
        number = int(self._keys[-1].rpartition("/")[2]) + 1 if self._keys else 0
        key = f"{_NOTICES}/{self._destination.name}/{number:012}"
        self._api.store.set(key, asdict(notice))
        self._newest = self._now()
        if not self._has_untried:
            self._oldest, self._has_untried = self._newest, True
        self._keys.append(key)
        self._announce_change()

    async def serve(self) -> None:
        while True:
            if (wait := self._due() - self._now()) <= 0:
                await self._send()
                continue
            with anyio.CancelScope() as self._resting:
                await (anyio.sleep_forever() if wait == inf else self._api.clock.sleep(wait))

    async def settle(self) -> None:
        """Send at once what only waits for company, and return when all is sent or the first tries failed."""
        self._is_hurried = True
        self._announce_change()
        try:
            while self._keys and (self._has_untried or self._is_sending or self._failures <= AWAITED_RETRIES):
                await self._changed.wait()
        finally:
            self._is_hurried = False

    async def last_try(self) -> None:
        """For when `serve` has been stopped."""
        if self._has_untried:
            await self._send()

    def _due(self) -> float:
        if not self._keys:
            return inf
        if self._is_hurried and self._has_untried and not 0 < self._failures <= AWAITED_RETRIES:
            return -inf
        if self._failures:
            return self._retry_at
        return max(self._sent_at + self._interval, min(self._newest + QUIET, self._oldest + self._interval))

    async def _send(self) -> None:
        api, name, keys = self._api, self._destination.name, self._keys[:MAX_NOTICES]
        message = compose(api.session.cwd.name, [Notice(**api.store.get(key)) for key in keys])
        self._has_untried, self._is_sending = False, True
        problem: str | None = f"it did not answer within {self._timeout:g} s"
        try:
            with anyio.move_on_after(self._timeout):
                await anyio.to_thread.run_sync(self._destination.send, message, abandon_on_cancel=True)
                problem = None
        except Undelivered as error:
            problem = str(error)
        except Exception as error:  # It must not end the session, and its text might hold the URL.
            problem = f"sending raised {type(error).__name__}"
        finally:
            self._is_sending = False
        if problem is None:
            self._forget(keys)
        else:
            self._count_failure(problem)
        api.observe("notify", to=name, notices=len(keys), delivered=problem is None, problem=problem)
        self._announce_change()

    def _forget(self, keys: list[str]) -> None:
        for key in keys:
            self._api.store.delete(key)
        self._api.store.delete(self._failures_key)
        del self._keys[: len(keys)]
        self._failures, self._sent_at, self._has_untried = 0, self._now(), bool(self._keys)

    def _count_failure(self, problem: str) -> None:
        self._retry_at = self._now() + min(self._backoff * 2.0 ** min(self._failures, 30), MAX_BACKOFF)
        self._failures += 1
        self._api.store.set(self._failures_key, self._failures)
        self._api.session.tell(
            f"notify: {self._destination.name} did not take a message, which is kept to try again: {problem}"
        )

    def _announce_change(self) -> None:
        self._resting.cancel()
        self._changed.set()
        self._changed = anyio.Event()

    def _now(self) -> float:
        return self._api.clock.now().timestamp()
