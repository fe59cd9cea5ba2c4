"""What a slot holds that will not land, and the words for it."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, assert_never

from treadle_plugins.factory.tasks.reasons import Reason

Kind = Literal[
    "ignored",  # The agent wrote it, and git ignores it.
    "copied",  # The agent wrote to a `copy` file.
    "git-folder",  # It is named `.git`, as a nested repository's history is.
    "unsavable",  # Git cannot read it, or refuses its name.
    "submodule",  # A submodule holds edits, branches or stashes.
    "pointer",  # A fresh clone could not fetch a submodule's commit.
    "lfs",  # A Git LFS pointer has no content.
    "unfinished",  # A rebase, or the like, is half done.
    "conflict",  # A file has the markers of a conflict that the agent met.
    "aside",  # A stash, a branch or a detached commit holds what the folder lacks.
    "behind",  # The agent has gone back to an older commit, so its work undoes some of the target's.
    "secret",  # A file holds a secret value, or the mark that stands for one.
    "secret-message",  # A commit's message holds a secret value.
]
_FOR_THE_AGENT: dict[Kind, str] = {
    "ignored": "If it is part of the work, stage it with `git add -f`.",
    "unfinished": "Finish or abort it, or else the task waits for a person.",
    "aside": "If it is part of the work, bring it into the folder.",
    "behind": "Unless that is the task, move your change onto that commit.",
    "secret": "Delete the file, or take the value or that mark out of it, or else the attempt fails.",
    "secret-message": "Reword it.",
}
_MOST_NAMED = 20


@dataclass(frozen=True)
class LeftOut:
    """Every field is plain text that JSON and a database can hold."""

    kind: Kind
    path: str
    """From the top of the slot, or words for what is no file."""
    place: str = ""
    """The folder that keeps it: the slot, or the repository that has `ref`."""
    ref: str = ""
    detail: str = ""
    """What git said, or where a secret is from."""

    @property
    def needs_person(self) -> bool:
        """Whether the task must wait, because `merged` would not be true."""
        return self.kind in ("unsavable", "submodule", "pointer", "lfs", "unfinished", "conflict")

    @property
    def stops_task(self) -> bool:
        return self.needs_person or self.kind == "secret"


def describe(items: Iterable[LeftOut], reader: Literal["agent", "person"] = "person") -> str:
    lines = [f"- {line}" for line in _lines(items, reader)]
    if reader == "person":
        return "\n".join(["Some of the work cannot land:", *lines])
    opening = "Before you finish: some of what you left will not land."
    closing = "Mend what you can, or finish again to leave it so. You are told this only once."
    return "\n".join([opening, *lines, closing])


def as_reason(items: Sequence[LeftOut]) -> Reason:
    """Why a task waits for a person."""
    return Reason("left-out", describe(items), names=[item.path for item in items[:_MOST_NAMED]])


def as_omission(items: Iterable[LeftOut]) -> Reason | None:
    """What the task goes on without. All else stops it, and so is in its reason."""
    passing = [item for item in items if not item.stops_task]
    lines = "\n".join(_lines(passing, "person"))
    return Reason("omitted", lines, names=[item.path for item in passing[:_MOST_NAMED]]) if passing else None


def describe_ignored(paths: Sequence[str]) -> str:
    """For a task that changed nothing, whose work may have been among these."""
    more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return f"It left only what git ignores: {', '.join(paths[:_MOST_NAMED])}{more}." if paths else ""


def _lines(items: Iterable[LeftOut], reader: Literal["agent", "person"]) -> list[str]:
    """One for each, with the gravest first."""
    ordered = sorted(items, key=lambda item: (not item.stops_task, item.kind != "behind"))
    lines = [f"{item.path}: {_why(item)} {_advice(item, reader)}".rstrip() for item in ordered]
    if (more := len(lines) - _MOST_NAMED) > 0:
        lines[_MOST_NAMED:] = [f"And {more} more, which the log lists under `task-left-out`."]
    return lines


def _why(item: LeftOut) -> str:
    match item.kind:
        case "ignored":
            return "git ignores it."
        case "copied":
            return "it is a copy of the checkout's untracked file, and reaches no commit."
        case "git-folder":
            return "git stores nothing of that name. The files beside it are saved as plain files."
        case "unsavable":
            return f"git cannot read it, or refuses its name. {item.detail}".rstrip()
        case "submodule":
            return "this submodule holds work, which Treadle does not push to the submodule's repository."
        case "pointer":
            return f"a fresh clone could not fetch this submodule's commit. {item.detail}".rstrip()
        case "lfs":
            return "it is a Git LFS pointer whose content is nowhere."
        case "unfinished":
            return "it is half done, so the folder may lack some of the commits."
        case "conflict":
            return "it has conflict markers."
        case "aside":
            return "it is in a stash, on another branch or on none, and the folder lacks its change."
        case "behind":
            return "HEAD is not built on it, so the work undoes some of what the target has."
        case "secret":
            return f"it holds a secret from {item.detail}. What is saved has `[removed secret: ...]` there."
        case "secret-message":
            return f"one holds a secret from {item.detail}, which is taken out of what is saved."
        case _:
            assert_never(item.kind)


def _advice(item: LeftOut, reader: Literal["agent", "person"]) -> str:
    if reader == "agent":
        if item.kind in _FOR_THE_AGENT:
            return _FOR_THE_AGENT[item.kind]
        if item.ref:
            return "If you leave it, it is kept, and the task waits for a person."
        return "If you leave it, the task waits for a person." if item.needs_person else ""
    if item.ref:
        look = shlex.join(["git", "-C", item.place, "log", "-p", item.ref])
        return f"It is kept: see `{look}`. Push what should land to the submodule's repository."
    if item.kind in ("aside", "unfinished"):
        return "The commits are kept in the history of the task's ref."
    if item.place:
        return f"It stays in {item.place} until you delete that folder."
    return ""
