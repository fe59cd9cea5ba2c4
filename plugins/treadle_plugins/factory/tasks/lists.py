"""Reading a task list, a Markdown checklist or JSON Lines, and naming its tasks."""

from collections import Counter
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from unicodedata import normalize

from treadle import SetupError, read_text
from treadle_plugins.factory.events import TaskAdd
from treadle_plugins.factory.tasks.checklist import Checklist
from treadle_plugins.factory.tasks.drafts import Refused, check_draft, clean_text
from treadle_plugins.factory.tasks.former_ids import former_ids
from treadle_plugins.factory.tasks.json_lines import read_drafts
from treadle_plugins.factory.tasks.markdown import read_lines

LIMIT = 8 << 20
MAX_NOTES = 50
# Every task repeats its context, so a small file could otherwise make gigabytes of text.
_MAX_TOTAL_TEXT = 8 * LIMIT
_NO_TASKS = 'no tasks. Write lines such as `- [ ] Fix it`, or {"text": "Fix it"}.'


@dataclass(frozen=True)
class Listed:
    draft: TaskAdd
    line: int
    former_id: str | None = None
    """The id that the same box had when a task carried no context."""


@dataclass(frozen=True)
class TaskList:
    entries: list[Listed]
    """The open tasks, in the file's order."""
    notes: list[str]
    """What was left out or guessed, each as `FILE:LINE: why`."""


def read_tasks(path: Path) -> TaskList:
    """A task with no id is named after its text, so that a second import finds it."""
    # An accent has two spellings, and ids need one.
    text = normalize("NFC", read_text(path, limit=LIMIT))
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith('{"')
    return _read_json_lines(path, text) if is_json else _read_checklist(path, text)


def _read_json_lines(path: Path, text: str) -> TaskList:
    seen: Counter[str] = Counter()
    first_with_id: dict[str | None, Listed] = {}
    entries = []
    for number, draft in read_drafts(path, text):
        if draft.task_id is None:
            draft = replace(draft, task_id=_name(draft.text, seen))
        entry = Listed(draft, number)
        _check(path, entry)
        first = first_with_id.setdefault(draft.task_id, entry)
        if clean_text(first.draft.text) != clean_text(draft.text):
            raise Refused(f"{path}:{number}: the id {draft.task_id} is taken, by line {first.line}")
        entries.append(entry)
    if not entries:
        raise SetupError(f"{path}: {_NO_TASKS}")
    return TaskList(entries, [])


def _read_checklist(path: Path, text: str) -> TaskList:
    checklist = Checklist(read_lines(path, text))
    former = former_ids(text)
    notes = checklist.notes
    seen: Counter[str] = Counter()
    entries = []
    total = 0
    for box in checklist.boxes:
        number, words = box.line.number, box.text
        if not words:
            if box.is_open:
                notes.append((number, "left out, as its box has no text"))
            continue
        total += len(words)
        if total > _MAX_TOTAL_TEXT:
            raise SetupError(
                f"{path}:{number}: with their headings and parents, the tasks up to here are longer than "
                f"the limit of {_MAX_TOTAL_TEXT:,} characters. Split the list."
            )
        # Boxes that are not open are counted too, so that ticking one renames none of its twins.
        task_id = _name(words, seen)
        if box.is_open:
            if "\0" in words:
                # It may be in a detail or a heading, and an editor does not show it.
                first = text.count("\n", 0, text.index("\0")) + 1
                raise Refused(
                    f"{path}:{number}: the task's text has a NUL. The file's first is on line {first}."
                )
            entries.append(Listed(TaskAdd(text=words, task_id=task_id), number, former.get(number)))
            _check(path, entries[-1])
    if not seen:
        raise SetupError("\n".join([f"{path}: {_NO_TASKS}", *_worded(path, notes)]))
    return TaskList(entries, _worded(path, notes))


def _name(text: str, seen: Counter[str]) -> str:
    name = f"i{sha256(text.strip().encode(errors='replace')).hexdigest()[:10]}"
    seen[name] += 1
    return name if seen[name] == 1 else f"{name}-{seen[name]}"


def _check(path: Path, entry: Listed) -> None:
    try:
        check_draft(entry.draft)
    except Refused as error:
        raise Refused(f"{path}:{entry.line}: {error}") from None


def _worded(path: Path, notes: list[tuple[int, str]]) -> list[str]:
    notes = sorted(notes)
    worded = [f"{path}:{number}: {why}" for number, why in notes[:MAX_NOTES]]
    if rest := [number for number, _ in notes[MAX_NOTES:]]:
        numbers = ", ".join(map(str, rest[:MAX_NOTES]))
        if len(rest) > MAX_NOTES:
            numbers += f" and others up to {rest[-1]}"
        worded.append(f"{path}:{rest[0]}: {len(rest):,} more left out or guessed, on lines {numbers}")
    return worded
