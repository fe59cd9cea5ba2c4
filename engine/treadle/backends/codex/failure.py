"""What the error of one of Codex's turns means."""

import re
from collections.abc import Mapping
from typing import Any

from treadle._events.events import ErrorKind
from treadle.backends.error_kinds import kind_of
from treadle.backends.protocol import BackendError

_NAMES: dict[ErrorKind, tuple[str, ...]] = {
    "context": ("contextWindowExceeded",),
    # With a key, and no plan, a usage limit means that the credit is spent. No wait mends that.
    "auth": (
        *("unauthorized", "usageLimitExceeded"),
        *("apiKeySpendLimitExceeded", "projectSpendLimitExceeded", "organizationSpendLimitExceeded"),
    ),
    "rate_limit": ("rateLimitExceeded",),
    "model": ("modelNotFound",),
    "refusal": ("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied"),
}


def failure(error: Mapping[str, Any]) -> BackendError:
    said = " ".join(filter(None, (error.get("message"), error.get("additionalDetails"))))[:2000]
    info, status = error.get("codexErrorInfo"), None
    if isinstance(info, dict):
        status = next((details.get("httpStatusCode") for details in info.values()), None)
    elif found := re.search(r"unexpected status (\d{3})", said):
        status = int(found[1])
    named = next((kind for kind, names in _NAMES.items() if info in names), None)
    return BackendError(f"Codex: {said}", kind=named or kind_of(status, said), status=status)
