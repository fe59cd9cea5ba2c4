"""The line that tells an agent why the kernel refused its write."""

import re
from dataclasses import replace
from pathlib import Path

from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle._process.sandboxes import KINDS, sandbox_abilities

_REFUSED_MOUNT = re.compile(r"^(bwrap|unshare|mount): .*(not permitted|permission denied)", re.I | re.M)
_MOUNT_HINT = (
    "Hint: the sandbox refuses mounts, so a command cannot make a sandbox of its own. "
    "Only the operator can change that, with `allow_mounts` under [plugins.slot-guard]."
)


def with_hint(result: ToolResult, sandbox: Sandbox | None, slot: Path | None) -> ToolResult:
    """`result`, with a last line about the slot if it shows a refusal. `cmd; true` hides only the status."""
    if (
        sandbox_abilities(sandbox).can_mount
        and sandbox
        and not sandbox.allow_mounts
        and _REFUSED_MOUNT.search(result.text)
    ):
        return replace(result, text=f"{result.text.rstrip()}\n{_MOUNT_HINT}")
    refusal = KINDS[sandbox.kind].REFUSED_WRITE if sandbox else None
    if not (sandbox and slot and refusal and result.deny is None and refusal.search(result.text)):
        return result
    if any(slot.is_relative_to(root) for root in sandbox.writable):
        hint = f"Hint: the sandbox refuses writes outside your slot. Write in {slot} or $TMPDIR."
        hint += " Only the operator can allow another folder, with `writable` under [plugins.slot-guard]."
    else:
        hint = f"Hint: the sandbox lets you read your slot, {slot}, and write only in $TMPDIR."
    return replace(result, text=f"{result.text.rstrip()}\n{hint}")
