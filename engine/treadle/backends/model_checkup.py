"""What is known to be wrong with a model before it is asked anything."""

from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.util import find_spec

from treadle._errors import SetupError
from treadle.backends import models

SUGGESTED_MODELS = ("anthropic:claude-sonnet-5-5", "openai:gpt-6.2-sol")
"""For `builtin`: a current model of each provider."""

_PROVIDERS = {"claude": "anthropic", "gemini": "google"}


async def model_warnings(backend: str, model: str, env: Mapping[str, str]) -> list[str]:
    """Whether `model` is retired, cannot call tools or has little context.

    Without the `models` extra nothing is known. Only a server of one's own is contacted, to describe itself.
    """
    if model.startswith("script:") or find_spec("pydantic_ai") is None:
        return []
    if backend == "opencode":
        provider, _, name = model.partition("/")
        return _retirement(provider, name)
    if backend != "builtin":
        return _retirement(_PROVIDERS.get(backend, ""), model)
    try:
        models.check(model, env)
    except SetupError:
        return []  # The backend's own `check` says why.
    endpoint = models.locate(model, env)
    from treadle.backends.model_servers import ask_server

    found = _retirement(endpoint.provider, endpoint.model)
    if endpoint.provider == "openai":
        from pydantic_ai.providers.openai import OpenAIProvider

        from treadle.backends.builtin.client import needs_responses

        profile = OpenAIProvider.model_profile(endpoint.model) or {}
        if profile.get("supports_tools") is False:
            found.append(f"{endpoint.model} cannot call tools.")
        elif endpoint.api == "chat" and needs_responses(profile):
            found.append(models.NEEDS_RESPONSES.format(name=endpoint.model))
    return found + (await ask_server(endpoint, load=False)).warnings(endpoint)


def _retirement(provider: str, name: str) -> list[str]:
    # The public way to these tables is a model's profile, which for Google needs Google's client.
    from pydantic_ai.providers import _model_deprecations as tables

    known = {
        "anthropic": tables.ANTHROPIC_MODEL_DEPRECATIONS,
        "openai": tables.OPENAI_MODEL_DEPRECATIONS,
        "google": tables.GEMINI_API_MODEL_DEPRECATIONS,
    }
    if (notice := known.get(provider, {}).get(name)) is None:
        return []
    if (day := notice.retirement_date) is None:
        fate = "is deprecated"
    else:
        fate = f"was retired on {day}" if day <= datetime.now(UTC).date() else f"will be retired on {day}"
    successor = notice.replacement or notice.rerouted_to
    return [f"{name} {fate}." + (f" Its provider recommends {successor}." if successor else "")]
