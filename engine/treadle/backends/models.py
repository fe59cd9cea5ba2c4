"""Real models for the builtin loop: which one is meant, and where it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from treadle._errors import SetupError, require_extra, unknown

_BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "ollama": "http://localhost:11434/v1",
}
_RESPONSES = "openai-responses"
"""OpenAI's Responses API at any address, such as a gateway's."""
NEEDS_RESPONSES = (
    "{name} cannot call tools over Chat Completions, which is what OPENAI_BASE_URL gets. "
    f'If that server has the Responses API, use model = "{_RESPONSES}:{{name}}".'
)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    provider: str
    api: Literal["messages", "responses", "chat"]
    model: str
    url: str
    key: str | None = field(repr=False)
    token: str | None = field(repr=False)
    """Anthropic's bearer token, which gateways take in place of a key."""


def check(model: str, env: Mapping[str, str]) -> Sequence[str]:
    """Raise `SetupError` unless `model` can be asked. Returns a note on who is billed."""
    require_extra("models", "pydantic_ai")
    endpoint = locate(model, env)
    require_extra("models", "anthropic" if endpoint.provider == "anthropic" else "openai")
    if endpoint.provider == "ollama" or endpoint.url != _BASE_URLS[endpoint.provider]:
        return ()
    return [f"{model} is billed by the token, to the account of your API key."]


def locate(model: str, env: Mapping[str, str]) -> Endpoint:
    prefix, _, name = model.partition(":")
    if not name.strip():
        raise SetupError(
            f"the builtin backend takes a model as PROVIDER:NAME, such as anthropic:claude-sonnet-5-5, "
            f"not {model!r}"
        )
    provider = "openai" if prefix == _RESPONSES else prefix
    if provider not in _BASE_URLS:
        raise SetupError(unknown("model provider", provider, [*_BASE_URLS, _RESPONSES, "script"]))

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
    api: Literal["messages", "responses", "chat"] = "messages" if provider == "anthropic" else "chat"
    if prefix == _RESPONSES or (provider == "openai" and _is_openai(url)):
        api = "responses"
    return Endpoint(provider=provider, api=api, model=name.strip(), url=url, key=key, token=token)


def _is_openai(url: str) -> bool:
    """Its regions have hosts such as eu.api.openai.com."""
    return url == _BASE_URLS["openai"] or f".{urlsplit(url).hostname}".endswith(".api.openai.com")
