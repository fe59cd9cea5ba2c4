"""What a command needs before it can act: the checkout's settings, its database, and a short session."""

import getpass
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from treadle import Config, Engine, SetupError, load_plugin, require_extra
from treadle_plugins.factory.cli.task_branch import checkout_for
from treadle_plugins.factory.options import Options

if TYPE_CHECKING:
    from treadle_plugins.factory.operator.commands import OperatorCommands
    from treadle_plugins.factory.store.database import Database

T = TypeVar("T")


@asynccontextmanager
async def operator_session(
    checkout: Path | None = None,
    *,
    sandboxed: bool = False,
    on_record: Callable[[dict[str, Any]], None] | None = None,
) -> AsyncIterator["OperatorCommands"]:
    """The commands for a checkout's queue, given in the name of the user who is logged in.

    The session has the factory and none of the user's plugins, which might start work. `sandboxed` adds
    `slot-guard`, which `take` needs to save the slot of a loop that has died.
    """
    config, factory = _settings(checkout)
    from treadle_plugins.factory.operator.commands import OperatorCommands
    from treadle_plugins.slot_guard.secrets import redact_secrets

    plugins: list[object] = [factory]
    if "forge" in config.plugins:  # With no loop, all that it does is sign git in.
        plugins.insert(0, load_plugin("forge", config.plugins["forge"], cwd=config.cwd))
    if sandboxed:
        plugins.insert(0, load_plugin("slot-guard", config.plugins.get("slot-guard"), cwd=config.cwd))
    # A database that is away is then named once, and not by the session and the command in turn.
    with closing(_database(config, factory)) as database:
        await anyio.to_thread.run_sync(database.open)
    run_dir = config.cwd / ".treadle"
    async with Engine(
        plugins, run_dir=run_dir, cwd=config.cwd, on_record=on_record, announce=False
    ) as engine:
        redact_secrets(engine.api)
        yield OperatorCommands(engine.api, by=_login())


def operate(act: Callable[["OperatorCommands"], Awaitable[T]], *, sandboxed: bool = False) -> T:
    async def run() -> T:
        async with operator_session(sandboxed=sandboxed) as commands:
            return await act(commands)

    return anyio.run(run)


@contextmanager
def opened_database() -> Iterator["Database"]:
    """For a command that only reads. It needs no session, and writes no record."""
    with closing(_database(*_settings())) as database:
        database.open()
        yield database


def has_queue(checkout: Path) -> bool:
    """Whether there is one that opens without being made or upgraded."""
    with closing(_database(*_settings(checkout))) as database:
        return database.is_current()


def _database(config: Config, options: Options) -> "Database":
    from treadle_plugins.factory.store.database import Database
    from treadle_plugins.factory.store.home import Home

    return Database(options.database, Home.of(config.cwd, config.cwd / ".treadle"))


def _settings(checkout: Path | None = None) -> tuple[Config, Options]:
    require_extra("factory", "dbos")
    config = Config.read(checkout_for(checkout or Path()))
    if not (config.cwd / ".git").exists():  # Or the task would go to a queue that no loop reads.
        top = next((folder for folder in config.cwd.parents if (folder / ".git").exists()), None)
        raise SetupError(f"run this in the top folder of a git repository{f', such as {top}' if top else ''}")
    options = load_plugin("factory", config.plugins.get("factory"), cwd=config.cwd)
    assert isinstance(options, Options)
    return config, options


def _login() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return "operator"
