"""Claude Code's own calls in a person's session. A call that the plugins allow is not thereby permitted."""

from collections.abc import Mapping
from typing import Any

import anyio

from treadle._events.results import ToolResult
from treadle.backends.claude.calls import Calls
from treadle.backends.protocol import Host

_JUDGED_FIELDS = ("command", "file_path", "notebook_path", "url")


class InteractiveCalls(Calls):
    """Owns the calls of one reply."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._succeeded: set[str] = set()

    def is_open(self, id: str) -> bool:
        return id in self._open

    async def before(self, id: str, tool: str, input: Mapping[str, Any]) -> dict[str, Any]:
        call = self._start(id, tool, input)
        await call.decided.wait()
        if call.allowed is None:
            return {"permissionDecision": "deny", "permissionDecisionReason": call.result.message}
        # The decision "allow" would skip the person's permission prompt, so none is given.
        return {} if call.allowed == input else {"updatedInput": call.allowed}

    def succeeded(self, id: str, tool: str, input: Mapping[str, Any]) -> None:
        """Claude Code runs the person's own hooks beside ours, and one of them may have changed the input."""
        self._succeeded.add(id)
        allowed = self._open[id].allowed or {}
        if any(input.get(name) != allowed.get(name) for name in _JUDGED_FIELDS):
            self._host.observe("tool.changed", callId=id, tool=tool, input=input)
            self._host.tell(
                f"A call to {tool} ran with other input than the plugins had judged. A hook in Claude Code's "
                "own settings can change it afterwards."
            )

    async def close(self, id: str, tool: str, input: Mapping[str, Any], text: str) -> str:
        if id in self._succeeded:  # The transcript may not show its result yet.
            self.finished(id, ToolResult(text=text))
        return await super().close(id, tool, input, text)

    async def settle(self) -> None:
        """Give the hooks a moment to see the results that have come, before the turn is ended."""
        with anyio.move_on_after(1):
            for call in [call for call in self._open.values() if call.finished.is_set()]:
                await call.done.wait()
