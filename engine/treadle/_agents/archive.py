"""What is kept of an agent, so that a later run can carry its conversation on."""

import json
import re
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treadle._errors import SpawnError
from treadle._events.agent import Agent

FORMAT = 1
SEALED = "its conversation holds a result that a hook on model.read would not let the model read"


@dataclass(frozen=True)
class StoredAgent:
    """An agent whose conversation is kept."""

    id: str
    slot: Path | None
    labels: Mapping[str, Any] = field(default_factory=dict)


def home_of(state_dir: Path, agent_id: str) -> Path:
    return state_dir / "agents" / agent_id / "home"


def save(state_dir: Path, agent: Agent) -> None:
    home = home_of(state_dir, agent.id)
    if agent.resume_from is not None and is_sealed(home_of(state_dir, agent.resume_from)):
        raise SpawnError(f"cannot resume {agent.resume_from}: {SEALED}")
    home.parent.mkdir(mode=0o700, parents=True)
    if agent.resume_from is None:
        home.mkdir(mode=0o700)
    else:
        shutil.copytree(home_of(state_dir, agent.resume_from), home, symlinks=True, ignore=_special_files)
    spawned_with = {
        "backend": agent.backend,
        "type": agent.type,
        "cwd": agent.cwd,
        "slot": agent.slot,
        "read_only": agent.read_only,
        "allowed_tools": agent.allowed_tools,
        "instructions": agent.instructions,
    }
    saved = {"format": FORMAT, "labels": dict(agent.labels), **spawned_with}
    (home.parent / "agent.json").write_text(json.dumps(saved, default=str))


def seal(home: Path) -> Path:
    """Keep this conversation from being carried on, for as long as the returned file exists."""
    path = home.with_name(f"sealed-{secrets.token_hex(4)}")
    path.touch()
    return path


def is_sealed(home: Path) -> bool:
    return any(home.parent.glob("sealed-*"))


def discard(state_dir: Path, agent_id: str) -> None:
    shutil.rmtree(home_of(state_dir, agent_id).parent, ignore_errors=True)


def stored(state_dir: Path) -> list[StoredAgent]:
    found = []
    for path in sorted(state_dir.glob("agents/*/agent.json")):
        with suppress(SpawnError):  # One that this version cannot read is not its to offer.
            saved = _read(state_dir, path.parent.name)
            slot = Path(saved["slot"]) if saved.get("slot") else None
            found.append(StoredAgent(path.parent.name, slot, saved.get("labels", {})))
    return found


def load(state_dir: Path, agent_id: str) -> dict[str, Any]:
    """The keywords of `spawn` that an earlier agent passes on."""
    return {name: value for name, value in _read(state_dir, agent_id).items() if name != "labels"}


def _read(state_dir: Path, agent_id: str) -> dict[str, Any]:
    path = home_of(state_dir, agent_id).parent / "agent.json"
    if not re.fullmatch(r"[\w-]+", agent_id) or not path.is_file():
        raise SpawnError(
            f"cannot resume {agent_id!r}: no such agent has run with the state folder {state_dir}"
        )
    try:
        saved: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise SpawnError(f"cannot resume {agent_id}: {path} is damaged: {error}") from None
    if saved.pop("format") > FORMAT:
        raise SpawnError(f"cannot resume {agent_id}: a newer Treadle wrote {path}. Upgrade to open it.")
    return saved


def _special_files(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if (path := Path(folder, name)).is_socket() or path.is_fifo()]
