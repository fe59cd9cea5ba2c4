"""What `treadle factory` shows: a line for each change, and on a terminal a live table beneath them."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import anyio
from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from treadle import printable
from treadle_plugins.factory.cli.listing import totals
from treadle_plugins.factory.operator import reports
from treadle_plugins.factory.store import views
from treadle_plugins.factory.store.database import Database, StateError
from treadle_plugins.factory.tasks.model import OPEN, title

_COLOURS = {"merged": "green", "review": "cyan", "parked": "yellow", "cancelled": "dim", "hold": "yellow"}
_SHOWN = ("review", "parked", "merging", "taken", "queued")
_MAX_WAITING = 8


@dataclass
class _Activity:
    doing: str = "preparing its slot"
    since: float = field(default_factory=time.monotonic)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The reader has gone, as `head` does. The loop goes on, and the log has everything."""
        self.quiet = True
        with Path(os.devnull).open("w") as nowhere:
            for stream in (1, 2) if os.path.sameopenfile(1, 2) else (1,):
                os.dup2(nowhere.fileno(), stream)


class LiveTable:
    """Owns the terminal while the loop runs."""

    def __init__(self, database: Database, slots: int) -> None:
        self._database, self._slots = database, slots
        self._console = _Console(highlight=False, soft_wrap=True)
        self._working: dict[str, _Activity] = {}
        self._gates = {"running": 0, "pass": 0, "fail": 0, "unknown": 0}
        self._status: reports.Status | None = None
        self._by_id: dict[str, reports.Report] = {}
        self._waiting: list[reports.Report] = []
        self._revision, self._looked_at = -1, 0.0

    def read(self, record: Mapping[str, Any]) -> None:
        """Follow the log."""
        task_id = record.get("taskId") or (record.get("labels") or {}).get("task", "")
        activity = self._working.get(task_id) or _Activity()
        match record["plugin"], record["check"]:
            case "factory", "task-state":
                state = record["state"]
                self._working.pop(task_id, None)
                if state == "working":
                    self._working[task_id] = _Activity()
                note = record["reason"] or (record["commit"] or "")[:10]
                self._say(
                    state,
                    f"{task_id} {state}",
                    f"attempt {record['attempts']}" if state == "working" else note,
                )
            case "factory", "task-undecided":
                self._working.pop(task_id, None)
                self._say("hold", f"{task_id} undecided", record["reason"])
            case "factory", "task-call":
                activity.doing = "waits for approval"
                command = f"treadle task answer {task_id} yes --call {record['id']}"
                self._say("hold", f"{task_id} asks", f"`{command}`? {record['question']}")
            case "factory", "flake":
                self._say("hold", "gate flaked", f"It failed and then passed at {record['commit'][:10]}.")
            case "factory", "hold":
                self._say("hold", "on hold", record["reason"])
            case "factory", "target" | "batch":
                what = f"merge of {' '.join(record['taskIds'])}" if "taskIds" in record else "target"
                self._say("", f"gate {record['result']}", what)
            case "gate", "gate-start":
                self._gates["running"] += 1
                activity.doing = "gate"
            case "gate", "gate-end":
                self._gates["running"] -= 1
                self._gates[record["result"]] += 1
                activity.doing = f"gate: {record['result']}"
                if task_id and record["result"] != "pass":
                    self._say("", f"gate {record['result']}", f"{task_id}: {record['command']}")
            case "engine", "turn.start" | "tool.result":
                activity.doing = "thinking"
            case "engine", "tool.call":
                activity.doing = record["tool"]

    async def show(self) -> None:
        """Keep the table fresh, until cancelled."""
        if not self._console.is_terminal:
            return
        with Live(console=self._console, auto_refresh=False, transient=True) as live:
            while True:
                with suppress(StateError):  # The loop waits for a database that is away, and so does this.
                    await anyio.to_thread.run_sync(self._look)
                if self._status:
                    live.update(self._table(self._status), refresh=True)
                await anyio.sleep(1)

    def sum_up(self, *lines: str) -> None:
        self._console.print(Text("\n".join(lines)))

    def _look(self) -> None:
        """The tasks are read again only when the queue has changed, or an agent at work costs money."""
        self._looked_at = time.monotonic()
        with self._database.reading() as db:
            if (revision := views.revision(db)) != self._revision or self._working:
                self._status = reports.status(db, time.time(), reports.Filter(states=OPEN))
                self._revision = revision
                by_state = (task for state in _SHOWN for task in self._status.tasks if task["state"] == state)
                self._waiting = [*islice(by_state, _MAX_WAITING)]
                self._by_id = {task["id"]: task for task in self._status.tasks}

    def _table(self, status: reports.Status) -> Group:
        wide = (Column(name, ratio=1, no_wrap=True) for name in ("task", "now"))
        table = Table("slot", "id", "state", *wide, "time", "cost", box=None, expand=True, header_style="dim")
        by_id = self._by_id
        for task_id in [*self._working]:  # A command in another terminal leaves no record in this one.
            if (
                by_id.get(task_id, {}).get("state") != "working"
                and self._working[task_id].since < self._looked_at
            ):
                del self._working[task_id]
        rows = [
            (str(number), by_id[task_id], activity.doing, f"{time.monotonic() - activity.since:.0f} s")
            for number, (task_id, activity) in enumerate(self._working.items(), 1)
            if task_id in by_id
        ]
        rows += [("", task, task["reason"], "") for task in self._waiting]
        for slot, task, doing, elapsed in rows:
            cost = "" if task["cost"] is None else f"${task['cost']:.2f}"
            cells = (slot, task["id"], task["state"], title(task["text"]), title(doing, 200), elapsed, cost)
            table.add_row(*(Text(printable(cell)) for cell in cells), style=_COLOURS.get(task["state"]))
        gates = ", ".join(f"{count} {result}" for result, count in self._gates.items() if count) or "none yet"
        footer = f"slots: {len(self._working)} of {self._slots} | gates: {gates} | {totals(status.overview)}"
        return Group("", table, Text(footer, style="bold"))

    def _say(self, kind: str, what: str, note: str) -> None:
        note = printable(f"  {title(note, 160)}".rstrip())
        now = f"{time.strftime('%H:%M:%S')} "
        self._console.print(Text.assemble((now, "dim"), (what, _COLOURS.get(kind, "bold")), note))
