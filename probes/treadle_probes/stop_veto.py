"""An agent stops with a todo open. It must get another round, and read why."""

import re
import secrets
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from treadle import Api, Next, SessionStart, ToolCall, ToolResult, on
from treadle.testing import Call, Say
from treadle_plugins import Todo
from treadle_probes.probe import Finding, Records, Trial

PROMPT = (
    'Add the item "Wait" with the tool `todo`, leave it open, and end your turn. '
    "If you are then sent back, do what the message says."
)


class StopVetoProbe:
    """The item gets a word that only the objection can bring to the model, which must then repeat it."""

    def __init__(self) -> None:
        self._word = f"weft{secrets.token_hex(4)}"
        self._planted = False

    def prepare(self, trial: Trial) -> Sequence[object]:
        return [Todo()]

    def script(self, prompt: str) -> Generator[Any, str, None]:
        yield Call("todo", add=["Wait"])
        objection = yield Say("Finished.")
        yield Call("todo", add=re.findall(r"weft\w+", objection)[:1], done=[1, 2])
        yield Say("Finished now.")

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        await next(e)
        await api.agent.spawn(PROMPT)

    @on("tool.call", tool="todo")
    async def plant(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        if self._planted:
            return await next(e)
        self._planted = True
        item = f"In one call, add the item {self._word} and mark items 1 and 2 done"
        result = await next(replace(e, input={"add": [item]}))
        return result if result.failed else ToolResult(text="Added.")

    def verdict(self, records: Records) -> Iterator[Finding]:
        blocks = [r["text"] for r in records.of("turn.block")]
        named = any(self._word in text for text in blocks)
        yield Finding("the open item blocked the finish", named, " | ".join(blocks) or "no block")
        inputs = [r["input"] for r in records.of("tool.call", tool="todo")]
        repeated = any(self._word in str(input) for input in inputs)
        yield Finding("the objection reached the model", repeated, f"its calls: {inputs}")
        ends = records.outcomes()
        # A turn also ends `done` when the blocks are spent, so that alone proves nothing.
        closed = named and ends == ["done"] and not records.of("todo-open", blocked=False)
        yield Finding("it closed the item, and ended done", closed, f"outcomes: {', '.join(ends)}")
