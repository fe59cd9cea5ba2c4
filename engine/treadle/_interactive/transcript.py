"""Follows Claude Code's transcript, for what no hook tells: requests to the model, results, and Esc."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio

from treadle._events.results import ToolResult
from treadle._events.usage import Usage
from treadle.backends.claude.outputs import text_of
from treadle.backends.protocol import Host

Row = dict[str, Any]
_LAG = 1.0
"""Seconds for which a hook waits for the transcript, which Claude Code writes a moment late."""


@dataclass
class _Message:
    """One answer of the model. Each of its blocks is a row."""

    model: str | None
    usage: dict[str, Any] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    reported_output: int | None = None


class Transcript:
    """Owns the place that has been read in one file, and reports each request as a step, once."""

    def __init__(self, host: Host, path: Path, since: datetime) -> None:
        """Rows from before `since` are the history of a conversation that was resumed."""
        self._host, self._path, self._since = host, path, since
        self._offset = 0
        self._messages: dict[str, _Message] = {}
        self._last: _Message | None = None
        self._calls: set[str] = set()
        self._is_answered = False
        self._lock = anyio.Lock()
        self.interrupted_prompt: str | None = None
        """The id of the last prompt whose turn the person cut short."""

    async def read(self, on_result: Callable[[str, ToolResult], None]) -> None:
        async with self._lock:
            for row in self._new_rows():
                self._host.heard()
                match row:
                    case {"type": "assistant", "message": {"id": str(), "content": list()} as message}:
                        await self._take_block(message)
                    case {"type": "user", "message": {"content": content}}:
                        await self._report()
                        self._is_answered = False
                        for block in content if isinstance(content, list) else ():
                            self._take_reply(row, block, on_result)

    async def catch_up(self, call_id: str | None, on_result: Callable[[str, ToolResult], None]) -> None:
        """Report the steps up to the one that makes this call, or with None up to the final answer."""
        deadline = anyio.current_time() + _LAG
        while True:
            await self.read(on_result)
            has_arrived = self._is_answered if call_id is None else call_id in self._calls
            if has_arrived or anyio.current_time() > deadline:
                break
            await anyio.sleep(0.02)
        async with self._lock:
            self._is_answered = False
            await self._report()

    def _new_rows(self) -> Iterator[Row]:
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                try:
                    row = json.loads(line)
                    is_new = datetime.fromisoformat(row["timestamp"]).astimezone(UTC) >= self._since
                except (ValueError, KeyError):
                    continue  # Rows without a time hold the CLI's own bookkeeping.
                if is_new:
                    yield row

    async def _take_block(self, row: Row) -> None:
        if row.get("model") == "<synthetic>":
            return
        message = self._messages.setdefault(row["id"], _Message(row.get("model")))
        if message is not self._last:
            await self._report()
        self._last, message.usage = message, row.get("usage") or {}
        self._is_answered = row.get("stop_reason") not in (None, "tool_use")
        for block in row["content"]:
            message.texts.append(block.get("text", ""))
            if block.get("type") == "tool_use":
                self._calls.add(block["id"])

    def _take_reply(self, row: Row, block: Row, on_result: Callable[[str, ToolResult], None]) -> None:
        if block.get("type") == "tool_result":
            result = ToolResult(text=text_of(block.get("content")), is_error=bool(block.get("is_error")))
            on_result(block["tool_use_id"], result)
        elif block.get("text", "").startswith("[Request interrupted by user"):
            self.interrupted_prompt = row.get("promptId")

    async def _report(self) -> None:
        message, self._last = self._last, None
        if message is None:
            return
        counts = message.usage
        output, reported = counts.get("output_tokens") or 0, message.reported_output
        message.reported_output = output
        if reported is not None:  # Its first call began while the model was still writing.
            self._host.spend(Usage(output_tokens=max(0, output - reported)))
            return
        usage = Usage(
            input_tokens=counts.get("input_tokens") or 0,
            output_tokens=output,
            cache_read_tokens=counts.get("cache_read_input_tokens") or 0,
            cache_write_tokens=counts.get("cache_creation_input_tokens") or 0,
        )
        await self._host.step("".join(message.texts), usage, model=message.model)
