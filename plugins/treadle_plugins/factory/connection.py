"""A session's way to the queue. The factory makes it, and lends it to any plugin that asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treadle import Api, Event, event
from treadle_plugins.factory.events import TaskAdd
from treadle_plugins.factory.options import Options

if TYPE_CHECKING:
    from treadle_plugins.factory.repository import Repository
    from treadle_plugins.factory.store.tasks import Change, TaskStore


@dataclass(frozen=True)
class Connection:
    api: Api
    """The factory's own, so that the records are the factory's whoever gives a command."""
    options: Options
    store: "TaskStore"

    async def add(self, drafts: Sequence[TaskAdd], by: str) -> list[tuple[str, bool]]:
        """Add all or none. Gives each id, and whether it is new."""
        from treadle_plugins.factory.store import filing

        added = await self.store.transact(filing.add, drafts, by)
        for draft, (task_id, is_new) in zip(drafts, added, strict=True):
            if is_new:
                self.api.observe("task-add", taskId=task_id, text=draft.text, after=draft.after, origin=by)
        return added


@dataclass(frozen=True)
class Connected:
    connection: Connection | None = None
    by: str = ""
    """The plugin that asked."""
    repo: "Repository | None" = None
    """The running loop's. It keeps two fetches from racing for one ref."""


@event("factory.connect", result=Connected, acts=True)
class Connect(Event[Connected]):
    pass


def connect(api: Api, options: Options, on_commit: Callable[[], None]) -> Connection:
    """The database is not touched until it is first used."""
    from treadle_plugins.factory.records import record
    from treadle_plugins.factory.store.database import Database
    from treadle_plugins.factory.store.home import Home
    from treadle_plugins.factory.store.tasks import TaskStore

    def committed(changes: Sequence["Change"]) -> None:
        for change in changes:
            record(api, change)
        on_commit()

    database = Database(options.database, Home.of(api.session.cwd, api.session.state_dir))
    if database.url.password:
        api.redact(f":{database.url.password}@")
    return Connection(
        api, options, TaskStore(database, options, lambda: api.clock.now().timestamp(), committed)
    )
