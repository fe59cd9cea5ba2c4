"""Who may use the board.

Agents run as the same user, read most files and share the loopback. A browser writes each address that it
visits to disk, so the link's token works only once. It buys a key, which stays in memory at both ends. The
key travels in a header, because a cookie would go to every port of the host, an agent's too.
"""

import secrets
from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOSTS = ("127.0.0.1", "localhost")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Keys:
    """Owns the one token that is still good, and the keys that the earlier ones bought."""

    def __init__(self, on_new_token: Callable[[str], None]) -> None:
        self.token = secrets.token_urlsafe(18)
        self._on_new_token = on_new_token
        self._keys: list[str] = []

    def exchange(self, token: str) -> str | None:
        if not _is_same(token, self.token):
            return None
        self._keys.append(secrets.token_urlsafe(32))
        self.token = secrets.token_urlsafe(18)
        self._on_new_token(self.token)
        return self._keys[-1]

    def admit(self, key: str) -> bool:
        return any(_is_same(key, known) for known in self._keys)


def bearer(headers: Headers) -> str:
    return headers.get("authorization", "").removeprefix("Bearer ")


def needing_key(app: ASGIApp, keys: Keys) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = PlainTextResponse("Open the last link that `treadle ui` printed.", 401)
        await (app if keys.admit(bearer(Headers(scope=scope))) else refusal)(scope, receive, send)

    return guarded


def for_own_page_only(app: ASGIApp) -> ASGIApp:
    """Turns away other sites, and other names that lead here. Any port will do, for the sake of tunnels."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        # A browser names the origin of every request but a page's own GET.
        is_own = origin == f"http://{host}" or (origin is None and scope["method"] in ("GET", "HEAD"))
        refusal = PlainTextResponse("The board answers only its own page, at 127.0.0.1.", 403)
        chosen = app if is_own and host.partition(":")[0] in _HOSTS else refusal
        await chosen(scope, receive, send_with_headers)

    return guarded


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
