"""Where each task's records lie in this machine's log, so that a page reads only its own."""

import os
from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import anyio
import orjson

from treadle.reporting import Record

INTERVAL = 0.25
_BATCH = 1 << 18
"""Bytes that are read before a request gets its turn."""
_CONVERSATION = frozenset(
    ("turn.start", "turn.step", "tool.call", "tool.result", "turn.block", "turn.complete")
) | {"session.send", "session.dropped", "network.deny"}


@dataclass
class Places:
    """Offsets in the file, oldest first."""

    conversation: "array[int]" = field(default_factory=lambda: array("q"))
    gates: "array[int]" = field(default_factory=lambda: array("q"))
    last_call: int | None = None
    """Of the turn that is going on."""


class LogIndex:
    """Owns how far the log has been read. It keeps a number for each record, and none of its text."""

    def __init__(self, path: Path) -> None:
        self.path, self.position = path, 0
        self.is_behind = True
        self._inode = 0
        self._tasks = defaultdict[str, Places](Places)

    def of(self, task_id: str) -> Places:
        return self._tasks.get(task_id) or Places()

    def read(self, offsets: Sequence[int]) -> list[Record]:
        records = []
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                records.append(_parse(file.readline()))
        return [record for record in records if record]

    async def follow(self) -> None:
        while True:
            self.advance()
            await anyio.sleep(0 if self.is_behind else INTERVAL)

    def advance(self) -> None:
        """Take in the next batch of lines."""
        self.is_behind = False
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            found = os.fstat(file.fileno())
            if found.st_ino != self._inode or found.st_size < self.position:
                self._inode, self.position = found.st_ino, 0
                self._tasks.clear()
            self._read_batch(file)

    def _read_batch(self, file: BinaryIO) -> None:
        start = file.seek(self.position)
        for line in file.readlines(_BATCH):
            if not line.endswith(b"\n"):  # Its writer has not finished.
                break
            if b'"labels"' in line or b'"taskIds"' in line:
                self._add(_parse(line))
            self.position += len(line)
        self.is_behind = self.position - start >= _BATCH

    def _add(self, record: Record) -> None:
        labels, name = record.get("labels"), (record.get("plugin"), str(record.get("check")))
        own = [str(labels["task"])] if isinstance(labels, dict) and "task" in labels else []
        if name == ("gate", "gate-end"):
            for task_id in own or record.get("taskIds", ()):
                self._tasks[task_id].gates.append(self.position)
        elif own and name[0] == "engine" and name[1] in _CONVERSATION:
            places = self._tasks[own[0]]
            places.conversation.append(self.position)
            if name[1] == "tool.call":
                places.last_call = self.position
            elif name[1] in ("turn.start", "turn.complete"):
                places.last_call = None


def _parse(line: bytes) -> Record:
    """Empty for a torn line."""
    with suppress(orjson.JSONDecodeError):
        if isinstance(record := orjson.loads(line), dict):
            return record
    return {}
