"""Reading a log, one line at a time."""

import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from treadle._errors import SetupError
from treadle.reporting import Record as Record

LINE_LIMIT = 16 << 20
FAILURES = frozenset({"hook.error", "timer.error", "plugin.error", "tool.error", "backend.error"})
"""The engine's records of code that broke."""
# This many damaged lines are named, and the rest are only counted.
_MAX_NAMED_LINES = 10
_POLL_SECONDS = 0.1


def locate(path: Path | None) -> Path:
    """The log that a person means by a file, a run folder, a working folder or nothing."""
    path = path or Path(".treadle")
    places = [path / "log.jsonl", path / ".treadle" / "log.jsonl"] if path.is_dir() else [path]
    for place in places:
        if place.exists():
            return place
    raise SetupError(f"there is no log at {path}. Name a run's folder, or its log.jsonl.")


def tasks_of(record: Record) -> list[str]:
    """The task that a record or its agent is about, or the several of a batch."""
    labels, batch = record.get("labels"), record.get("taskIds")
    task = record.get("taskId") or (labels.get("task") if isinstance(labels, dict) else None)
    return [str(one) for one in (batch if isinstance(batch, list) else [task]) if one is not None]


class Reader:
    """The records of a log. A line that is not one is named on stderr, counted and passed over."""

    def __init__(self, path: Path, *, follow: bool = False) -> None:
        self.path = path
        self.damaged = 0
        self._follow = follow

    def __iter__(self) -> Iterator[Record]:
        found = False
        for number, line in self._lines():
            if record := _parse(line):
                found = True
                yield record
            elif line.strip():
                self._pass_over(number, line)
        if self.damaged and not found:
            raise SetupError(f"{self.path} holds no records. A log is UTF-8, with one JSON object a line.")
        if self.damaged > _MAX_NAMED_LINES:
            _warn(f"{self.path}: skipped {self.damaged:,} lines in all")

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        while True:
            with self.path.open("rb") as file:
                yield from enumerate(self._split(file), 1)
            if not self._follow:
                return
            _warn(f"{self.path} was replaced or cut: reading it from its start")

    def _split(self, file: BinaryIO) -> Iterator[bytes]:
        line = b""
        while True:
            piece = file.readline(LINE_LIMIT)
            # This keeps just enough to tell that a line is too long.
            if len(line) <= LINE_LIMIT:
                line += piece
            if piece.endswith(b"\n"):
                yield line
                line = b""
            elif not piece and not (self._follow and self._wait(file)):
                yield line
                return

    def _wait(self, file: BinaryIO) -> bool:
        """Give the writer time, also to finish a line. False once `file` is not the log any more."""
        sys.stdout.flush()
        time.sleep(_POLL_SECONDS)
        try:
            now = self.path.stat()
        except FileNotFoundError:
            return True
        return os.path.samestat(now, os.fstat(file.fileno())) and (
            not file.seekable() or now.st_size >= file.tell()
        )

    def _pass_over(self, number: int, line: bytes) -> None:
        self.damaged += 1
        if self.damaged <= _MAX_NAMED_LINES:
            why = f"longer than {LINE_LIMIT >> 20} MB" if len(line) > LINE_LIMIT else "torn, or not a record"
            _warn(f"{self.path}:{number}: skipped a line that is {why}")


def _parse(line: bytes) -> Record | None:
    if len(line) > LINE_LIMIT:
        return None
    try:
        # orjson would round an integer past 64 bits.
        record = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    whole = isinstance(record, dict) and all(
        type(record.get(key)) is str for key in ("at", "plugin", "check")
    )
    return record if whole else None


def _warn(message: str) -> None:
    sys.stdout.flush()
    print(f"treadle: {message}", file=sys.stderr)
