"""What Ollama and llama.cpp say of a model that they serve. Their chat API tells neither fact."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2

from treadle.backends.models import Endpoint

SMALL_CONTEXT = 16_000
MORE_OLLAMA_CONTEXT = "Start Ollama with more, as in OLLAMA_CONTEXT_LENGTH=64000."
_TIMEOUT = 5
_LOAD_TIMEOUT = 300


@dataclass(frozen=True)
class ServerFacts:
    """None is what the server did not tell."""

    context: int | None = None
    takes_tools: bool | None = None

    def warnings(self, endpoint: Endpoint) -> list[str]:
        is_ollama, found = endpoint.provider == "ollama", []
        if self.takes_tools is False:
            remedy = "Choose a model that can." if is_ollama else "Give it a chat template that has tools."
            found.append(f"The server says that {endpoint.model} cannot call tools. {remedy}")
        if self.context and self.context < SMALL_CONTEXT:
            remedy = MORE_OLLAMA_CONTEXT if is_ollama else "Start llama-server with a larger --ctx-size."
            found.append(f"{endpoint.model} runs with a context of only {self.context} tokens. {remedy}")
        return found


async def ask_server(endpoint: Endpoint, *, load: bool) -> ServerFacts:
    """Any other server tells nothing. Ollama knows the context only of a model that it has loaded."""
    if endpoint.api != "chat":
        return ServerFacts()
    headers = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    root = endpoint.url.removesuffix("/v1")
    # A server that is down or unknown is no error here: the request that follows reports that.
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError):
        async with httpx2.AsyncClient(base_url=root, headers=headers, timeout=_TIMEOUT) as http:
            if endpoint.provider == "ollama":
                return await _ask_ollama(http, endpoint.model, load)
            properties = _body(await http.get("/props"))
            return ServerFacts(
                context=int(properties["default_generation_settings"]["n_ctx"]) or None,
                takes_tools=dict(properties.get("chat_template_caps", {})).get("supports_tools"),
            )
    return ServerFacts()


async def _ask_ollama(http: httpx2.AsyncClient, model: str, load: bool) -> ServerFacts:
    capabilities = _body(await http.post("/api/show", json={"model": model})).get("capabilities")
    if load:  # With no prompt, this generates nothing.
        await http.post("/api/generate", json={"model": model}, timeout=_LOAD_TIMEOUT)
    names = (model.lower(), f"{model.lower()}:latest")
    loaded = [one for one in _body(await http.get("/api/ps"))["models"] if str(one["name"]).lower() in names]
    return ServerFacts(
        context=int(loaded[0].get("context_length", 0)) or None if loaded else None,
        takes_tools=None if capabilities is None else "tools" in capabilities,
    )


def _body(response: httpx2.Response) -> dict[str, Any]:
    return dict(response.raise_for_status().json())
