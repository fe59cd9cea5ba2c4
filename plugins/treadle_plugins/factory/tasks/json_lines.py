"""A task list in JSON Lines: one object for each task."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from treadle import SetupError
from treadle_plugins.factory.events import TaskAdd

_KEYS = ("text", "id", "after", "priority", "model", "backend", "labels", "review")


def read_drafts(path: Path, text: str) -> Iterator[tuple[int, TaskAdd]]:
    """Each draft with the number of its line. What its fields hold is for `check_draft` to judge."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield number, _draft(decoder.decode(line))
            except json.JSONDecodeError as error:
                problem = f"{error.msg}. Each line must be one whole JSON object."
                raise SetupError(f"{path}:{number}: {problem}") from None
            except (ValueError, RecursionError) as error:
                raise SetupError(f"{path}:{number}: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry = dict(pairs)
    if len(entry) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:80]!r} is there twice, and one of its values would be lost")
    return entry


def _draft(entry: object) -> TaskAdd:
    if not isinstance(entry, dict) or not isinstance(entry.get("text"), str) or not entry["text"].strip():
        raise ValueError('each line must be an object with a text, such as {"text": "Fix it"}')
    if strangers := entry.keys() - _KEYS:
        raise ValueError(f"unknown key {min(strangers)[:80]!r}. The keys are {', '.join(_KEYS)}.")
    given = {key: value for key, value in entry.items() if value is not None}
    return TaskAdd(
        text=given["text"],
        task_id=_id(given["id"]) if "id" in given else None,
        after=[_id(needed) for needed in _one_or_many(given.get("after", []))],
        priority=_whole(given.get("priority", 0)),
        model=given.get("model"),
        backend=given.get("backend"),
        labels=_one_or_many(given.get("labels", [])),
        review=given.get("review", False),
    )


def _whole(value: Any) -> Any:
    """A table with gaps in a column exports 2 as 2.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _one_or_many(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _id(value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError(f"an id is text or a whole number, not {value!r:.80}")
    return str(value)
