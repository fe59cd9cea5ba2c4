"""Why a run of the CLI gave no answer. Its own `success` says nothing: API errors come under that name."""

from datetime import UTC, datetime

from treadle._events.events import ErrorKind
from treadle.backends.claude.wire import Frame
from treadle.backends.protocol import BackendError

_KINDS: dict[str | None, ErrorKind] = {
    "authentication_failed": "auth",
    "billing_error": "auth",
    "rate_limit": "rate_limit",
    "prompt_too_long": "context",
    "blocking_limit": "context",
}


class NoHistory(BackendError):
    """The CLI has no record of the conversation that it was to resume."""


class Trouble:
    """Gathers what the stream says about the model's API."""

    def __init__(self) -> None:
        self._cause: str | None = None
        self._explanation = ""
        self._retry_at: datetime | None = None

    def note(self, frame: Frame) -> None:
        match frame:
            case {"type": "assistant"}:
                self._cause = frame.get("error")
            case {"type": "system", "api_refusal_explanation": str(explanation)}:
                self._explanation = explanation
            case {"rate_limit_info": {"status": "rejected", "resetsAt": int(at) | float(at)}}:
                self._retry_at = datetime.fromtimestamp(at, UTC)

    def check(self, result: Frame) -> None:
        if result.get("subtype") == "success" and not result.get("is_error"):
            return
        said = str(result.get("result") or "; ".join(result.get("errors", ())) or result.get("subtype"))
        if said.startswith("No conversation found"):
            raise NoHistory(f"Claude Code cannot resume: {said}")
        if result.get("stop_reason") == "refusal":
            raise BackendError(f"{self._explanation}\n\n{said}".strip(), kind="refusal")
        kind = _KINDS.get(result.get("terminal_reason")) or _KINDS.get(self._cause)
        retry_at = self._retry_at if kind == "rate_limit" else None
        raise BackendError(said, kind=kind, status=result.get("api_error_status"), retry_at=retry_at)
