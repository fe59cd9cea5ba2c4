"""Task lists: a Markdown checklist, or JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from textwrap import dedent
from unicodedata import normalize

from treadle import SetupError, read_text
from treadle_plugins.factory.events import TaskAdd

LIMIT = 8 << 20
_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s*\[(\s*|\s*[xX]\s*)\](?!\()\s*(.*)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")


def read_tasks(path: Path) -> list[TaskAdd]:
    """The open tasks of a file. One with no id is named after its text, so a second import finds it."""
    text = normalize("NFC", read_text(path, limit=LIMIT))  # an accent has two spellings, and ids need one
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"')
    found = list(_json_lines(path, text) if is_json else _checklist(text))
    if not found:
        raise SetupError(f'{path}: no tasks. Write lines such as `- [ ] Fix it`, or {{"text": "Fix it"}}.')
    seen: Counter[str] = Counter()
    drafts = []
    for draft, is_open in found:
        if draft.task_id is None:
            name = f"i{sha256(draft.text.strip().encode(errors='replace')).hexdigest()[:10]}"
            seen[name] += 1
            draft = replace(draft, task_id=name if seen[name] == 1 else f"{name}-{seen[name]}")
        if is_open:
            drafts.append(draft)
    return drafts


def _json_lines(path: Path, text: str) -> Iterator[tuple[TaskAdd, bool]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _draft(json.loads(line)), True
            except json.JSONDecodeError as error:
                problem = f"{error.msg}. Each line must be one whole JSON object."
                raise SetupError(f"{path}:{number}: {problem}") from None
            except (ValueError, RecursionError) as error:
                raise SetupError(f"{path}:{number}: {error}") from None


def _draft(entry: object) -> TaskAdd:
    if not isinstance(entry, dict) or not isinstance(entry.get("text"), str) or not entry["text"].strip():
        raise ValueError('each line must be an object with a text, such as {"text": "Fix it"}')
    if strangers := entry.keys() - {"text", "id", "after"}:
        raise ValueError(f"unknown key {min(strangers)[:80]!r}. The keys are text, id and after.")
    task_id, after = entry.get("id"), entry.get("after")
    after = after if isinstance(after, list) else [] if after is None else [after]
    return TaskAdd(
        text=entry["text"], task_id=None if task_id is None else _id(task_id), after=[*map(_id, after)]
    )


def _id(value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError(f"an id is text or a whole number, not {value!r:.80}")
    return str(value)


@dataclass
class _Item:
    indent: int
    is_open: bool
    title: str
    details: list[str] = field(default_factory=list)


def _checklist(text: str) -> Iterator[tuple[TaskAdd, bool]]:
    """Each box is a task. The lines indented beneath it, up to a box of their own, are its details."""
    items: list[_Item] = []
    within: list[_Item] = []
    fence = closer = ""
    for line in text.split("\n"):
        words = line.strip()
        indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        if closer or (not fence and words.startswith("<!--")):
            closer = "" if "-->" in line else "-->"
            continue
        while words and not fence and within and indent <= within[-1].indent:
            within.pop()
        if fence:
            fence = "" if words.startswith(fence) and not words.strip(fence[0]) else fence
        elif opening := _FENCE.match(words):
            fence = opening[0]
        elif box := _ITEM.match(words):
            items.append(_Item(indent, not box[1].strip(), box[2]))
            within.append(items[-1])
            continue
        if within:
            within[-1].details.append(line.rstrip())
    for item in items:
        if whole := "\n".join([item.title, dedent("\n".join(item.details))]).strip():
            yield TaskAdd(text=whole), item.is_open
