"""The factory's part of `treadle log` and `treadle report`. It loads without the factory's extra."""

from datetime import datetime
from pathlib import Path

from treadle.reporting import Lead, Record, Reporter, Summary
from treadle_plugins.factory.cli.report_lead import TONES, lead_of, read_queue
from treadle_plugins.factory.cli.retold import Retold
from treadle_plugins.factory.tasks.model import FINISHED


class FactoryReporter(Reporter):
    """Owns what the log has told of the queue, and which tasks are still open."""

    def __init__(self) -> None:
        self._retold = Retold()
        self._open: set[str] = set()
        self._known: set[str] = set()
        self._is_held = False

    def summarize(self, record: Record) -> Summary | None:
        match record["check"]:
            case "task-state":
                words = filter(None, (f"{record['taskId']} {record['state']}", record["reason"]))
                return Summary(", ".join(map(str, words)), TONES.get(record["state"], "plain"))
            case "hold":
                return Summary(str(record["reason"]), "bad")
        return None

    def read(self, record: Record) -> None:
        self._retold.read(record)

    def lead(self, log: Path, since: datetime | None) -> Lead | None:
        states = {task["id"]: task["state"] for task in self._retold.tasks.values()}
        view, source = read_queue(log, since)
        if view is None:
            view = self._retold.overview(since)
        else:
            states |= view["states"]
        self._known = set(states)
        self._open = {task_id for task_id, state in states.items() if state not in FINISHED}
        self._is_held = bool(view["holds"])
        return lead_of(view, source) if view["counts"] else None

    def is_settled(self, record: Record) -> bool:
        retold, name = self._retold, (record["plugin"], record["check"])
        if name == ("factory", "hold"):
            return not self._is_held or record["at"] < retold.last_hold.get("at", "")
        if name == ("gate", "gate-end") and not record.get("agentId"):
            # One that names no task is the target's, which concerns them all.
            concerned = record.get("taskIds") or self._known
            return bool(concerned) and self._open.isdisjoint(concerned)
        task_id = retold.task_of(record)
        if task_id not in self._open:
            return task_id in self._known
        # What an agent was denied matters until its work has been judged.
        if name == ("engine", "tool.result"):
            return False
        return bool(record["at"] < retold.moved_on.get(task_id, ""))
