"""The line that tells an agent why the kernel refused its write."""

import re
from dataclasses import replace
from pathlib import Path

from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox

_READ_ONLY = r"Read-only file system|\bEROFS\b"
_REFUSALS = {
    "bwrap": re.compile(_READ_ONLY, re.IGNORECASE),
    "container": re.compile(_READ_ONLY, re.IGNORECASE),
    # Landlock has no error of its own. ssh's "Permission denied (publickey)" is about something else.
    "landlock": re.compile(rf"{_READ_ONLY}|Permission denied(?! \(publickey)|\bEACCES\b", re.IGNORECASE),
}


def with_hint(result: ToolResult, sandbox: Sandbox | None, slot: Path | None) -> ToolResult:
    """`result`, with a last line about the slot if it shows a refusal. `cmd; true` hides only the status."""
    refusal = _REFUSALS.get(sandbox.kind) if sandbox else None
    if not (sandbox and slot and refusal and result.deny is None and refusal.search(result.text)):
        return result
    if any(slot.is_relative_to(root) for root in sandbox.writable):
        hint = f"Hint: the sandbox refuses writes outside your slot. Write in {slot} or $TMPDIR."
    else:
        hint = f"Hint: the sandbox lets you read your slot, {slot}, and write only in $TMPDIR."
    return replace(result, text=f"{result.text.rstrip()}\n{hint}")
