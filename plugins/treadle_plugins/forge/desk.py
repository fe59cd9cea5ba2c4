"""What the parts of the plugin share while a loop runs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from treadle import Api
from treadle_plugins import PullCommands, PullTask
from treadle_plugins.forge.client import Client
from treadle_plugins.forge.gitea import Gitea
from treadle_plugins.forge.github import GitHub
from treadle_plugins.forge.options import Options
from treadle_plugins.forge.protocol import Adapter, ForgeError

SAME_MOMENT = 2
"""Seconds. A forge tells time in whole ones, so a second change so soon may not show."""


@dataclass(kw_only=True)
class Desk:
    """Owns the connection, and what one poll has found out about people and about its own trouble."""

    api: Api
    options: Options
    client: Client
    forge: Adapter
    factory: PullCommands
    troubles: list[str] = field(default_factory=list)
    _writers: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def open(cls, api: Api, options: Options, token: str) -> Self:
        adapter = Gitea if options.kind == "gitea" else GitHub
        client = Client(api, options, token, adapter.headers)
        return cls(
            api=api, options=options, client=client, forge=adapter(client, options), factory=PullCommands(api)
        )

    @property
    def scope(self) -> str:
        return f"{self.options.site}/{self.options.repo}"

    @property
    def now(self) -> float:
        return self.api.clock.now().timestamp()

    def start_afresh(self) -> None:
        self.troubles, self._writers = [], {}

    async def can_write(self, user: str) -> bool:
        if user not in self._writers:
            self._writers[user] = await self.forge.can_write(user)
        return self._writers[user]

    def stamp(self, updated: datetime) -> str | None:
        """Stands for the state of an issue or a pull request that was just listed, if it safely can."""
        assert self.client.date
        return (
            None if abs((self.client.date - updated).total_seconds()) < SAME_MOMENT else updated.isoformat()
        )

    @contextmanager
    def apart(self, subject: str) -> Iterator[None]:
        """A request that is turned down for one issue or pull request must not hold up the others."""
        try:
            yield
        except ForgeError as error:
            self.troubles.append(f"{subject}: {error}")


def task_id_of(issue: int) -> str:
    return f"issue-{issue}"


def issue_of(task: PullTask) -> int | None:
    """The label tells a task that came from an issue from one that a person gave such an id."""
    found = re.fullmatch(r"issue-(\d+)", task.id)
    return int(found[1]) if found and f"issue={found[1]}" in task.labels else None


def pull_number(link: str) -> int:
    return int(link.rpartition("/")[2])
