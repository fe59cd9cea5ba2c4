"""From records to spans, each at the times that the records give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from treadle_plugins.otel import conventions
from treadle_plugins.otel.conventions import Attributes, Record

_EPOCH = datetime.fromtimestamp(0, UTC)
_ATTEMPT_FAILED = ("queued", "parked")


@dataclass
class _Turn:
    spawn: Record
    span: Span
    calls: dict[str, Span] = field(default_factory=dict)


@dataclass
class _Attempt:
    span: Span
    state: str | None = None
    """The one that the attempt left its task in."""


class SpanBuilder:
    """Owns the spans that are open. What can hold anybody's words goes through `_content`."""

    def __init__(self, tracer: Tracer, *, content: bool) -> None:
        self.ended = 0
        """How many spans were handed over for export."""
        self._tracer, self._has_content = tracer, content
        self._spawns: dict[str, Record] = {}
        self._turns: dict[str, _Turn] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._readers: dict[tuple[str, str], Callable[[Record, datetime], None]] = {
            ("factory", "task-start"): self._start_attempt,
            ("factory", "task-state"): self._note_state,
            ("factory", "task-stop"): self._end_attempt,
            ("engine", "agent.spawn"): self._note_spawn,
            ("engine", "spawn.error"): self._forget_spawn,
            ("engine", "turn.start"): self._start_turn,
            ("engine", "turn.step"): self._add_request,
            ("engine", "tool.call"): self._start_call,
            ("engine", "tool.result"): self._end_call,
            ("engine", "turn.complete"): self._end_turn,
            ("gate", "gate-end"): self._add_gate,
        }

    @property
    def checks(self) -> list[str]:
        return [check for _, check in self._readers]

    async def read(self, record: Record) -> None:
        if reader := self._readers.get((record["plugin"], record["check"])):
            reader(record, datetime.fromisoformat(record["at"]))

    def end_all(self, now: datetime) -> None:
        spans = [span for turn in self._turns.values() for span in (*turn.calls.values(), turn.span)]
        for span in (*spans, *(attempt.span for attempt in self._attempts.values())):
            self._end(span, now, {}, "unfinished")
        self._turns, self._attempts = {}, {}

    def _start_attempt(self, r: Record, at: datetime) -> None:
        own = {"treadle.task.id": r["taskId"], "treadle.attempt": r["attempt"], "treadle.worker": r["worker"]}
        attributes = conventions.of_workflow("attempt") | own | {"vcs.ref.base.revision": r["base"]}
        self._attempts[r["taskId"]] = _Attempt(self._start(None, at, attributes))

    def _note_state(self, r: Record, at: datetime) -> None:
        if (attempt := self._attempts.get(r["taskId"])) and r["state"] != "working":
            attempt.state = attempt.state or r["state"]

    def _end_attempt(self, r: Record, at: datetime) -> None:
        if attempt := self._attempts.pop(r["taskId"], None):
            error = attempt.state if attempt.state in _ATTEMPT_FAILED else None
            self._end(attempt.span, at, {"treadle.task.state": attempt.state}, error)

    def _note_spawn(self, r: Record, at: datetime) -> None:
        """Each turn follows a spawn or a resume, so nothing is kept of an agent between its turns."""
        if r["deny"] is None:
            self._spawns[r["agentId"]] = r

    def _forget_spawn(self, r: Record, at: datetime) -> None:
        self._spawns.pop(r["agentId"], None)

    def _start_turn(self, r: Record, at: datetime) -> None:
        spawn = self._spawns.pop(r["agentId"], {"agentId": r["agentId"]})
        task = r.get("labels", {}).get("task")
        task_id = task if isinstance(task, str) else None
        parent = self._turns.get(spawn.get("parentId", "")) or self._attempts.get(task_id or "")
        attributes = {
            **conventions.of_agent(spawn),
            **self._content(conventions.of_prompt(r["text"])),
            "treadle.backend": spawn.get("backend"),
            "treadle.task.id": task_id,
        }
        self._turns[r["agentId"]] = _Turn(spawn, self._start(parent.span if parent else None, at, attributes))

    def _add_request(self, r: Record, at: datetime) -> None:
        if turn := self._turns.get(r["agentId"]):
            start = datetime.fromisoformat(r["startedAt"] or r["at"])
            span = self._start(turn.span, start, conventions.of_request(turn.spawn, r), kind=SpanKind.CLIENT)
            answer = self._content(conventions.of_answer(r["text"], "stop")) if r["text"] else {}
            self._end(span, start + timedelta(milliseconds=r["ms"] or 0), answer)

    def _start_call(self, r: Record, at: datetime) -> None:
        if turn := self._turns.get(r["agentId"]):
            attributes = conventions.of_tool(r) | self._content(conventions.of_arguments(r["input"]))
            turn.calls[r["callId"]] = self._start(turn.span, at, attributes)

    def _end_call(self, r: Record, at: datetime) -> None:
        if (turn := self._turns.get(r["agentId"])) and (span := turn.calls.pop(r["callId"], None)):
            error = "denied" if r["deny"] is not None else "tool_error" if r["isError"] else None
            result = self._content(conventions.of_result(r["deny"] or r["text"]))
            self._end(span, at, {**result, "treadle.guarded": r.get("guarded", True)}, error)

    def _end_turn(self, r: Record, at: datetime) -> None:
        if turn := self._turns.pop(r["agentId"], None):
            for span in turn.calls.values():
                self._end(span, at, {}, "unfinished")
            error = None if r["outcome"] == "done" else r.get("error", {}).get("kind", r["outcome"])
            words = conventions.of_answer(r["answer"], "error" if error else "stop")
            attributes = {
                **conventions.of_usage(r["usage"]),
                **self._content(words | {"treadle.reason": r["reason"] or None}),
                "treadle.outcome": r["outcome"],
            }
            self._end(turn.span, at, attributes, error)

    def _add_gate(self, r: Record, at: datetime) -> None:
        task_ids = r.get("taskIds") or []
        task_id = task_ids[0] if len(task_ids) == 1 else None
        attempt = self._attempts.get(task_id or "") if r.get("purpose") == "work" else None
        parent = self._turns.get(r["agentId"]) or attempt
        attributes = {
            "treadle.task.id": task_id,
            "treadle.gate.tasks": task_ids or None,
            "treadle.gate.purpose": r.get("purpose"),
            "cicd.pipeline.task.name": "gate",
            "cicd.pipeline.task.run.result": {"pass": "success", "fail": "failure"}.get(r["result"], "error"),
            "treadle.gate.exit_code": r["exitCode"],
            "treadle.gate.wait": r["waitSecs"],
            **self._content({"treadle.gate.command": r["command"], "treadle.gate.output": r["output"]}),
        }
        start = at - timedelta(seconds=r["secs"])
        span = self._start(parent.span if parent else None, start, attributes, "gate")
        self._end(span, at, {}, None if r["result"] == "pass" else r["result"])

    def _content(self, attributes: Attributes) -> Attributes:
        return attributes if self._has_content else {}

    def _start(
        self,
        parent: Span | None,
        at: datetime,
        attributes: Attributes,
        name: str | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        return self._tracer.start_span(
            name or conventions.name_of(attributes),
            set_span_in_context(parent, Context()) if parent else Context(),
            kind,
            _present(attributes),
            start_time=_nanoseconds(at),
        )

    def _end(self, span: Span, at: datetime, attributes: Attributes, error: str | None = None) -> None:
        span.set_attributes(_present({**attributes, "error.type": error}))
        if error:
            span.set_status(StatusCode.ERROR)
        self.ended += span.is_recording()
        span.end(_nanoseconds(at))


def _present(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def _nanoseconds(at: datetime) -> int:
    return (at - _EPOCH) // timedelta(microseconds=1) * 1000
