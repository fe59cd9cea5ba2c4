"""What an agent reads about a limit that its command has met."""

import re
import signal
from dataclasses import dataclass
from typing import Literal

from treadle._events.sandbox import Sandbox
from treadle._process.limits.disk import SHARE_OF_ROOM

FILE_TOO_LARGE_CODES = (-signal.SIGXFSZ, 128 + signal.SIGXFSZ)
_FILE_TOO_LARGE = re.compile(
    rf"File size limit exceeded|[\]:] File too large|\bEFBIG\b|^Exit code {128 + signal.SIGXFSZ}\b",
    re.IGNORECASE,
)
_OPTION = "Only the operator can change that, with `{}` under [plugins.slot-guard]."
_CLEAN_UP = "Remove what you do not need: until then, a command that writes much is ended too."


@dataclass(frozen=True)
class Overrun:
    kind: Literal["memory", "processes", "disk", "room"]
    found: int
    allowed: int

    def __str__(self) -> str:
        found, allowed = size(self.found), size(self.allowed)
        match self.kind:
            case "memory":
                what = f"used {found} of memory, and may use {allowed}. {_OPTION.format('max_memory')}"
            case "processes":
                what = (
                    f"had {self.found} processes and threads, and may have {self.allowed}. "
                    f"{_OPTION.format('max_processes')}"
                )
            case "disk":
                what = (
                    f"brought the slot and $TMPDIR to {found}, and they may hold {allowed}. "
                    f"{_OPTION.format('max_disk')} {_CLEAN_UP}"
                )
            case "room":
                what = (
                    f"nearly filled the disk. The slot or $TMPDIR holds {found}, and may take "
                    f"{SHARE_OF_ROOM:.0%} of the room there, which is {allowed}. That is part of `max_disk` "
                    f"under [plugins.slot-guard]. {_CLEAN_UP}"
                )
        return f"Limit: the command was stopped, because it {what}"


def file_size_note(sandbox: Sandbox | None, output: str, code: int | None = None) -> str:
    """A line about the limit, if a command shows that it has met it and `output` does not say so yet."""
    if sandbox is None or sandbox.max_file_size is None:
        return ""
    note = (
        f"Limit: a file can grow to {size(sandbox.max_file_size)}, and to {SHARE_OF_ROOM:.0%} of the disk's "
        f"free space. {_OPTION.format('max_file_size')} Remove a file that ran away."
    )
    met = code in FILE_TOO_LARGE_CODES or _FILE_TOO_LARGE.search(output)
    return note if met and note not in output else ""


def size(count: int) -> str:
    for unit, shift in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):.4g} {unit}"
    return f"{count} bytes"
