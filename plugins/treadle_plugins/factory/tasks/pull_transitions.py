"""The part of the state machine for tasks that land by pull request. None means that nothing changes.

merging -> review -> merged
   ^---------+-> queued
"""

from collections.abc import Collection
from dataclasses import replace

from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import OPEN, Note, Pushed, State, Task
from treadle_plugins.factory.tasks.reasons import Reason

REJECTED, SETTLED_PULL, FORMER_PULL = "rejected", "settled-pull", "former-pull "
"""The factory's own keys among a task's `handled`. The last is followed by a link."""


def without_pull(task: Task) -> Task:
    """For the retry of a task that had ended, so that its pull request was closed."""
    if task.link is None:
        return task
    keys = (key for key in task.handled if key != SETTLED_PULL)
    return replace(task, link=None, handled=(*keys, FORMER_PULL + task.link))


def follow(task: Task, news: h.FromForge, living: Collection[str]) -> Task | None:
    is_in_review = task.state is State.REVIEW and news.seen == task.work
    is_being_pushed = task.state is State.MERGING and task.worker in living
    match news:
        case h.PullMerged() if task.state is not State.MERGED and not is_being_pushed:
            return _merged(task, news)
        case h.Withdraw() if task.state in OPEN and not is_being_pushed:
            reason = Reason("pull-closed" if news.is_pull_closed else "withdrawn", news.text)
            return replace(task, state=State.CANCELLED, reason=reason, calls=())
        case h.SendBack() if is_in_review and set(news.keys).isdisjoint(task.handled):
            return replace(
                task,
                state=State.QUEUED,
                reason=Reason("feedback", news.headline),
                notes=(*task.notes, Note("verbatim", news.text)),
                handled=(*task.handled, *news.keys),
            )
        case h.Recheck() if is_in_review and task.is_published and task.pushed:
            pushed = replace(task.pushed, wants_target=news.with_target)
            return replace(task, state=State.MERGING, reason=None, pushed=pushed)
        case h.Remark() if is_in_review and task.reason and task.reason.kind == "pull-request":
            reason = replace(task.reason, detail=news.text)
            return None if reason == task.reason else replace(task, reason=reason)
    return None


def of_landing(task: Task, finding: h.Finding) -> Task | None:
    pushed = task.pushed or Pushed()
    match finding:
        case h.PushBegun(_, job, worker, known, commit):
            return replace(task, job=job, worker=worker, pushed=replace(pushed, head=known, pushing=commit))
        case h.Published(work, link, head, remark):
            # A review may take days and many rounds. So each round has all of the attempts before it, and
            # no other task waits for its turn meanwhile.
            task = replace(task, failures=0, conflicts=0, contested=(), pushed=Pushed(head=head, work=work))
            reason = Reason("pull-request", remark, link)
            return replace(task, state=State.REVIEW, reason=reason, link=link).released()
        case h.Overtaken():
            queued = replace(task, state=State.QUEUED, reason=Reason("overtaken"), pushed=pushed)
            return replace(queued, gate_first=not task.has_unread_notes)
        case h.Withheld(_, why):
            reason = Reason("unpushed", "\n".join([why, *task.concerns]))
            return replace(task, state=State.REVIEW, reason=reason)
        case h.Unpushable(_, reason):
            return replace(task, state=State.PARKED, reason=reason)
    return None


def catch_up(task: Task, report: h.CaughtUp) -> Task:
    work, pushed = report.work, replace(task.pushed or Pushed(), head=report.head, pushing="")
    task = replace(task, ref=work.ref, base=work.base, work=work.commit, pushed=pushed)
    if not report.conflicts:
        return task
    # It takes an agent after all, so this run counts as an attempt.
    attempts = task.attempts + 1 if task.gate_first else task.attempts
    feedback = Reason("branch-conflict", names=report.conflicts)
    return replace(task, feedback=feedback, gate_first=False, attempts=attempts)


def _merged(task: Task, news: h.PullMerged) -> Task:
    merged = replace(task, state=State.MERGED, reason=None, commit=news.commit, calls=())
    if task.work and news.has_work == task.work and task.state is not State.WORKING:
        return merged
    if not (news.is_whole and task.is_published and task.state is not State.WORKING):
        reason = Reason("merged-early", subject=task.id)
    elif news.lacking:
        reason = Reason("merged-without", subject=task.id, names=news.lacking)
    else:
        return merged
    # With no `work`, none of its refs counts as landed, so `gc` keeps them.
    return replace(merged, reason=reason, base=None, work=None)
