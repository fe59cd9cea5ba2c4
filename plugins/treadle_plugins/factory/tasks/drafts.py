"""What a task must be like to be stored. A draft is a task that has not been filed yet."""

import re
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from treadle import TreadleError
from treadle_plugins.factory.events import TaskAdd

__all__ = [
    "Refused",
    "check_draft",
    "check_labels",
    "check_name",
    "check_priority",
    "check_text",
    "clean_text",
    "refuse_cycles",
    "storable",
]

MAX_TEXT = 100_000
MAX_NAME = 200
MAX_LABEL = 100
MAX_LABELS = 50
# Every database stores these in its plain integer column.
_PRIORITIES = range(-(2**31), 2**31)
# An id becomes part of a ref's name.
_ID = re.compile(r"(?=.{1,64}\Z)[A-Za-z0-9][\w-]*(\.[\w-]+)*(?<!\.lock)", re.ASCII)


class Refused(TreadleError):
    """Why the queue was left as it was."""


def storable(text: str) -> str:
    """`text` without what a database or a git message cannot hold: NUL and lone surrogates."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def clean_text(text: str) -> str:
    """A task's text as it is stored and compared."""
    return text.replace("\r\n", "\n").strip()


def check_draft(draft: TaskAdd) -> None:
    """Types are checked too, because a draft may come from a file or from a plugin with no type checker."""
    check_text(draft.text, "task's text")
    if draft.task_id is not None and not (isinstance(draft.task_id, str) and _ID.fullmatch(draft.task_id)):
        raise Refused(
            f"{_shown(draft.task_id)} cannot be an id: use up to 64 letters, digits, '-' and '_', with "
            "single dots between them, and begin with a letter or a digit"
        )
    for needed in draft.after:
        if not isinstance(needed, str):
            raise Refused(f"`after` takes ids as text, not {_shown(needed)}")
    check_priority(draft.priority)
    if draft.model is not None:
        check_name(draft.model, "model")
    if draft.backend is not None:
        check_name(draft.backend, "backend")
    check_labels(draft.labels)
    if not isinstance(draft.review, bool):
        raise Refused(f"`review` is true or false, not {_shown(draft.review)}")


def check_text(text: str, what: str) -> None:
    if not isinstance(text, str):
        raise Refused(f"the {what} must be text, not {_shown(text)}")
    if len(text) > MAX_TEXT:
        raise Refused(f"the {what} is longer than the limit of {MAX_TEXT:,} characters")
    if not text.strip():
        raise Refused(f"the {what} is empty")
    if storable(text) != text:
        raise Refused(f"the {what} has a NUL, or bytes that are not UTF-8")


def check_priority(priority: int) -> None:
    if not isinstance(priority, int) or isinstance(priority, bool):
        raise Refused(f"a priority is a whole number, not {_shown(priority)}")
    if not _PRIORITIES[0] <= priority <= _PRIORITIES[-1]:
        raise Refused(f"a priority lies between {_PRIORITIES[0]:,} and {_PRIORITIES[-1]:,}")


def check_name(value: str, what: str) -> None:
    """For the name of a model or a backend."""
    _check_one_line(value, what, MAX_NAME)


def check_labels(labels: Sequence[str]) -> None:
    if isinstance(labels, str):
        raise Refused(f"labels come as a list, not as the text {_shown(labels)}")
    if len(labels) > MAX_LABELS:
        raise Refused(f"a task has at most {MAX_LABELS} labels, not {len(labels):,}")
    for label in labels:
        _check_one_line(label, "label", MAX_LABEL)


def refuse_cycles(after: Mapping[str, Collection[str]]) -> None:
    """`after` maps an id to the ids that it comes after."""
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        # The sorter lists the first id again at the end.
        ids = [task_id[:64] for task_id in reversed(error.args[1])]
        if len(ids) <= 7:
            raise Refused(f"a cycle: {' after '.join(ids)}") from None
        ends = " after ".join([*ids[:3], "...", *ids[-2:]])
        raise Refused(f"a cycle: {ends} ({len(ids) - 1:,} tasks)") from None


def _check_one_line(value: object, what: str, limit: int) -> None:
    if not (isinstance(value, str) and value.strip() and len(value) <= limit and value.isprintable()):
        raise Refused(
            f"{_shown(value)} cannot be a {what}: use 1 to {limit} printable characters on one line"
        )


def _shown(value: object) -> str:
    return repr(value[:80]) if isinstance(value, str) else f"{value!r:.80}"
