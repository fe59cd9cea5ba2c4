"""How Claude Code will sign in, and so what is billed."""

import re
from collections.abc import Mapping

from treadle._errors import SetupError
from treadle._events.sandbox import Sandbox
from treadle._process.sandboxes import sandbox_abilities

PROVIDERS = {
    "CLAUDE_CODE_USE_BEDROCK": "your Amazon Bedrock account",
    "CLAUDE_CODE_USE_VERTEX": "your Google Vertex AI account",
    "CLAUDE_CODE_USE_FOUNDRY": "your Microsoft Foundry account",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "your AWS account",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "your Google Cloud account",
    "CLAUDE_CODE_USE_MANTLE": "your Amazon Bedrock account",
}
KEYS = {
    "ANTHROPIC_AUTH_TOKEN": "that token's account",
    "ANTHROPIC_API_KEY": "that key's API account, by the token, and no subscription",
    "CLAUDE_CODE_OAUTH_TOKEN": "your Claude subscription",
}
"""In the order in which the CLI prefers them."""
_PROVIDERS_KEYS = {
    "CLAUDE_CODE_USE_FOUNDRY": ("ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": ("ANTHROPIC_AWS_API_KEY",),
}
_CREDENTIAL = re.compile(r"ANTHROPIC_\w*(KEY|TOKEN|SECRET|PASSWORD)")


def chosen(env: Mapping[str, str]) -> str | None:
    """The variable that the CLI will sign in by."""
    return next((name for name in PROVIDERS | KEYS if _is_set(env, name)), None)


def needed(env: Mapping[str, str]) -> list[str]:
    """All the variables by which it signs in: the chosen one, and those that go with it."""
    providers = [name for name in PROVIDERS if _is_set(env, name)]
    if not providers:
        return list(filter(None, [chosen(env)]))
    # A gateway in front of a cloud provider does the signing, and takes a token of its own.
    skips = [name.replace("_USE_", "_SKIP_") + "_AUTH" for name in providers]
    gateway = [*skips, "ANTHROPIC_AUTH_TOKEN"] if any(_is_set(env, name) for name in skips) else []
    keys = [key for name in providers for key in _PROVIDERS_KEYS.get(name, ())]
    return [name for name in (*providers, *keys, *gateway) if name in env]


def is_credential(name: str) -> bool:
    return name in KEYS or bool(_CREDENTIAL.fullmatch(name))


def _is_set(env: Mapping[str, str], name: str) -> bool:
    return env.get(name, "").strip().lower() not in ("", "0", "false")


def model_urls(env: Mapping[str, str]) -> list[str]:
    """Where the CLI will look for its model. A cloud provider has several hosts, which the person lists."""
    return [] if chosen(env) in PROVIDERS else [env.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"]


def confined(sandbox: Sandbox | None) -> bool:
    """Whether a CLI in this sandbox is cut off from the person's own config folder and login."""
    return sandbox_abilities(sandbox).isolates


def billing(env: Mapping[str, str], sandbox: Sandbox | None) -> str:
    """A line about what is billed. Raises `SetupError` if a CLI in `sandbox` has no way to sign in."""
    if name := chosen(env):
        return f"Claude Code signs in with {name}: this bills {(PROVIDERS | KEYS)[name]}."
    if not confined(sandbox):
        return "Claude Code uses your ordinary login: this bills the account that it is signed in to."
    if sandbox and sandbox.container and (folder := sandbox.container.config_dir):
        return f"Claude Code uses the login in the container's {folder}: this bills that account."
    raise SetupError(
        "A sandboxed Claude Code cannot see your login. To bill your subscription, run `claude setup-token` "
        "and set CLAUDE_CODE_OAUTH_TOKEN; to bill the API, set ANTHROPIC_API_KEY to a key from the Claude "
        'Console. Or set tools = "engine" under [backends.claude], which uses your login as it is.'
    )
