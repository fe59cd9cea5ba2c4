"""The state machine: one pure function from a task and a happening to the next task, or to a refusal.

queued -> working -> checking -> [review] -> merging -> merged
   ^---------+-----------+----------+-----------+         sent back
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks import pull_transitions
from treadle_plugins.factory.tasks.model import FINISHED, FREEING, OPEN, UNDER_WAY, Note, State, Task, Work
from treadle_plugins.factory.tasks.pull_transitions import REJECTED, SETTLED_PULL
from treadle_plugins.factory.tasks.reasons import Reason

FREE_CONFLICTS = 5
"""A conflict is nobody's fault, but a task that always meets one must not be paid for without end."""
MAX_ERRORS = 10
"""Backend errors, after which the task itself is the suspect."""
MAX_UNDECIDED = 10
MAX_BACKOFF = 900
AWAITED_RETRIES = 4
"""How many retries of a hook a loop that runs until it is idle waits for."""


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """All that a transition depends on, beside the task."""

    now: float
    attempts: int
    backoff: float
    review: bool
    living: Collection[str] = ()
    """The workers."""


@dataclass(frozen=True)
class Refusal:
    kind: Literal["state", "stale", "landing", "unseen", "which-call", "under-way", "elsewhere"]


def transition(task: Task, happening: h.Happening, given: Circumstances) -> Task | Refusal:
    new = _next(task, happening, given)
    if isinstance(new, Refusal) or new.state is task.state:
        return new
    keeps_approval = new.state is State.REVIEW and isinstance(happening, h.Published)
    if new.state not in (State.MERGING, State.MERGED) and not keeps_approval:
        new = replace(new, approved=None)
    if new.state not in (State.QUEUED, *UNDER_WAY):
        new = replace(new, contested=())  # No other task waits for its turn behind one that has stopped.
    return replace(new, since=given.now, not_before=0, undecided=0)


def backoff_delay(backoff: float, earlier_waits: int) -> float:
    return min(backoff * 2.0 ** min(earlier_waits, 30), MAX_BACKOFF)


def _next(task: Task, happening: h.Happening, given: Circumstances) -> Task | Refusal:
    match happening:
        case h.Reply(key=key) if key not in task.handled and task.state is State.PARKED:
            answer = h.Answer(by=happening.by, text=happening.text)
            return _obey(replace(task, handled=(*task.handled, key)), answer, given)
        case h.FromForge():
            return pull_transitions.follow(task, happening, given.living) or Refusal("stale")
        case h.Command():
            return _obey(task, happening, given)
        case h.Report() if happening.job == task.job:
            return _hear(task, happening, given)
        case h.Finding() if task.state is State.MERGING and happening.work == task.work:
            return _merge(task, happening, given)
        case h.Started(job, worker) if task.job is None and task.state is State.QUEUED:
            attempts = task.attempts if task.gate_first else task.attempts + 1
            return replace(task, state=State.WORKING, reason=None, attempts=attempts, job=job, worker=worker)
        case h.Started(job, worker) if task.job is None and task.state is State.CHECKING:
            return replace(task, job=job, worker=worker)
        case h.Saved(job, work) if _is_newest(task, job, work):
            return _with_work(task, work)
        case h.Omitted():
            return replace(task)  # Only its history has that.
        case h.Landed(commit) if task.state is not State.MERGED:
            landed = replace(task, state=State.MERGED, reason=None, commit=commit)
            return landed.released() if task.state is State.MERGING else landed
        case h.Charged(cost):
            return replace(task, cost=round((task.cost or 0) + cost, 9))
        case h.PullSettled(link) if task.state in FINISHED and link == task.link:
            return replace(task, handled=tuple(dict.fromkeys([*task.handled, SETTLED_PULL])))
        case h.Flaked():
            return replace(task, flakes=task.flakes + 1)
        case h.RefDeleted(ref) if task.ref == ref and task.state is State.MERGED:
            return replace(task, ref=None)
        case h.RefDeleted(ref) if task.ref == ref and task.state in FINISHED:
            return replace(task, ref=None, base=None, work=None)
    return Refusal("stale")


def _obey(task: Task, command: h.Command, given: Circumstances) -> Task | Refusal:
    is_proposed = task.reason is not None and task.reason.kind == "proposed"
    match command, task.state:
        case h.Approve(seen=seen), State.REVIEW:
            if seen != task.work:
                return Refusal("unseen")
            is_wanted = task.needs_approval(by_option=given.review) and task.approved != task.work
            if task.reason and task.reason.kind == "pull-request" and not is_wanted:
                return Refusal("elsewhere")
            return replace(task, state=State.MERGING, reason=None, approved=task.work)
        case h.Approve(), State.PARKED if is_proposed:
            return _afresh(task, command)
        case h.Reject(), State.REVIEW:
            sent_back = _noted(_with_work(task, command.work), Note("rejection", command.text))
            if task.link:
                sent_back = replace(sent_back, handled=(*task.handled, REJECTED))
            return replace(sent_back, state=State.QUEUED, reason=Reason("rejected", command.text, command.by))
        case h.Answer(), State.WORKING | State.CHECKING if task.open_calls:
            return _answer_call(task, command)
        case h.Answer(call_id=None), State.PARKED:
            if task.reason and task.reason.kind == "question":
                return _afresh(_noted(task, Note("answer", command.text, task.reason.detail)), command)
            return _afresh(_noted(task, Note("advice", command.text)), command)
        case h.Retry(), State.PARKED | State.CANCELLED | State.NO_CHANGE:
            # Work whose hooks could not tell has done nothing wrong, so it needs no new agent.
            blameless = task.reason is not None and task.reason.kind == "undecided"
            if task.state is not State.PARKED:
                task = pull_transitions.without_pull(task)
            return _afresh(task, command, gate_first=blameless)
        case h.Return(is_empty=is_empty), State.TAKEN:
            noted = _noted(task, Note("hand-back", command.text)) if command.text else task
            return _afresh(replace(noted, feedback=None), command, gate_first=not is_empty)
        case h.Send(), state if state in OPEN:
            noted = _noted(task, Note("message", command.text))
            return replace(noted, gate_first=False) if state is State.QUEUED else noted
        case h.Edit(review=True), State.MERGING if task.worker in given.living:
            return Refusal("landing")
        case h.Edit(), state if state not in FREEING:
            return _edit(task, command)
        case h.Cancel(), State.CANCELLED:
            return task
        case h.Take() | h.MarkDone() | h.Cancel(), State.MERGING if task.worker in given.living:
            return Refusal("landing")
        case h.Take(), state if state in OPEN and state is not State.TAKEN:
            reason = Reason("taken", subject=command.by, names=[task.branch])
            return replace(task, state=State.TAKEN, reason=reason, notes_read=len(task.notes), calls=())
        case h.MarkDone(), state if state in OPEN:
            return replace(task, state=State.DONE, reason=Reason("done", subject=command.by), calls=())
        case h.Cancel(), state if state in OPEN:
            reason = Reason("cancelled", subject=command.by)
            return replace(task, state=State.CANCELLED, reason=reason, calls=())
    return Refusal("state")


def _answer_call(task: Task, answer: h.Answer) -> Task | Refusal:
    meant = [call for call in task.open_calls if answer.call_id in (None, call.id)]
    if len(meant) != 1:
        return Refusal("which-call")
    calls = (replace(call, answer=answer.text) if call in meant else call for call in task.calls)
    return replace(task, calls=tuple(calls))


def _edit(task: Task, edit: h.Edit) -> Task | Refusal:
    if task.state in UNDER_WAY and (edit.after is not None or (edit.text and task.state is not State.REVIEW)):
        return Refusal("under-way")
    if edit.text not in ("", task.text):
        task = replace(task, gate_first=False)  # Its work was done for the old text.
    if edit.text or edit.after is not None:
        task = replace(task, text=edit.text or task.text, first_text=task.first_text or task.text)
    return replace(
        task,
        priority=task.priority if edit.priority is None else edit.priority,
        model=task.model if edit.model is None else edit.model or None,
        backend=task.backend if edit.backend is None else edit.backend or None,
        labels=task.labels if edit.labels is None else edit.labels,
        review=task.review if edit.review is None else edit.review,
        # It may now come after a task that waits for its turn, and then neither would ever start.
        contested=task.contested if edit.after is None else (),
    )


def _hear(task: Task, report: h.Report, given: Circumstances) -> Task | Refusal:
    running = task.state in (State.WORKING, State.CHECKING)
    match report:
        case h.Stuck(_, reason) if reason and task.state is State.TAKEN and task.reason:
            # The person must know what their branch lacks.
            return replace(task, reason=replace(task.reason, detail=reason.detail)).released()
        case h.Ending():
            for call in task.calls:  # A loop that has died never passed its answer on.
                task = _noted(task, Note("answer", call.answer, call.question)) if call.answer else task
            return (_end(task, report, given) if running else task).released()
        case h.AgentEnded(_, words, conversation, read):
            read = max(read, task.notes_read)
            return replace(task, last_words=words, conversation=conversation, notes_read=read)
        case h.Progressed(_, text) if running:
            return replace(task, progress=text)
        case h.Summarised(_, text) if running:
            return replace(task, summary=text)
        case h.CaughtUp() if task.state is State.WORKING:
            return pull_transitions.catch_up(task, report)
        case h.CallWaits(_, call) if running:
            return replace(task, calls=(*task.calls, call))
        case h.CallEnded(_, call_id):
            return replace(task, calls=tuple(call for call in task.calls if call.id != call_id))
        case h.Passed(_, work) if task.state is State.WORKING:
            passed = replace(_with_work(task, work), feedback=None, gate_first=False, progress="")
            return replace(passed, state=State.CHECKING, concerns=())
    return Refusal("stale")


def _end(task: Task, ending: h.Ending, given: Circumstances) -> Task:
    reason, checking = ending.reason, task.state is State.CHECKING
    queued = replace(task, state=State.QUEUED, reason=reason)
    # An attempt that found nothing out is not counted.
    counted = task.attempts if checking or task.gate_first else task.attempts - 1
    match ending:
        case h.Allowed() | h.AllowedForPull() | h.Unchanged() if task.has_unread_notes:
            return replace(queued, reason=Reason("unread"), gate_first=False)
        case h.Allowed() if checking and (reason or task.review or given.review):
            return replace(task, state=State.REVIEW, reason=reason or Reason("review"))
        case h.Allowed() if checking:
            return replace(task, state=State.MERGING, reason=None)
        case h.AllowedForPull(concerns=concerns) if checking:
            return replace(task, state=State.MERGING, reason=None, concerns=concerns)
        case h.Undecided() if checking:
            if task.undecided + 1 >= MAX_UNDECIDED:
                return replace(task, state=State.PARKED, reason=reason)
            due = given.now + backoff_delay(given.backoff, task.undecided)
            return replace(task, reason=reason, undecided=task.undecided + 1, not_before=due)
        case h.Interrupted() if checking:
            return task
        case h.Unchanged():
            return replace(task, state=State.NO_CHANGE, reason=reason)
        case h.Failed() if task.gate_first:  # No agent has run, so none has failed.
            return replace(queued, feedback=reason, gate_first=False)
        case h.Failed():
            return _failed(task, reason, given)
        case h.Asked():
            return replace(task, state=State.PARKED, reason=reason, attempts=counted)
        case h.Postponed():
            # It gives up its turn at any path, where the task that it waits for may be behind it.
            return replace(queued, reason=None, feedback=reason, attempts=counted, contested=())
        case h.Stuck() if reason and reason.kind == "left-out" and reason.names:
            feedback = Reason("was-left-out", names=reason.names)  # The next agent's folder may lack those.
            return replace(task, state=State.PARKED, reason=reason, feedback=feedback)
        case h.Stuck():
            return replace(task, state=State.PARKED, reason=reason)
        case h.Errored():
            state = State.PARKED if task.errors + 1 >= MAX_ERRORS else State.QUEUED
            return replace(queued, state=state, errors=task.errors + 1, attempts=counted)
    return replace(queued, attempts=counted)


def _merge(task: Task, finding: h.Finding, given: Circumstances) -> Task | Refusal:
    match finding:
        case h.Blocked(_, reason):
            return replace(task, reason=reason)
        case h.LandingBegun(_, job, worker):
            if task.approved != task.work and task.needs_approval(by_option=given.review):
                return Refusal("unseen")
            return replace(task, job=job, worker=worker)
        case h.MessageRefused(_, words, is_certain):
            reason = Reason("message-refused", words)
            if is_certain:
                return _failed(task, reason, given)
            return replace(task, state=State.PARKED, reason=reason, feedback=reason)
        case h.Conflicted(_, paths):
            reason = Reason("conflict", names=paths)
            task = replace(task, contested=tuple(sorted({*task.contested, *paths})))
            if task.conflicts >= FREE_CONFLICTS:
                return _failed(task, reason, given)
            return replace(
                task, state=State.QUEUED, reason=reason, feedback=reason, conflicts=task.conflicts + 1
            )
        case h.TurnedDown(_, reason):
            return _failed(task, reason, given)
        case h.Redundant():
            return replace(task, state=State.NO_CHANGE, reason=Reason("redundant"))
        case h.Unapproved():
            return replace(task, state=State.REVIEW, reason=Reason("review", "\n".join(task.concerns)))
    return pull_transitions.of_landing(task, finding) or Refusal("stale")


def _failed(task: Task, reason: Reason | None, given: Circumstances) -> Task:
    state = State.PARKED if task.failures + 1 >= given.attempts else State.QUEUED
    return replace(task, state=state, reason=reason, feedback=reason, failures=task.failures + 1)


def _afresh(task: Task, command: h.Command, *, gate_first: bool = False) -> Task:
    """Queued again by a person, with all of its attempts before it."""
    if command.work:  # A dead worker's job may still hold the task, and what it saves is older than this.
        task = _with_work(task, command.work).released()
    return replace(
        task,
        state=State.QUEUED,
        reason=None,
        gate_first=gate_first and not task.has_unread_notes,
        failures=0,
        conflicts=0,
        errors=0,
    )


def _is_newest(task: Task, job: str, work: Work) -> bool:
    """Whether a save is the task's newest work. It may be of a slot that a dead worker left long ago."""
    if task.state in (State.CHECKING, State.REVIEW, State.MERGING, State.MERGED):
        return False  # What was gated is what lands.
    return task.job == job or (task.job is None and (task.work is None or task.ref == work.ref))


def _with_work(task: Task, work: Work | None) -> Task:
    return replace(task, ref=work.ref, base=work.base, work=work.commit) if work else task


def _noted(task: Task, note: Note) -> Task:
    return replace(task, notes=(*task.notes, note))
