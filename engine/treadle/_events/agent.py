"""An agent, as plugins and backends see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from treadle._events.events import Model
from treadle._events.sandbox import Sandbox
from treadle._events.usage import Usage


@dataclass(kw_only=True, eq=False)
class Agent:
    """What an agent was spawned with, and how it stands now. Only the engine changes it."""

    id: str
    status: Literal["running", "idle", "closed"] = "running"
    usage: Usage = field(default_factory=Usage)
    silent_since: datetime | None = None
    """Since when the model has kept the engine waiting. None in tools and hooks, and when idle."""
    temp_dir: Path
    origin: str
    """The plugin that spawned it, or "engine"."""

    prompt: str
    type: str | None
    description: str
    backend: str
    model: Model | None
    cwd: Path
    env: Mapping[str, str]
    slot: Path | None
    sandbox: Sandbox | None
    read_only: bool
    allowed_tools: tuple[str, ...] | None
    instructions: str
    max_turns: int | None
    labels: Mapping[str, Any]
    parent_id: str | None
    resume_from: str | None
    output: Any = None
    chosen_model: str | None = None
    """The name of the model that it would have, when a script stands in for that."""
