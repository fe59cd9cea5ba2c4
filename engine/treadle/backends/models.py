"""Real models for the builtin loop: which one is meant, and where it is."""

import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from treadle._errors import SetupError, require_extra, unknown
from treadle._events.results import ToolResult
from treadle.backends.protocol import Host
from treadle.backends.thinker import Thought

if TYPE_CHECKING:
    from treadle.backends.model_client import Client

_BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "ollama": "http://localhost:11434/v1",
}
# Threads that import one package's modules in different orders can see them half made.
_IMPORTING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    provider: str
    model: str
    url: str
    key: str | None = field(repr=False)
    token: str | None = field(repr=False)
    """Anthropic's bearer token, which gateways take in place of a key."""


def check(model: str, env: Mapping[str, str]) -> Sequence[str]:
    """Raise `SetupError` unless `model` can be asked. Returns a note on who is billed."""
    require_extra("models", "pydantic_ai")
    endpoint = _locate(model, env)
    require_extra("models", "anthropic" if endpoint.provider == "anthropic" else "openai")
    if endpoint.provider == "ollama" or endpoint.url != _BASE_URLS[endpoint.provider]:
        return ()
    return [f"{model} is billed by the token, to the account of your API key."]


def _locate(model: str, env: Mapping[str, str]) -> Endpoint:
    provider, _, name = model.partition(":")
    if not name.strip():
        raise SetupError(
            f"the builtin backend takes a model as PROVIDER:NAME, such as anthropic:claude-sonnet-5-5, "
            f"not {model!r}"
        )
    if provider not in _BASE_URLS:
        raise SetupError(unknown("model provider", provider, [*_BASE_URLS, "script"]))

    def variable(suffix: str) -> str | None:
        return env.get(f"{provider.upper()}_{suffix}", "").strip() or None

    url = (variable("BASE_URL") or _BASE_URLS[provider]).rstrip("/")
    if not url.lower().startswith(("http://", "https://")):
        raise SetupError(f"{provider.upper()}_BASE_URL must start with http:// or https://")
    if provider == "ollama" and not urlsplit(url).path:
        url += "/v1"  # Ollama prints its address without it
    key = variable("API_KEY")
    token = variable("AUTH_TOKEN") if provider == "anthropic" and not key else None
    if not (key or token) and provider != "ollama" and url == _BASE_URLS[provider]:
        raise SetupError(f"the model {model} needs a key: set {provider.upper()}_API_KEY")
    return Endpoint(provider=provider, model=name.strip(), url=url, key=key, token=token)


class ApiThinker:
    """Thinks through a provider's API. The history is on disk, so each connection can start afresh."""

    _client: "Client"

    def __init__(self, host: Host, model: str) -> None:
        self._host, self._model = host, model

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        endpoint = _locate(self._model, self._host.environ())
        secret = endpoint.key or endpoint.token or ""
        if len(secret) >= 16:  # a local server's placeholder, such as "ollama", is an ordinary word
            self._host.redact(secret)
        self._client = await anyio.to_thread.run_sync(self._load, endpoint, abandon_on_cancel=True)
        try:
            yield
        finally:
            await self._client.close()

    async def think(self, results: Sequence[ToolResult], messages: Sequence[str]) -> Thought:
        return await self._client.think(results, messages)

    def _load(self, endpoint: Endpoint) -> "Client":
        """The imports take seconds, in which other agents must go on."""
        with _IMPORTING:
            from treadle.backends.model_client import Client

            return Client(self._host, endpoint)
