"""Typed answers: what `spawn(output=...)` asks of the model, and how its reply is read."""

import json
import re
from typing import Any

from treadle._errors import SpawnError, describe
from treadle._tools.validation import listed_faults

MAX_CORRECTIONS = 3
_FENCED = re.compile(r"^[ \t]*```\w*[ \t\r]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)


class BadAnswer(Exception):
    """The reply does not fit the type. The message says why, in words for the model."""


class AnswerFormat:
    def __init__(self, output: Any) -> None:
        import pydantic  # It is slow to import, and most agents give no typed answer.

        try:
            self._adapter = pydantic.TypeAdapter(output)
            schema = json.dumps(self._adapter.json_schema())
        except Exception as error:
            raise SpawnError(
                f"output must be a type that JSON can hold, such as a pydantic model or a dataclass, and "
                f"{output!r:.80} is not: {describe(error).splitlines()[0]}"
            ) from error
        self.instructions = (
            "A program reads your final answer. Whenever you finish, answer with one JSON value and nothing "
            f"else. It must fit this JSON Schema:\n{schema}"
        )

    def parse(self, answer: str) -> Any:
        import pydantic

        try:
            return self._adapter.validate_json(_json_in(answer))
        except pydantic.ValidationError as error:
            raise BadAnswer(f"The answer does not fit its schema ({listed_faults(error)}).") from None


def _json_in(answer: str) -> str:
    """Models often put the value in a code block, or after a sentence. Only the last value counts.

    It must begin a line, or else "this is wrong, since it returns []" would pass for an empty list of faults.
    """
    starts = [found.start() for found in re.finditer(r"(?m)^[ \t]*[{\[]", answer)][:50]
    blocks = _FENCED.findall(answer)
    for candidate in (answer, *(answer[start:] for start in starts), *blocks[-1:]):
        try:
            json.loads(candidate)
        except (ValueError, RecursionError):
            continue
        return str(candidate)
    return str(blocks[-1]) if blocks else answer
