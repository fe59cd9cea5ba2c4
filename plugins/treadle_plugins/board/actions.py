"""A form of the page, carried out as the command that the command line would give."""

from pathlib import Path
from typing import Any, Literal, assert_never

from pydantic import BaseModel, ValidationError

from treadle_plugins import OperatorCommands, Refused, TaskAdd, operator_session

_Command = Literal[
    "add", "import", "pause", "resume", "approve", "reject", "answer", "allow", "deny",
    "send", "edit", "take", "return", "done", "retry", "cancel",
]  # fmt: skip
_SETTINGS = {"priority", "model", "backend", "review"}


class Form(BaseModel, extra="forbid"):
    """A setting that is None was left as it stood."""

    command: _Command
    id: str = ""
    text: str | None = None
    commit: str = ""
    """The work that was on the screen. With none, no work in review can be approved."""
    since: str = ""
    """The task's, when the person began to type. An answer is for the question that stood then."""
    call: str = ""
    path: str = ""
    after: str | None = None
    labels: str | None = None
    priority: int | None = None
    model: str | None = None
    backend: str | None = None
    review: bool | None = None

    def settings(self) -> dict[str, Any]:
        given = self.model_dump(include=_SETTINGS, exclude_none=True)
        if self.after is not None:
            given["after"] = self.after.replace(",", " ").split()
        if self.labels is not None:
            given["labels"] = [label.strip() for label in self.labels.split(",") if label.strip()]
        return given


async def carry_out(checkout: Path, body: bytes) -> str:
    """Gives what came of it, in words. Raises `Refused`."""
    try:
        form = Form.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"{'.'.join(map(str, first['loc'])) or 'the form'}: {first['msg']}") from None
    notes: list[str] = []

    def keep_note(record: dict[str, Any]) -> None:
        if record["check"] == "note":
            notes.append(record["text"])

    # Each has a session of its own, so that it sees today's settings and target, as a new command would.
    async with operator_session(checkout, sandboxed=form.command == "take", on_record=keep_note) as commands:
        outcome = await _give(commands, form, checkout)
    return "\n".join([outcome, *notes])


async def _give(commands: OperatorCommands, form: Form, checkout: Path) -> str:
    task_id, text = form.id, form.text or ""
    match form.command:
        case "add":
            draft = TaskAdd(text=text, task_id=task_id.strip() or None, **form.settings())
            ((task_id, is_new),) = await commands.add_all([draft])
            return f"Added {task_id}." if is_new else f"{task_id} is there already."
        case "import":
            found = await commands.import_list(checkout / form.path.strip(), **form.settings())
            total = f"{len(found.added):,} added, {len(found.there_already):,} there already."
            return "\n".join([total, *found.notes])
        case "pause":
            await commands.pause()
            return "Paused. Work under way will end, and nothing new starts."
        case "resume":
            await commands.resume()
            return "Resumed."
        case "approve":
            await commands.approve(task_id, commit=form.commit)
            return f"Approved {task_id}."
        case "reject":
            await commands.reject(task_id, text)
            return f"Sent {task_id} back."
        case "answer":
            # Without a call's id, a "yes" to an old question would allow whichever call waits now.
            if (task := await commands.show(task_id, diffstat=False))["calls"]:
                raise Refused(f"{task_id} is not parked any more: a call of its agent waits for approval")
            if task["state"] == "parked" and form.since not in ("", task["since"]):
                raise Refused(f"{task_id} has moved on since you began to type. Read it, and answer again.")
            await commands.answer(task_id, text)
            return f"Answered {task_id}."
        case "allow" | "deny":
            await commands.answer(task_id, "yes" if form.command == "allow" else "no", call=form.call)
            return f"{'Allowed' if form.command == 'allow' else 'Denied'} the call of {task_id}."
        case "send":
            await commands.send(task_id, text)
            return _who_reads(await commands.show(task_id, diffstat=False))
        case "edit":
            await commands.edit(task_id, text=form.text, **form.settings())
            return f"Changed {task_id}."
        case "take":
            (branch,) = await commands.take(task_id)
            return f"{task_id} is yours. To work on it: `git switch {branch}`, and commit there."
        case "return":
            await commands.return_(task_id, text.strip())
            return f"Returned {task_id}."
        case "done":
            await commands.done(task_id)
            return f"Marked {task_id} as done."
        case "retry":
            await commands.retry(task_id)
            return f"Gave {task_id} fresh attempts."
        case "cancel":
            await commands.cancel(task_id)
            return f"Cancelled {task_id}."
    assert_never(form.command)


def _who_reads(task: dict[str, Any]) -> str:
    if task["state"] == "working" and "no-loop" not in task["causes"]:
        return f"Sent to the agent of {task['id']}."
    if task["state"] in ("review", "merging"):
        return f"Kept. An agent reads it only if {task['id']} is sent back."
    return f"Kept for the next agent of {task['id']}."
