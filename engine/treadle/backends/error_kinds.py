"""What a provider's error means for the turn, on every backend."""

import re

from treadle._events.events import ErrorKind

_BY_STATUS: dict[int | None, ErrorKind] = {
    401: "auth",
    402: "auth",
    403: "auth",
    404: "model",
    413: "context",
    429: "rate_limit",
}
# Providers send these under a status that says something else, so only a code or a phrase tells.
_BY_WORDS: dict[ErrorKind, tuple[str, ...]] = {
    "context": (
        "context_length_exceeded",
        "exceed_context_size_error",
        "exceeds the available context size",
        "maximum context length",
        "prompt is too long",
        "input length and `?max_tokens`? exceed",
        "request too large for",  # It is more than the account's tokens a minute, so no wait will help.
    ),
    "auth": (
        "insufficient_quota",
        "credit balance is too low",
        r"reached your specified (\w+ )?API usage limits",
        "organization has been disabled",
        "belongs to a disabled organization",  # Claude Code words it so.
        "account_deactivated",
    ),
    "model": ("model_not_found", "does not support tools"),
    "refusal": (
        "content_filter",
        "content filtering policy",
        "_policy_violation",
        "bio_policy",
        "violating our usage policy",
    ),
}


def kind_of(status: int | None, said: str) -> ErrorKind:
    """`said` is the provider's message, with its code if that is known."""
    if status in (None, 400, 422, 429):
        for kind, phrases in _BY_WORDS.items():
            if re.search("|".join(phrases), said, re.IGNORECASE):
                return kind
    return _BY_STATUS.get(status, "crash")
