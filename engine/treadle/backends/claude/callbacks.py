"""What the CLI asks the engine in the course of a turn."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

import anyio
from claude_agent_sdk import HookMatcher

from treadle._events.results import ToolResult
from treadle.backends.bridge import NAME
from treadle.backends.bridge.server import Bridge
from treadle.backends.claude.calls import Calls
from treadle.backends.claude.launch import LONGEST_WAIT
from treadle.backends.claude.meter import Meter
from treadle.backends.claude.outputs import REWRITABLE, text_of
from treadle.backends.claude.wire import Frame

_BRIDGED = f"mcp__{NAME}__"


class Callbacks:
    def __init__(
        self, bridge: Bridge, meter: Meter, calls: Calls, say: Callable[[str], Awaitable[None]]
    ) -> None:
        self._bridge, self._meter, self._calls, self._say = bridge, meter, calls, say
        self.answered = False

    def matchers(self) -> dict[Any, list[HookMatcher]]:
        return {
            "PreToolUse": [_matcher(self._before)],
            "PostToolUse": [_matcher(self._after, "|".join(REWRITABLE))],
            "PostToolBatch": [_matcher(self._batch)],
            "SessionStart": [_matcher(self._compacted, "compact")],
            "UserPromptSubmit": [HookMatcher(hooks=[self._prompt], timeout=LONGEST_WAIT, on_failure="block")],
        }

    def result(self, block: Frame) -> None:
        result = ToolResult(text=text_of(block.get("content")), is_error=bool(block.get("is_error")))
        self._calls.finished(block["tool_use_id"], result)

    async def _before(self, hook: Frame) -> Frame:
        await self._meter.caught_up()
        if hook["tool_name"].startswith(_BRIDGED):
            return {"permissionDecision": "allow"}  # The bridge passes it through the chain.
        return await self._calls.before(hook["tool_use_id"], hook["tool_name"], hook["tool_input"])

    async def _after(self, hook: Frame) -> Frame:
        return await self._calls.after(hook["tool_use_id"], hook["tool_name"], hook["tool_response"])

    async def _batch(self, hook: Frame) -> Frame:
        """The last moment before the model's next request."""
        if self.answered:
            await anyio.sleep_forever()  # The turn was cut short, and the interrupt is on its way.
        additions = []
        for call in hook["tool_calls"]:
            tool, text = call["tool_name"], text_of(call.get("tool_response"))
            input = call["tool_input"] if isinstance(call["tool_input"], dict) else {}
            if tool.startswith(_BRIDGED):
                self._bridge.account(tool.removeprefix(_BRIDGED), input, text)
            elif added := await self._calls.close(call["tool_use_id"], tool, input, text):
                additions.append(added)
        if "agent_id" not in hook:  # Messages are for the agent, not for a sub-agent.
            for message in self._bridge.host.take_messages():
                await self._say(message)
        return {"additionalContext": "\n\n".join(additions)} if additions else {}

    async def _compacted(self, hook: Frame) -> Frame:
        """The only hook around a compaction that can add text. The CLI shows its summary only afterwards."""
        if "agent_id" in hook:  # A sub-agent's history is not the agent's.
            return {}
        reminder = await self._bridge.host.compacted()
        return {"additionalContext": reminder} if reminder else {}

    async def _prompt(self, *_: object) -> Any:
        """When a background command ends, the CLI prompts itself."""
        return {"decision": "block", "reason": "The turn is over."} if self.answered else {}


def _matcher(answer: Callable[[Frame], Awaitable[Frame]], subjects: str | None = None) -> HookMatcher:
    async def callback(hook: Any, *_: object) -> Any:
        output = await answer(cast(Frame, hook))
        return {"hookSpecificOutput": {"hookEventName": hook["hook_event_name"], **output}} if output else {}

    # By default a callback that fails, or takes ten minutes, lets the tool run.
    return HookMatcher(matcher=subjects, hooks=[callback], timeout=LONGEST_WAIT, on_failure="block")
