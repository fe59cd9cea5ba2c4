"""What hooks answer with. A default never claims that something was done."""

from dataclasses import dataclass


def _require_text(result: object, *names: str) -> None:
    # Raised inside the hook that builds the result, so the failure is charged to it.
    for name in names:
        value = getattr(result, name)
        if not isinstance(value, str) and value is not getattr(type(result), name):
            raise TypeError(f"{type(result).__name__}.{name} must be text, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    deny: str | None = None

    def __post_init__(self) -> None:
        _require_text(self, "deny")

    @property
    def allows(self) -> bool:
        return self.deny is None


@dataclass(frozen=True, kw_only=True)
class Stop:
    block: str | None = None
    """Text for the agent, which then goes on working."""
    outcome: str | None = None
    """Ends the turn under this name. It wins over `block`."""
    reason: str = ""

    def __post_init__(self) -> None:
        _require_text(self, "block", "outcome", "reason")

    @property
    def allows(self) -> bool:
        return self.block is None and self.outcome in (None, "done")


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    text: str = ""
    is_error: bool = False
    deny: str | None = None

    def __post_init__(self) -> None:
        _require_text(self, "text", "deny")

    @property
    def failed(self) -> bool:
        return self.is_error or self.deny is not None

    @property
    def message(self) -> str:
        """What the model reads."""
        return self.text if self.deny is None else f"Denied: {self.deny}"


@dataclass(frozen=True, kw_only=True)
class Reminder:
    """What the model reads after a compaction."""

    text: str = ""

    def __post_init__(self) -> None:
        _require_text(self, "text")

    def adding(self, text: str) -> "Reminder":
        """This and then `text`, so that what the plugins beneath have said is kept."""
        return Reminder(text="\n\n".join(filter(None, (self.text, text))))


@dataclass(frozen=True, kw_only=True)
class Shown:
    """What the model gets to read of a text."""

    text: str = ""

    def __post_init__(self) -> None:
        _require_text(self, "text")


@dataclass(frozen=True, kw_only=True)
class Sent:
    delivered: bool = False
    deny: str | None = None

    def __post_init__(self) -> None:
        _require_text(self, "deny")


@dataclass(frozen=True, kw_only=True)
class Completed:
    exit_code: int = -1
    """Negative when a signal ended the command."""
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    dropped: int = 0
    """Bytes left out of the middle of the two streams."""
    over_limit: bool = False
    """Whether it went over its sandbox's limit on disk, memory or processes."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str | None = None
    """None when nobody answers."""

    def __post_init__(self) -> None:
        _require_text(self, "text")
