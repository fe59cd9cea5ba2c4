"""Questions for the person, as the forms that Claude Code shows for an MCP server."""

import os
import shutil
import textwrap
from pathlib import Path
from tempfile import NamedTemporaryFile

from treadle._events.events import UserAsk
from treadle._interactive.mcp_server import McpServer
from treadle._text import printable

_LINES = 4
"""A form shows no more of its text than this, and cuts each line at the edge of the screen."""


class Dialogs:
    def __init__(self, server: McpServer) -> None:
        self.server = server
        self._width = max(20, shutil.get_terminal_size().columns - 8)

    async def ask(self, e: UserAsk, folder: Path) -> str | None:
        """The person's answer, or None if they close the form. `folder` holds a long question meanwhile."""
        is_approval = e.kind == "approval"
        field = {"type": "string", "title": "Answer", **({"enum": list(e.choices)} if e.choices else {})}
        lines = self._lines(e.question)
        with NamedTemporaryFile("w", encoding="utf-8", dir=folder, prefix="ask-", suffix=".txt") as whole:
            if len(lines) > _LINES:  # A person must be able to read all of what they approve.
                print(*lines, sep="\n", file=whole, flush=True)
                lines[_LINES - 1 :] = [f"[Cut short. Read it all in {os.path.relpath(whole.name)}]"]
            result = await self.server.elicit("\n".join(lines), {} if is_approval else {"answer": field})
        if is_approval:
            return {"accept": "yes", "decline": "no"}.get(result.get("action", ""))
        return (result.get("content") or {}).get("answer") or None

    async def warn(self, text: str) -> None:
        await self.server.elicit("\n".join(self._lines(text)), {})

    def _lines(self, text: str) -> list[str]:
        return [part for line in text.splitlines() for part in textwrap.wrap(printable(line), self._width)]
