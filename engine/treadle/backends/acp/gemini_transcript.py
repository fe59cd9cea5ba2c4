"""Gemini CLI's record of a conversation: the only place where it gives the tokens of each request."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from treadle._events.usage import Usage


class Transcript:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._offsets: dict[Path, int] = {}
        self._seen: set[str] = set()

    def new_requests(self) -> list[tuple[str, Usage, str | None]]:
        """The text, the usage and the model of each request since the last call."""
        requests = []
        for line in self._new_lines():
            with suppress(ValueError, LookupError, TypeError):  # Most lines are about something else.
                message = json.loads(line)
                tokens = message["tokens"]
                usage = Usage(
                    input_tokens=tokens["input"] - tokens["cached"],
                    output_tokens=tokens["output"] + tokens["thoughts"],
                    cache_read_tokens=tokens["cached"],
                )
                if message["id"] not in self._seen:  # A message is written again as its calls proceed.
                    self._seen.add(message["id"])
                    requests.append((str(message["content"]), usage, message.get("model")))
        return requests

    def _new_lines(self) -> Iterator[bytes]:
        for path in filter(Path.is_file, self._state.glob("tmp/*/chats/*.jsonl")):
            with path.open("rb") as file:
                offset = self._offsets.get(path, 0)
                file.seek(offset if offset <= path.stat().st_size else 0)
                while (line := file.readline()).endswith(b"\n"):
                    self._offsets[path] = file.tell()
                    yield line
