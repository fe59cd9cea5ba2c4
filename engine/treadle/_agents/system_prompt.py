"""One agent's system prompt."""

from treadle._agents.answers import AnswerFormat
from treadle._agents.context import SessionContext
from treadle._agents.instructions import repository_instructions
from treadle._agents.screen import Screen
from treadle._events.agent import Agent


class SystemPrompt:
    """Owns the last version that passed `model.read`, because backends ask for it where they cannot wait."""

    def __init__(self, context: SessionContext, agent: Agent, screen: Screen) -> None:
        self.answer_format = None if agent.output is None else AnswerFormat(agent.output)
        self._agent, self._screen = agent, screen
        self._of_type = context.types[agent.type].prompt if agent.type else ""
        self._unscreened: str | None = None
        self._screened = ""

    def text(self) -> str:
        return self._screened if self._screen.listeners else self._compose()

    async def refresh(self) -> None:
        """Let hooks read it if it has changed. Raises `HookError` if one of them fails."""
        if self._screen.listeners and (text := self._compose()) != self._unscreened:
            self._screened = await self._screen.text(text, "instructions")
            self._unscreened = text

    def _compose(self) -> str:
        parts = [self._of_type, self._agent.instructions, *repository_instructions(self._agent)]
        if self.answer_format:
            parts.append(self.answer_format.instructions)
        return "\n\n".join(filter(None, parts))
