"""Gives each agent a todo list, and reminds it of open items when it tries to finish."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from treadle import (
    Agent,
    AgentCompact,
    AgentStop,
    Api,
    Next,
    Reminder,
    SessionStart,
    SetupError,
    Stop,
    ToolResult,
    TurnComplete,
    TurnStart,
    on,
    tool,
)


@dataclass
class Todo:
    """Gives each agent a todo list, and reminds it of open items when it tries to finish."""

    max_blocks: int = 3

    def __post_init__(self) -> None:
        self._blocks: Counter[str] = Counter()

    @on("session.start")
    async def check_options(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if self.max_blocks < 0:
            raise SetupError(f"todo: max_blocks must be 0 or more, not {self.max_blocks}")
        await next(e)

    @tool
    async def todo(
        self, api: Api, agent: Agent, add: Sequence[str] = (), done: Sequence[int] = ()
    ) -> str | ToolResult:
        """Keep your todo list: `add` new items, and mark items `done` by their numbers.

        Returns the list. You should not finish while an item is open.
        """
        items = api.store.get(agent.id, []) + [
            {"text": " ".join(text.split()), "done": False} for text in add
        ]
        if not all(item["text"] for item in items):
            return ToolResult(text="An item is empty. Nothing was changed.", is_error=True)
        for number in done:
            if not 1 <= number <= len(items):
                return ToolResult(text=f"There is no item {number}. Nothing was changed.", is_error=True)
            items[number - 1]["done"] = True
        api.store.set(agent.id, items)
        return "\n".join(_lines(items, (True, False))) or "The list is empty."

    @on("turn.start")
    async def carry_on(self, api: Api, e: TurnStart, next: Next[TurnStart, None]) -> None:
        earlier = api.agent.get(e.agent_id).resume_from
        if earlier and not api.store.get(e.agent_id, []) and (items := api.store.get(earlier, [])):
            api.store.set(e.agent_id, items)
        await next(e)

    @on("agent.compact")
    async def recall(self, api: Api, e: AgentCompact, next: Next[AgentCompact, Reminder]) -> Reminder:
        reminder = await next(e)
        if lines := _lines(api.store.get(e.agent_id, []), (False,)):
            return reminder.adding("\n".join(["These items of your todo list are open:", *lines]))
        return reminder

    @on("agent.stop")
    async def remind(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        stop = await next(e)  # first, so that an agent with a question is not sent back
        items = api.store.get(e.agent_id, [])
        if not stop.allows or all(item["done"] for item in items):
            return stop
        blocked = self._blocks[e.agent_id] < self.max_blocks
        texts = [item["text"] for item in items if not item["done"]]
        api.observe("todo-open", agentId=e.agent_id, items=texts, blocked=blocked)
        if not blocked:
            return stop
        self._blocks[e.agent_id] += 1
        head = "These items of your todo list are open. Do them, and mark them done:"
        return Stop(block="\n".join([head, *_lines(items, (False,))]))

    @on("turn.complete")
    async def forget(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        self._blocks.pop(e.agent_id, None)
        await next(e)


def _lines(items: list[dict[str, Any]], states: tuple[bool, ...]) -> list[str]:
    return [
        f"{number}. [{'x' if item['done'] else ' '}] {item['text']}"
        for number, item in enumerate(items, 1)
        if item["done"] in states
    ]
