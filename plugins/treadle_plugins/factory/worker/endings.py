"""Whose fault it is that an agent did not finish, and what that means for its backend and the loop."""

from datetime import UTC, datetime

from treadle import TurnComplete
from treadle_plugins.factory.store import holds
from treadle_plugins.factory.store.tasks import Transaction, get
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.transitions import Refusal
from treadle_plugins.factory.tasks.wording import sentence
from treadle_plugins.factory.worker.attempt import Attempt, Run
from treadle_plugins.gate import MAX_TIMEOUTS

_PAUSES = ("auth", "model", "brakes", "spawns-denied")


def of_turn(attempt: Attempt, run: Run, turn: TurnComplete, *, on_default_backend: bool) -> h.Ending:
    job, why = attempt.job, turn.reason
    if turn.outcome == "needs_user":
        return h.Asked(job, Reason("question", why))
    if turn.outcome == "gate_unknown":
        return h.Stuck(job, Reason("gate-unknown", why))
    if turn.outcome == "gate_failed" and run.gate_timeouts >= MAX_TIMEOUTS:
        return h.Stuck(job, Reason("gate-hangs", why))
    if turn.outcome == "over_budget" and why.startswith("The session"):
        # The session's budget is spent, so any other attempt would end the same way.
        return h.Interrupted(job, Reason("brakes", why))
    if turn.outcome == "error":
        kind, status = (turn.error.kind, turn.error.status) if turn.error else ("crash", None)
        if kind == "auth" and on_default_backend:
            return h.Interrupted(job, Reason("auth", why))
        if kind == "model" and on_default_backend and not attempt.task.model:
            return h.Interrupted(job, Reason("model", why))
        if kind == "refusal":  # The same task would be refused again.
            return h.Stuck(job, Reason("refusal", why))
        if kind == "rate_limit":
            return h.Interrupted(job, Reason("rate-limit", why))
        if kind in ("auth", "model") or (kind == "crash" and attempt.task.model and status == 400):
            return h.Stuck(job, Reason("backend-error", why))  # What the task chose must not stop the others.
        if kind == "crash":
            return h.Errored(job, Reason("backend-error", why))
    return h.Failed(job, Reason("ended", why, turn.outcome))


def of_denial(job: str, why: str, *, hits_all: bool) -> h.Ending:
    if hits_all:
        return h.Interrupted(job, Reason("spawns-denied", why))
    return h.Stuck(job, Reason("spawn-denied", why))


def of_spawn_error(job: str, task: Task, why: str) -> h.Ending:
    reason = Reason("spawn-error", why)
    return h.Stuck(job, reason) if task.backend or task.model else h.Errored(job, reason)


def retry_after(turn: TurnComplete) -> float | None:
    """A backend tells real time, and a hold is timed by the engine's clock."""
    if turn.error and turn.error.retry_at:
        return (turn.error.retry_at - datetime.now(UTC)).total_seconds()
    return None


def conversation_after(turn: TurnComplete, earlier: str | None) -> str | None:
    """The agent whose conversation is fit to be carried on."""
    if turn.outcome != "error":
        return turn.agent_id
    return earlier if turn.error and turn.error.kind in ("auth", "model", "rate_limit") else None


def settle(
    tx: Transaction, attempt: Attempt, report: h.Passed | h.Ending, default_backend: str
) -> Task | None:
    """Tell the task and its backend in one step, so that nothing starts before a pause or a hold is known."""
    task, reason = get(tx.db, attempt.task.id), getattr(report, "reason", None)
    backend = task.backend or default_backend
    if task.job != report.job:
        return None
    match report:
        case h.Interrupted() if reason and reason.kind in _PAUSES:
            holds.pause(tx, reason)
            report = h.Interrupted(report.job)  # The loop as a whole has the reason.
        case h.Interrupted() if reason and reason.kind == "rate-limit":
            holds.rate_limited(tx, backend, reason.detail, attempt.retry_after)
            report = h.Interrupted(report.job)
        case h.Errored() if reason and reason.kind != "hook-error":
            holds.backend_failed(tx, backend, sentence(reason))
        case h.Passed() | h.Failed() | h.Asked() | h.Unchanged() | h.Postponed() if not task.gate_first:
            holds.backend_worked(tx, backend)
    settled = tx.apply(task, report)
    return None if isinstance(settled, Refusal) else settled
