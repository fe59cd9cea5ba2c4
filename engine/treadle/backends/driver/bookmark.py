"""What another process needs to carry a conversation on."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(kw_only=True)
class Bookmark:
    """Kept in the agent's home, so `resume_from` finds it."""

    session: str | None = None
    """The CLI's id for the conversation."""
    folder: str = ""
    """The folder that the CLI ties the conversation to."""
    unanswered: str = ""
    """What was said to the model and may have to be said again: a CLI stopped early can forget it."""
    cost: float = 0
    """The running total, for a CLI that reports nothing else."""

    @classmethod
    def load(cls, home: Path) -> "Bookmark":
        file = home / "bookmark.json"
        return cls(**json.loads(file.read_bytes())) if file.exists() else cls()

    def save(self, home: Path) -> None:
        draft = home / "bookmark.new"
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(home / "bookmark.json")


def joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
