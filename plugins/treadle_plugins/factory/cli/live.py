"""What `treadle factory` shows: a line for each change, and on a terminal a live table beneath them."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from treadle import printable
from treadle_plugins.factory.cli.status import standings, totals
from treadle_plugins.factory.store.database import Database
from treadle_plugins.factory.tasks.model import title

_COLOURS = {"merged": "green", "parked": "yellow", "cancelled": "dim", "hold": "yellow"}
_SHOWN = ("merging", "parked", "queued")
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


class Board:
    def __init__(self, database: Database, slots: int) -> None:
        self._database, self._slots = database, slots
        self._console = _Console(highlight=False, soft_wrap=True)
        self._working: dict[str, _Activity] = {}
        self._gates = {"running": 0, "pass": 0, "fail": 0, "unknown": 0}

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
                tasks = await anyio.to_thread.run_sync(standings, self._database)
                live.update(self._table(tasks), refresh=True)
                await anyio.sleep(1)

    def sum_up(self, *lines: str) -> None:
        self._console.print(Text("\n".join(lines)))

    def _table(self, tasks: list[dict[str, Any]]) -> Group:
        wide = (Column(name, ratio=1, no_wrap=True) for name in ("task", "now"))
        table = Table("slot", "id", "state", *wide, "time", "cost", box=None, expand=True, header_style="dim")
        by_id = {task["id"]: task for task in tasks}
        rows = [
            (str(number), by_id[task_id], activity.doing, f"{time.monotonic() - activity.since:.0f} s")
            for number, (task_id, activity) in enumerate(self._working.items(), 1)
            if task_id in by_id
        ]
        waiting = [task for state in _SHOWN for task in tasks if task["state"] == state]
        rows += [("", task, task["reason"], "") for task in waiting[:_MAX_WAITING]]
        for slot, task, doing, elapsed in rows:
            cost = "" if task["cost"] is None else f"${task['cost']:.2f}"
            cells = (slot, task["id"], task["state"], title(task["text"]), title(doing, 200), elapsed, cost)
            table.add_row(*(Text(printable(cell)) for cell in cells), style=_COLOURS.get(task["state"]))
        gates = ", ".join(f"{count} {result}" for result, count in self._gates.items() if count) or "none yet"
        footer = f"slots: {len(self._working)} of {self._slots} | gates: {gates} | {totals(tasks)}"
        return Group("", table, Text(footer, style="bold"))

    def _say(self, kind: str, what: str, note: str) -> None:
        note = printable(f"  {title(note, 160)}".rstrip())
        now = f"{time.strftime('%H:%M:%S')} "
        self._console.print(Text.assemble((now, "dim"), (what, _COLOURS.get(kind, "bold")), note))
