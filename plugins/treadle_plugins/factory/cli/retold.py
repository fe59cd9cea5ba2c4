"""The queue as a log tells it, for a report that has no database at hand."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from treadle.reporting import Record
from treadle_plugins.factory.tasks.model import FINISHED, State

_GROUPS: dict[str, str] = {
    **dict.fromkeys(("review", "parked", "taken"), "needs_person"),
    **{state.value: "finished" for state in FINISHED},
    "queued": "queued",
}
_NEW_STARTS = ("answer", "reject", "retry", "return")


class Retold:
    """Owns each task's last state. Its tasks have those fields of `status` that the log can give."""

    def __init__(self) -> None:
        self.tasks: dict[str, dict[str, Any]] = {}
        self.moved_on: dict[str, str] = {}
        """When each task last began afresh, or got past its gate. Its troubles before that are over."""
        self.last_hold: Record = {}
        self._is_held = False
        self._agents: dict[str, str] = {}

    def read(self, record: Record) -> None:
        task_id, at = self.task_of(record), record["at"]
        if task_id and record.get("agentId"):
            self._agents[str(record["agentId"])] = task_id
        match record["plugin"], record["check"]:
            case "factory", "task-add":
                self._task(task_id, at)["text"] = str(record.get("text", ""))
            case "factory", "task-start":
                self._task(task_id, at).update(state="working", reason="", since=at)
                self.moved_on[task_id], self._is_held = at, False
            case "factory", "task-state":
                told = {name: str(record.get(name) or "") for name in ("state", "reason", "commit")}
                self._task(task_id, at).update(told, since=at)
                if told["state"] in ("review", "merging"):
                    self.moved_on[task_id] = at
            case "factory", "command" if record.get("command") in _NEW_STARTS:
                self.moved_on[task_id] = at
            case "factory", "command" if record.get("command") == "resume":
                self._is_held = False
            case "factory", "hold":
                self.last_hold, self._is_held = record, True
            case "engine", "turn.complete" if task_id in self.tasks:
                task, usage = self.tasks[task_id], record.get("usage")
                task["last_words"] = str(record.get("answer") or "")
                if isinstance(usage, dict) and isinstance(usage.get("cost"), int | float):
                    task["cost"] = (task["cost"] or 0) + usage["cost"]

    def task_of(self, record: Record) -> str:
        labels = record.get("labels")
        named = record.get("taskId") or (labels.get("task") if isinstance(labels, dict) else None)
        return str(named or self._agents.get(str(record.get("agentId")), ""))

    def overview(self, since: datetime | None) -> dict[str, Any]:
        """In the shape of `OperatorCommands.overview`."""
        start = since.astimezone(UTC).isoformat(timespec="milliseconds") if since else ""
        groups: dict[str, list[Any]] = {"needs_person": [], "under_way": [], "queued": [], "finished": []}
        for task in sorted(self.tasks.values(), key=lambda task: task["since"]):
            if task["state"] not in FINISHED or task["since"] >= start:
                groups[_GROUPS.get(task["state"], "under_way")].append(task)
        groups["finished"].reverse()
        counts = Counter(task["state"] for task in self.tasks.values())
        return {
            "counts": {state.value: counts[state] for state in State if state in counts} | counts,
            "cost": sum(task["cost"] or 0 for task in self.tasks.values()),
            "holds": [{"reason": str(self.last_hold.get("reason"))}] if self._is_held else [],
            "groups": {name: {"count": len(tasks), "tasks": tasks} for name, tasks in groups.items()},
        }

    def _task(self, task_id: str, at: str) -> dict[str, Any]:
        blank = dict.fromkeys(("text", "reason", "commit", "last_words"), "")
        new = {**blank, "id": task_id, "state": "queued", "since": at, "cost": None}
        return self.tasks.setdefault(task_id, new)
