"""HTTP as a forge wants it: one request at a time, in pages, conditional, and within its limits."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar

import anyio
import httpx2
from pydantic import TypeAdapter, ValidationError

from treadle import Api, printable
from treadle_plugins.forge.memory import Memory
from treadle_plugins.forge.options import GITHUB, Options
from treadle_plugins.forge.protocol import BadToken, ForgeError, Outage

T = TypeVar("T")
Query = Mapping[str, str | int]

TIMEOUT = 60
TRIES = 3
SHORT_WAIT = 10
"""A rate limit of up to so many seconds is waited out. A longer one is an outage."""
UNKNOWN_WAIT, LONGEST_WAIT = 60, 3700
WRITE_GAP = 1
"""Seconds that GitHub asks for between two writes."""
KEEP_ANSWERS = 86400
MAX_PAGES = 400


@dataclass(frozen=True)
class _Answer:
    """To a GET, with only the fields that are read."""

    etag: str = ""
    data: Any = None
    next_query: str = ""
    total: int = 0
    at: float = 0


@dataclass(frozen=True)
class _Hold:
    until: float = 0
    words: str = ""


class Client:
    """Owns the connection, the answers that can be asked for by ETag, and the end of a rate limit."""

    def __init__(self, api: Api, options: Options, token: str, headers: Mapping[str, str]) -> None:
        self.date: datetime | None = None
        """The forge's own time, at its last answer."""
        self._api, self._options = api, options
        self._http = httpx2.AsyncClient(
            base_url=options.api_url,
            headers={"Authorization": f"Bearer {token}", "User-Agent": "treadle", **headers},
            timeout=TIMEOUT,
        )
        # They are stored, because a loop that runs from cron is a new process each time.
        self._answers = Memory(api, f"{options.site} {api.session.version}", _Answer)
        self._holds = Memory(api, options.site, _Hold)
        self._turn, self._next_write, self._next_sweep = anyio.Lock(), 0.0, 0.0

    async def close(self) -> None:
        await self._http.aclose()

    async def get(self, path: str, shape: type[T], query: Query | None = None) -> T:
        answer = await self._get(httpx2.URL(path, params=query), shape)
        return _reader(shape).validate_python(answer.data)

    async def pages(self, path: str, shape: type[T], query: Query, *, within: str = "") -> list[T]:
        """Every item of a list, which each page may hold `within` a field."""
        url, found = httpx2.URL(path, params=query), list[T]()
        for number in range(2, MAX_PAGES + 2):
            answer = await self._get(url, list[shape], within)  # type: ignore[valid-type]
            found += map(_reader(shape).validate_python, answer.data)
            if answer.next_query:  # The rest of the link is not followed, so the token goes to no other host.
                url = url.copy_with(query=answer.next_query.encode())
            elif answer.data and answer.total > len(
                found
            ):  # Some of Gitea's lists only say how long they are.
                url = url.copy_set_param("page", number)
            else:
                return found
        raise ForgeError(f"The forge's list {path} has more than {MAX_PAGES} pages.")

    async def send(self, method: str, path: str, body: Mapping[str, Any]) -> None:
        await self._request(method, httpx2.URL(path), body=body)

    async def post(self, path: str, body: Mapping[str, Any], shape: type[T]) -> T:
        return _parse(await self._request("POST", httpx2.URL(path), body=body), shape)

    async def tail(self, path: str, size: int) -> str:
        """The end of a text of any length. If it lies on another host, that does not get the token."""
        end = b""
        with suppress(httpx2.HTTPError), anyio.move_on_after(TIMEOUT):
            async with self._turn, self._http.stream("GET", path, follow_redirects=True) as response:
                async for chunk in response.raise_for_status().aiter_bytes():
                    end = (end + chunk)[-size:]
                return end.decode(errors="replace")
        return ""

    async def _get(self, url: httpx2.URL, shape: type[T], within: str = "") -> _Answer:
        self._sweep()
        known = self._answers[str(url)]
        response = await self._request("GET", url, etag=known.etag)
        if response.status_code == httpx2.codes.NOT_MODIFIED:
            return known
        total = response.headers.get("X-Total-Count", "")
        answer = _Answer(
            etag=response.headers.get("ETag", ""),
            data=_reader(shape).dump_python(_parse(response, shape, within), mode="json"),
            next_query=httpx2.URL(response.links.get("next", {}).get("url", "")).query.decode(),
            total=int(total) if total.isdecimal() else 0,
            at=self._now(),
        )
        # A last page that is full keeps its ETag when another page comes after it.
        is_full = isinstance(answer.data, list) and str(len(answer.data)) == url.params.get("per_page")
        if answer.etag and (answer.next_query or not is_full):
            self._answers[str(url)] = answer
        return answer

    async def _request(
        self, method: str, url: httpx2.URL, *, body: Mapping[str, Any] | None = None, etag: str = ""
    ) -> httpx2.Response:
        """A write that may have been made is never sent again. Its caller looks first, the next time."""
        async with self._turn:
            if (hold := self._holds[""]).until > self._now():
                raise Outage(hold.words, hold.until - self._now())
            tries = 0
            while True:
                tries += 1
                try:
                    return self._judged(await self._exchange(method, url, body, etag))
                except Outage as outage:
                    may_repeat = 0 < outage.wait <= SHORT_WAIT or (method == "GET" and not outage.wait)
                    if tries == TRIES or not may_repeat:
                        self._holds[""] = _Hold(self._now() + outage.wait, str(outage))
                        raise
                    await anyio.sleep(outage.wait or 0.2 * tries)

    async def _exchange(
        self, method: str, url: httpx2.URL, body: Mapping[str, Any] | None, etag: str
    ) -> httpx2.Response:
        is_paced = method != "GET" and self._options.site == GITHUB
        await anyio.sleep_until(self._next_write if is_paced else 0)
        try:
            # A redirect would turn some writes into reads, which would then pass for a success.
            headers, is_read = {"If-None-Match": etag} if etag else {}, method == "GET"
            return await self._http.request(method, url, json=body, headers=headers, follow_redirects=is_read)
        except httpx2.HTTPError as error:
            why = str(error) or type(error).__name__
            raise Outage(f"The forge {self._options.site} does not answer: {why}") from None
        finally:
            if is_paced:
                self._next_write = anyio.current_time() + WRITE_GAP

    def _judged(self, response: httpx2.Response) -> httpx2.Response:
        self.date = _date(response.headers.get("Date", "")) or self._api.clock.now()
        status, site = response.status_code, self._options.site
        if response.is_success or status == httpx2.codes.NOT_MODIFIED:
            return response
        words = _words(response)
        if (wait := self._asked_wait(response, words)) is not None:
            raise Outage(f"A rate limit holds all requests to {site}.", min(max(wait, 1), LONGEST_WAIT))
        if response.is_server_error:
            raise Outage(f"The forge {site} is in trouble: it answers {status}.")
        if status == httpx2.codes.UNAUTHORIZED:
            raise BadToken(f"{site} does not accept {self._options.token_variable}: {words}")
        if response.is_redirect:
            words = f"The repository may have moved, to {response.headers.get('Location')}"
        request = f"{response.request.method} {response.request.url.path}"
        raise ForgeError(f"The forge answered {status} to {request}: {words}", status)

    def _asked_wait(self, response: httpx2.Response, words: str) -> float | None:
        """Both of GitHub's rate limits may answer 403, just as a token that lacks a right does."""
        assert self.date
        headers, status = response.headers, response.status_code
        if status not in (403, 429, 503):
            return None
        if (after := headers.get("Retry-After", "")).isdecimal():
            return int(after)
        if until := _date(after):
            return (until - self.date).total_seconds()
        reset = headers.get("X-RateLimit-Reset", "")
        if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
            return int(reset) - self.date.timestamp() + 1
        return UNKNOWN_WAIT if status == 429 or "rate limit" in words.lower() else None

    def _sweep(self) -> None:
        if (now := self._now()) >= self._next_sweep:
            self._next_sweep = now + KEEP_ANSWERS
            for key in self._answers:
                if self._answers[key].at < now - KEEP_ANSWERS:
                    del self._answers[key]

    def _now(self) -> float:
        return self._api.clock.now().timestamp()


_adapter = cache(TypeAdapter)


def _reader(shape: type[T]) -> TypeAdapter[T]:
    return _adapter(shape)  # type: ignore[arg-type]


def _parse(response: httpx2.Response, shape: type[T], within: str = "") -> T:
    try:
        data = response.json()
        return _reader(shape).validate_python((data[within] or []) if within else data)
    except (ValidationError, ValueError, KeyError, TypeError):
        raise ForgeError(
            f"{response.request.url.copy_with(query=None)} did not answer as this kind of forge does. "
            "Check `kind` and `url` under [plugins.forge]."
        ) from None


def _words(response: httpx2.Response) -> str:
    try:
        said = response.json()
        details = [error["message"] for error in said.get("errors") or () if "message" in error]
        words = " ".join([said["message"], *details])
    except (ValueError, KeyError, TypeError, AttributeError):
        words = response.reason_phrase
    return printable(words)[:500]


def _date(text: str) -> datetime | None:
    with suppress(ValueError):
        return parsedate_to_datetime(text).astimezone()
    return None
