"""A conversation with a model's API, kept as JSON lines: a header, and then one message a line."""

from collections.abc import Sequence
from pathlib import Path

import orjson
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)

from treadle._events.results import ToolResult
from treadle.backends.protocol import BackendError

FORMAT = 1
_LOST = ToolResult(text="The session ended during this call. It may or may not have run.", is_error=True)


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        data = path.read_bytes() if path.exists() else b""
        self._size = data.rfind(b"\n") + 1  # a crash may have torn the last line
        self.messages = self._parse(data[: self._size].splitlines()) if self._size else []

    def tell(self, results: Sequence[ToolResult], texts: Sequence[str]) -> None:
        """Add what the model reads next. An API refuses a history in which a call has no result."""
        last = self.messages[-1] if self.messages else None
        calls = last.tool_calls if isinstance(last, ModelResponse) else []
        parts: list[ModelRequestPart] = [
            ToolReturnPart(
                call.tool_name,
                _encodable(result.message),
                call.tool_call_id,
                outcome="failed" if result.failed else "success",
            )
            for call, result in zip(calls, results or [_LOST] * len(calls), strict=True)
        ]
        self.add(ModelRequest([*parts, *map(_prompt, texts)]))

    def add(self, message: ModelMessage) -> None:
        header = b"" if self._size else orjson.dumps({"format": FORMAT}) + b"\n"
        with self._path.open("ab") as file:
            file.truncate(self._size)
            self._size += file.write(header + ModelMessagesTypeAdapter.dump_json([message])[1:-1] + b"\n")
        self.messages.append(message)

    def _parse(self, lines: list[bytes]) -> list[ModelMessage]:
        try:
            if orjson.loads(lines[0])["format"] > FORMAT:
                raise BackendError(f"a newer Treadle wrote {self._path}. Upgrade to open it.")
            return ModelMessagesTypeAdapter.validate_json(b"[%b]" % b",".join(lines[1:]))
        except (ValueError, LookupError, TypeError) as error:
            raise BackendError(f"{self._path} is damaged: {error!s:.300}") from None


def _prompt(text: str) -> UserPromptPart:
    return UserPromptPart(_encodable(text) if text.strip() else "(no content)")  # an API refuses a blank one


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
