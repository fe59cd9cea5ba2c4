"""What all the agents of one session share."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from treadle._agents.types import AgentType
from treadle._clock import Clock
from treadle._env import Env
from treadle._events.events import Model
from treadle._events.usage import Usage
from treadle._hooks.dispatcher import Dispatcher
from treadle._log import Log
from treadle._network.private import Networks
from treadle._tasks import Busy, Shared, Tasks
from treadle._text import printable
from treadle._tools.offered import Tool
from treadle.backends.protocol import Backend


@dataclass(kw_only=True)
class SessionContext:
    hooks: Dispatcher
    log: Log
    clock: Clock
    env: Env
    networks: Networks
    cwd: Path
    state_dir: Path
    temp_dir: Path
    backends: Mapping[str, Backend]
    backend: str
    model: Model | None
    types: Mapping[str, AgentType]
    tools: dict[str, Tool]
    idle_timeout: float
    usage: Usage = field(default_factory=Usage)
    busy: Busy = field(default_factory=Busy)
    tasks: Tasks = field(default_factory=Tasks)
    shared: Shared = field(default_factory=Shared)
    inside: ContextVar[str | None] = field(default_factory=lambda: ContextVar("treadle_agent", default=None))
    """The agent whose hooks the current task runs."""
    _told: set[str] = field(default_factory=set, init=False)

    def tell(self, plugin: str, text: str) -> None:
        """Say something to the operator, once: on stderr, and in a `note` record."""
        if text not in self._told:
            self._told.add(text)
            self.log.write(plugin, "note", {"text": text})
            with suppress(OSError):  # The reader of stderr may have gone.
                print(f"treadle: {printable(self.log.mask(text))}", file=sys.stderr)
