"""What a command needs before it can act: the checkout's settings, its database, and a short session."""

import getpass
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, TypeVar

import anyio

from treadle import Config, Engine, SetupError, load_plugin, require_extra
from treadle_plugins.factory.options import Options

if TYPE_CHECKING:
    from treadle_plugins.factory.operator.commands import OperatorCommands
    from treadle_plugins.factory.store.database import Database

T = TypeVar("T")


@contextmanager
def opened_database() -> Iterator["Database"]:
    """For a command that only reads. It needs no session, and writes no record."""
    config, options = _settings()
    from treadle_plugins.factory.store.database import Database
    from treadle_plugins.factory.store.home import Home

    with closing(Database(options.database, Home.of(config.cwd, config.cwd / ".treadle"))) as database:
        database.open()
        yield database


def operate(act: Callable[["OperatorCommands"], Awaitable[T]], *, sandboxed: bool = False) -> T:
    """Run `act` in a session with the factory and none of the user's plugins, which might start work."""
    config, factory = _settings()
    from treadle_plugins.factory.operator.commands import OperatorCommands
    from treadle_plugins.slot_guard.secrets import redact_secrets

    plugins: list[object] = [factory]
    if sandboxed:
        plugins.insert(0, load_plugin("slot-guard", config.plugins.get("slot-guard"), cwd=config.cwd))

    async def run() -> T:
        async with Engine(plugins, run_dir=config.cwd / ".treadle", cwd=config.cwd, announce=False) as engine:
            redact_secrets(engine.api)
            return await act(OperatorCommands(engine.api, by=_login()))

    # A database that is away is then named once, and not by the session and the command in turn.
    with opened_database():
        return anyio.run(run)


def _settings() -> tuple[Config, Options]:
    require_extra("factory", "dbos")
    config = Config.read()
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
