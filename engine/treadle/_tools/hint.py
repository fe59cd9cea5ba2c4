"""The line that tells an agent why the kernel refused its write."""

from dataclasses import replace
from pathlib import Path

from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle._process.sandboxes import KINDS


def with_hint(result: ToolResult, sandbox: Sandbox | None, slot: Path | None) -> ToolResult:
    """`result`, with a last line about the slot if it shows a refusal. `cmd; true` hides only the status."""
    refusal = KINDS[sandbox.kind].REFUSED_WRITE if sandbox else None
    if not (sandbox and slot and refusal and result.deny is None and refusal.search(result.text)):
        return result
    if any(slot.is_relative_to(root) for root in sandbox.writable):
        hint = f"Hint: the sandbox refuses writes outside your slot. Write in {slot} or $TMPDIR."
    else:
        hint = f"Hint: the sandbox lets you read your slot, {slot}, and write only in $TMPDIR."
    return replace(result, text=f"{result.text.rstrip()}\n{hint}")
