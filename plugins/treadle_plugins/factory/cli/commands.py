"""`treadle task`, `factory`, `pause`, `resume` and `status`. `treadle --help` loads this, so it is light."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from treadle_plugins.factory.backlog import Backlog
    from treadle_plugins.factory.store.database import Database

task = typer.Typer(
    help="Add to the factory's queue, and answer, retry or cancel its tasks.", no_args_is_help=True
)
Id = Annotated[str, typer.Argument(metavar="ID")]
Text = Annotated[str, typer.Argument(metavar="TEXT")]


@task.command()
def add(
    text: Text,
    task_id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Name the task.")] = None,
    after: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Hold it until this task has landed. Repeatable.")
    ] = None,
) -> None:
    """Queue a task, and print its id."""
    from treadle_plugins.factory.events import TaskAdd

    with _backlog() as backlog:
        print(backlog.add([TaskAdd(text=text, task_id=task_id, after=after or ())])[0][0])


@task.command("import")
def import_(file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Queue the tasks of a Markdown checklist or a JSON Lines file, and print the ids of the new ones."""
    from treadle_plugins.factory.tasks.lists import read_tasks

    with _backlog() as backlog:
        added = backlog.add(read_tasks(file))
    new = [task_id for task_id, is_new in added if is_new]
    for task_id in new:
        print(task_id)
    typer.echo(f"{len(new)} added, {len(added) - len(new)} there already.", err=True)


@task.command()
def answer(task_id: Id, text: Text) -> None:
    """Let a parked task go on, with this answer and its work so far."""
    with _backlog() as backlog:
        backlog.answer(task_id, text)


@task.command()
def retry(task_id: Id) -> None:
    """Give a parked or cancelled task fresh attempts."""
    with _backlog() as backlog:
        backlog.retry(task_id)


@task.command()
def cancel(task_id: Id) -> None:
    """Take a task off the queue, and end its agent. Its work is saved."""
    with _backlog() as backlog:
        backlog.cancel(task_id)


def factory(
    slots: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many attempts at once.")] = None,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when nothing more can move.")
    ] = False,
) -> None:
    """Work through the queue: give each task to an agent, and merge what passes the gate."""
    import anyio

    with _database() as database:
        from treadle_plugins.factory.cli.foreground import operate

        raise typer.Exit(anyio.run(operate, database, slots, until_idle))


def pause() -> None:
    """Have the factory start nothing new. Work under way ends and merges."""
    with _backlog() as backlog:
        backlog.pause()
    print("Paused. Work under way will end, and nothing new starts until `treadle resume`.")


def resume() -> None:
    """Let the factory go on after a pause."""
    with _backlog() as backlog:
        backlog.resume()
    print("Resumed.")


def status(as_json: Annotated[bool, typer.Option("--json", help="Print a list of objects.")] = False) -> None:
    """Show each task's state, and why it waits."""
    import json

    with _database() as database:
        from treadle_plugins.factory.cli.status import listing, standings

        tasks = standings(database)
    print(json.dumps(tasks) if as_json else listing(tasks))


@contextmanager
def _database() -> Iterator["Database"]:
    from treadle import Config, SetupError, load_plugin, require_extra
    from treadle_plugins.factory.options import Options

    require_extra("factory", "dbos")
    from treadle_plugins.factory.store.database import Database

    config = Config.read()
    if not (config.cwd / ".git").exists():  # or the task would go to a queue that no loop reads
        top = next((folder for folder in config.cwd.parents if (folder / ".git").exists()), None)
        raise SetupError(f"run this in the top folder of a git repository{f', such as {top}' if top else ''}")
    options = load_plugin("factory", config.plugins.get("factory"), cwd=config.cwd)
    assert isinstance(options, Options)
    with closing(Database(options.database, config.cwd / ".treadle")) as database:
        yield database


@contextmanager
def _backlog() -> Iterator["Backlog"]:
    with _database() as database:
        from treadle_plugins.factory.backlog import Backlog

        yield Backlog(database)
