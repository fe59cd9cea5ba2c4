"""Passing text through `model.read` on its way to a model."""

from dataclasses import replace
from functools import partial

from treadle._errors import HookError, TreadleError
from treadle._events.events import ModelRead, ReadKind, ToolCall
from treadle._events.results import Shown, ToolResult
from treadle._hooks.dispatcher import Dispatcher
from treadle._tools.spec import BeforeCut

WITHHELD = "[This text is withheld, because a hook that had to read it first failed. Tell the operator.]"
"""It leaves the cause to the log, because an error may quote the text that the hook was given."""


class Screen:
    """Raises `model.read` for one agent. When no hook listens, it hands every text straight back."""

    def __init__(self, hooks: Dispatcher, agent_id: str | None, origin: str = "engine") -> None:
        self.listeners = hooks.listeners(ModelRead)
        self._hooks, self._agent_id, self._origin = hooks, agent_id, origin

    async def text(self, text: str, kind: ReadKind, *, tool: str | None = None, uncut: bool = False) -> str:
        """The text as the model may read it. Raises `HookError` if a hook fails."""
        if not self.listeners:
            return text
        e = ModelRead(agent_id=self._agent_id, text=text, kind=kind, tool=tool, uncut=uncut)
        shown: Shown = await self._hooks.emit(e, _show, self._origin)
        return shown.text

    async def text_or_notice(
        self, text: str, kind: ReadKind, *, tool: str | None = None, uncut: bool = False
    ) -> str:
        """Like `text`, but a hook's failure gives a notice in place of the text."""
        try:
            return await self.text(text, kind, tool=tool, uncut=uncut)
        except HookError:
            return WITHHELD

    async def result(self, result: ToolResult, tool: str) -> ToolResult:
        if not self.listeners:
            return result
        if result.deny is not None:
            return replace(result, deny=await self.text_or_notice(result.deny, "denial", tool=tool))
        return replace(result, text=await self.text_or_notice(result.text, "result", tool=tool))

    def before_cut(self, call: ToolCall) -> BeforeCut | None:
        return partial(self._uncut, call.tool) if self.listeners else None

    async def _uncut(self, tool: str, text: str) -> str:
        try:
            return await self.text(text, "result", tool=tool, uncut=True)
        except HookError:
            raise TreadleError(WITHHELD) from None


async def _show(e: ModelRead) -> Shown:
    return Shown(text=e.text)
