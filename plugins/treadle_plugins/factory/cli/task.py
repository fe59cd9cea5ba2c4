"""`treadle task`. `treadle --help` loads this, so it is light."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from treadle_plugins import OperatorCommands

T = TypeVar("T")

task = typer.Typer(
    help="Add to the factory's queue, and review, steer or take over its tasks.", no_args_is_help=True
)
Ids = Annotated[list[str], typer.Argument(metavar="ID...")]
Text = Annotated[str, typer.Argument(metavar="TEXT")]
After = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Hold it until this task has landed. Repeatable.")
]
Priority = Annotated[int | None, typer.Option(metavar="N", help="Higher starts first. The default is 0.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="Its agents' model.")]
Backend = Annotated[str | None, typer.Option(metavar="NAME", help="Its agents' backend.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="LABEL", help="A word, or KEY=VALUE. Repeatable.")
]
Review = Annotated[bool, typer.Option("--review", help="Its work waits for your approval.")]


@task.command()
def add(
    text: Text,
    task_id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Name the task.")] = None,
    after: After = None,
    priority: Priority = None,
    model: Model = None,
    backend: Backend = None,
    labels: Labels = None,
    review: Review = False,
) -> None:
    """Queue a task, and print its id."""
    from treadle_plugins import TaskAdd

    settings = _settings(priority, model, backend, labels, review)
    draft = TaskAdd(text=text, task_id=task_id, after=after or (), **settings)
    print(_operate(lambda commands: commands.add_all([draft]))[0][0])


@task.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    priority: Priority = None,
    model: Model = None,
    backend: Backend = None,
    labels: Labels = None,
    review: Review = False,
) -> None:
    """Queue the tasks of a Markdown checklist or a JSON Lines file, and print the ids of the new ones."""
    settings = _settings(priority, model, backend, labels, review)
    imported = _operate(lambda commands: commands.import_list(file, **settings))
    for task_id in imported.added:
        print(task_id)
    _say(*imported.notes, f"{len(imported.added)} added, {len(imported.there_already)} there already.")


@task.command()
def show(ids: Ids, as_json: Annotated[bool, typer.Option("--json", help="Print an object.")] = False) -> None:
    """Show a task's text, state, change, cost and history, and what to do next."""
    import json

    async def read(commands: "OperatorCommands") -> list[dict[str, Any]]:
        return [await commands.show(task_id) for task_id in ids]

    found = _operate(read)
    if as_json:
        print(json.dumps(found if len(ids) > 1 else found[0]))
    else:
        from treadle_plugins.factory.cli.listing import page

        print("\n\n".join(map(page, found)))


@task.command()
def diff(
    ids: Ids, stat: Annotated[bool, typer.Option("--stat", help="Only name the files.")] = False
) -> None:
    """Show a task's change."""

    async def read(commands: "OperatorCommands") -> list[str]:
        return [await commands.diff(task_id, stat=stat) for task_id in ids]

    changes = _operate(read)
    from treadle_plugins.factory.cli.listing import coloured

    for task_id, change in zip(ids, changes, strict=True):
        if len(ids) > 1:
            typer.secho(f"Task {task_id}", bold=True)
        typer.echo(coloured(change), nl=False)


@task.command()
def approve(
    ids: Ids,
    commit: Annotated[
        str | None, typer.Option(metavar="SHA", help="Refuse unless its work is still this commit.")
    ] = None,
) -> None:
    """Let a task in review land, or one that an agent filed start."""
    _change(ids, lambda commands: commands.approve(ids, commit=commit))


@task.command()
def reject(ids: Ids, text: Text) -> None:
    """Send a task in review back to an agent, with this text. That is no failed attempt."""

    async def act(commands: "OperatorCommands") -> None:
        await _refuse_id_as_text(commands, text)
        await commands.reject(ids, text)

    _change(ids, act)


@task.command()
def send(ids: Ids, text: Text) -> None:
    """Say something to a task's agent: the one that runs, or else the next."""

    async def act(commands: "OperatorCommands") -> list[dict[str, Any]]:
        await _refuse_id_as_text(commands, text)
        await commands.send(ids, text)
        return await commands.status(ids)

    for found in _operate(act):
        if found["state"] == "working" and "no-loop" not in found["causes"]:
            _say(f"Sent to the agent of {found['id']}.")
        elif found["state"] in ("review", "merging"):
            _say(f"{_stands(found)}, so an agent reads this only if the task is sent back.")
        else:
            _say(f"{_stands(found)}. Its next agent will read this.")


@task.command()
def answer(
    ids: Ids,
    text: Text,
    call: Annotated[
        str | None, typer.Option("--call", metavar="CALL", help="Which call, if several wait.")
    ] = None,
) -> None:
    """Let a parked task go on with this answer, or say yes or no to a call that waits for approval."""

    async def act(commands: "OperatorCommands") -> None:
        await commands.answer(ids, text, call=call)
        if await _is_id(commands, text):  # It may answer "Which task?", so it is not refused.
            _say(f"The answer was {text}, which is also a task's id. To add to it, use `treadle task send`.")

    _change(ids, act)


@task.command()
def edit(
    ids: Ids,
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT", help="Its new text.")] = None,
    after: After = None,
    priority: Priority = None,
    model: Model = None,
    backend: Backend = None,
    labels: Labels = None,
    review: Annotated[bool | None, typer.Option(help="Whether its work waits for your approval.")] = None,
) -> None:
    """Change a task. --after and --label replace the old values, and an empty value clears any option."""
    changes: dict[str, Any] = {"text": text, "priority": priority, "model": model, "backend": backend}
    changes["after"] = [*filter(None, after)] if after else None
    changes["labels"] = [*filter(None, labels)] if labels else None
    _change(ids, lambda commands: commands.edit(ids, review=review, **changes))


@task.command()
def take(ids: Ids) -> None:
    """End a task's agent, and put its work on the branch treadle/ID for you. Nothing is checked out."""

    async def act(commands: "OperatorCommands") -> list[tuple[str, dict[str, Any]]]:
        branches = await commands.take(ids)
        found = {one["id"]: one for one in await commands.status(ids)}
        return [
            (branch, found[task_id]) for branch, task_id in zip(branches, dict.fromkeys(ids), strict=True)
        ]

    # If its loop has died, this command saves the slot, which takes the sandbox.
    for branch, taken in _operate(act, sandboxed=True):
        print(branch)
        _say(f"To work on it: `git switch {branch}`, and commit there.", *taken["reason"].splitlines()[1:])


@task.command("return")
def return_(words: Annotated[list[str], typer.Argument(metavar="ID... [TEXT]")]) -> None:
    """Go on from the branch of a task that you took. An agent runs only if its gate fails, or with a text."""

    async def act(commands: "OperatorCommands") -> None:
        text = "" if len(words) == 1 or await _is_id(commands, words[-1]) else words.pop()
        await commands.return_(words, text)
        if text:
            _say(f"An agent will go on, with the text: {text}")

    _change(words, act)


@task.command()
def done(ids: Ids) -> None:
    """Mark a task as done by other means, which frees the tasks that come after it."""
    _change(ids, lambda commands: commands.done(ids))


@task.command()
def retry(ids: Ids) -> None:
    """Give a parked or cancelled task fresh attempts."""
    _change(ids, lambda commands: commands.retry(ids))


@task.command()
def cancel(ids: Ids) -> None:
    """Take a task off the queue, and end its agent. Its work is saved."""
    _change(ids, lambda commands: commands.cancel(ids))


def _operate(act: Callable[["OperatorCommands"], Awaitable[T]], *, sandboxed: bool = False) -> T:
    from treadle_plugins.factory.cli.session import operate

    return operate(act, sandboxed=sandboxed)


def _change(ids: list[str], act: Callable[["OperatorCommands"], Awaitable[None]]) -> None:
    """Give a command, and say how its tasks stand now."""

    async def act_and_look(commands: "OperatorCommands") -> list[dict[str, Any]]:
        await act(commands)
        return await commands.status(ids)

    found = _operate(act_and_look)
    _say(*(f"{_stands(one)}." for one in found))
    if any("no-loop" in one["causes"] for one in found):
        _say("No loop is running. Start one with `treadle factory`.")


def _settings(
    priority: int | None, model: str | None, backend: str | None, labels: list[str] | None, review: bool
) -> dict[str, Any]:
    return {
        "priority": priority or 0,
        "model": model,
        "backend": backend,
        "labels": labels or (),
        "review": review,
    }


async def _is_id(commands: "OperatorCommands", word: str) -> bool:
    from treadle_plugins import Refused

    try:
        return bool(await commands.status(word))
    except Refused:
        return False


async def _refuse_id_as_text(commands: "OperatorCommands", text: str) -> None:
    from treadle_plugins import Refused

    if await _is_id(commands, text):
        raise Refused(f"{text} is a task's id. After the ids, give the text for the agent.")


def _stands(task: dict[str, Any]) -> str:
    from treadle_plugins.factory.tasks.wording import standing_word

    return f"{task['id']} is {standing_word(task['state'])}"


def _say(*lines: str) -> None:
    from treadle import printable

    typer.echo(printable("\n".join(lines)), err=True)
