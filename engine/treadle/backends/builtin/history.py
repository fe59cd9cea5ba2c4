"""A conversation with a model's API, kept as JSON lines: a header, and then one message a line."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import orjson
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)

from treadle._events.results import ToolResult
from treadle.backends.protocol import BackendError

FORMAT = 1
_HEADER = orjson.dumps({"format": FORMAT}) + b"\n"
_LOST = ToolResult(text="The session ended during this call. It may or may not have run.", is_error=True)


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        data = path.read_bytes() if path.exists() else b""
        self._size = data.rfind(b"\n") + 1  # A crash may have torn the last line.
        self.messages = self._parse(data[: self._size].splitlines()) if self._size else []

    def tell(self, results: Sequence[ToolResult], texts: Sequence[str]) -> None:
        """Add what the model reads next. An API refuses a history in which a call has no result."""
        last = self.messages[-1] if self.messages else None
        calls = last.tool_calls if isinstance(last, ModelResponse) else []
        parts: list[ModelRequestPart] = [
            ToolReturnPart(
                call.tool_name,
                _encodable(result.message) if result.message.strip() else "(no output)",
                call.tool_call_id,
                outcome="failed" if result.failed else "success",
            )
            for call, result in zip(calls, results or [_LOST] * len(calls), strict=True)
        ]
        self.add(ModelRequest([*parts, *map(_prompt, texts)]))

    def add(self, message: ModelMessage) -> None:
        with self._path.open("ab") as file:
            file.truncate(self._size)
            self._size += file.write((b"" if self._size else _HEADER) + _line(message))
        self.messages.append(message)

    def rewrite(self, messages: list[ModelMessage]) -> None:
        """A crash leaves either the old history or the new."""
        draft = self._path.with_suffix(".new")
        size = draft.write_bytes(_HEADER + b"".join(map(_line, messages)))
        draft.replace(self._path)
        self._size, self.messages = size, messages

    def _parse(self, lines: list[bytes]) -> list[ModelMessage]:
        try:
            if orjson.loads(lines[0])["format"] > FORMAT:
                raise BackendError(f"a newer Treadle wrote {self._path}. Upgrade to open it.")
            messages = ModelMessagesTypeAdapter.validate_json(b"[%b]" % b",".join(lines[1:]))
        except (ValueError, LookupError, TypeError) as error:
            raise BackendError(f"{self._path} is damaged: {error!s:.300}") from None
        # Earlier releases stored blank answers.
        cleaned = (without_blanks(one) if isinstance(one, ModelResponse) else one for one in messages)
        return [message for message in cleaned if message.parts]


def without_blanks(response: ModelResponse) -> ModelResponse:
    """Anthropic refuses a history in which a text is only white space."""
    parts = [part for part in response.parts if not isinstance(part, TextPart) or part.content.strip()]
    return replace(response, parts=parts)


def _line(message: ModelMessage) -> bytes:
    return ModelMessagesTypeAdapter.dump_json([message])[1:-1] + b"\n"


def _prompt(text: str) -> UserPromptPart:
    # An API refuses a blank prompt.
    return UserPromptPart(_encodable(text) if text.strip() else "(no content)")


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
