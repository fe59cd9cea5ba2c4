"""Where messages go. A destination's URL is a secret, so errors speak of it by name."""

import json
import re
from base64 import b64encode
from dataclasses import asdict
from http.client import HTTPException
from typing import Protocol
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from treadle import SetupError, require_extra
from treadle_plugins.notify.message import Message

_MENTION = re.compile(r"@|<(?=[!#])")
_WORD = re.compile(r"[\w.~%+-]{4,}")


class Undelivered(Exception):
    """Why a destination did not take a message."""


class Destination(Protocol):
    name: str

    def send(self, message: Message) -> None:
        """It blocks. Raises `Undelivered`."""


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, which would then pass for a delivery."""

    def redirect_request(self, *args: object, **keywords: object) -> None:
        return None


class Webhook:
    name = "webhook"

    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        if not is_usable or re.search(r"\s", url):
            raise SetupError("notify: webhook must be an http:// or https:// URL, with a host and no spaces")
        login, _, host = parts.netloc.rpartition("@")
        self._headers = {"Content-Type": "application/json", "User-Agent": "treadle"}
        if login:
            pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        path, query = (quote(part, safe="%/:=&?~+!$,;'@()*[]") for part in (parts.path, parts.query))
        self._url = parts._replace(netloc=host, path=path, query=query, fragment="").geturl()
        self._timeout = timeout

    def send(self, message: Message) -> None:
        request = Request(self._url, json.dumps(asdict(message)).encode(), self._headers)
        try:
            build_opener(_NoRedirects).open(request, timeout=self._timeout).close()
        except HTTPError as error:
            error.close()
            raise Undelivered(f"it answered HTTP {error.code}") from None
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise Undelivered(_without(self._url, str(cause) or type(cause).__name__)) from None


class AppriseService:
    def __init__(self, name: str, url: str, timeout: float) -> None:
        require_extra("notify", "apprise")
        import apprise

        self.name, self._url, self._timeout = name, url, timeout
        self._apprise = apprise.Apprise()
        # Given as text, the URL would be split at its commas and spaces.
        if (service := apprise.Apprise.instantiate(url)) is None:
            raise SetupError(
                f"notify: Apprise cannot use the URL of {name}. To see why, run `apprise --dry-run -vv URL`."
            )
        self._apprise.add(service)

    def send(self, message: Message) -> None:
        # A word joiner keeps an agent's "@everyone" or "<!channel>" from calling anybody.
        title, body = (_MENTION.sub("\\g<0>\u2060", text) for text in (message.title, message.body))
        result = self._apprise.notify(body, title, body_format="text", timeout=self._timeout)
        if not result:
            said = " ".join(entry.message for entry in result.logs())
            raise Undelivered(_without(self._url, said)[:500] or "Apprise gave no reason")


def _without(url: str, text: str) -> str:
    """A library's error may quote any part of the URL, such as its host or a token."""
    parts = {*_WORD.findall(url.partition("://")[2]), *_WORD.findall(unquote(url.partition("://")[2]))}
    for part in sorted(parts, key=len, reverse=True):
        text = text.replace(part, "[redacted]")
    return text
