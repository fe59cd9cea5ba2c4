"""The sentences for reasons, refusals and next steps."""

from collections.abc import Iterable

from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import State, Task
from treadle_plugins.factory.tasks.reasons import Kind, Reason
from treadle_plugins.factory.tasks.transitions import Circumstances, Refusal, transition

MAX_NAMES = 10

SENTENCES: dict[Kind, str] = {
    "ended": "It ended as {subject}. {detail}",
    "timeout": "It ran into the timeout of {subject} s.",
    "markers": "Conflict markers are left in: {names}.",
    "secret": (
        "A secret must not land, and one was in: {names}. The saved work has `[removed secret: ...]` in its "
        "place. Delete the file, or take that mark out of it."
    ),
    "question": "It asks: {detail}",
    "unchanged": "The agent changed nothing. It said: {detail}",
    "gave-up": "The agent gave up: {detail}",
    "waited": "It waited for {names}.",
    "unread": "A message came too late for its agent, so another will read it.",
    "interrupted": "The last attempt was interrupted. The next goes on from what it saved.",
    "gate-red": "The work so far fails the gate. {detail}",
    "gate-hangs": "Its gate ran out of time twice, and kept other tasks' gates waiting. {detail}",
    "gate-unknown": "{detail}",
    "spawn-denied": "Its agent was denied: {detail}",
    "spawn-error": "Its agent could not start: {detail}",
    "backend-error": "The backend failed: {detail}",
    "refusal": "The model would not do it. {detail}",
    "slot-error": "The attempt could not go on: {detail}",
    "hook-error": "{detail}",
    "left-out": "{detail}",
    "was-left-out": (
        "These were missing from its work, or half done: {names}. A person may have seen to them. Check each "
        "in your folder, whose files may lack a commit's change although its history has that commit."
    ),
    "omitted": "Left out: {names}.\n{detail}",
    "foreign-result": "A task.work hook gave a result that did not come from `next`. {detail}",
    "denied": "The merge was denied: {detail}",
    "undecided": "Its task.merge hooks could not tell: {detail}",
    "review": "It has passed its gate, and waits for a review. {detail}",
    "conflict": "Its merge had a conflict in: {names}.",
    "message-refused": (
        "The project's message_command refused the commit message. To write another, make the work one "
        "commit: `git reset --soft` to the target's branch, then `git commit`. The command said: {detail}"
    ),
    "merge-red": "It passed alone, but fails the gate when merged onto the target. {detail}",
    "push-refused": "The remote refused its commit for what is in it:\n{detail}",
    "branch-refused": "The remote takes no push to {subject}:\n{detail}\nSee to that, then `treadle resume`.",
    "redundant": "The target has this change already.",
    "dropped": "{subject} was merged, but its commit has since left the target, as by a reset.",
    "turn": "Waits for its turn at {names}, where {subject} is mended first.",
    "absent": "Its work, {subject}, is not on this machine. Start the worker that has it.",
    "rebase": "A rebase of {subject} is under way. Finish or abort it.",
    "unfinished": "A {subject} is under way in {detail}. Finish or abort it.",
    "unmerged": "Conflicts are left in {names}. Resolve and `git add` them in {subject}.",
    "overlap": "Uncommitted changes to {names} overlap the merge. Commit, stash or move them in {subject}.",
    "landing-error": "It cannot land for now: {detail}",
    "pull-request": "Waits on its pull request: {subject}\n{detail}",
    "unpushed": "It has passed its gate, and is pushed only when a person says so. {detail}",
    "feedback": "Sent back from its pull request: {detail}",
    "overtaken": "A person has pushed to its branch, so the gate runs again with their commits.",
    "branch-conflict": (
        "A person's commits on its branch conflict with the work in: {names}. Resolve that so that their "
        "changes survive, and remove the conflict markers."
    ),
    "branch-taken": "The remote's branch {subject} has another task's work. Rename or delete it there.",
    "merged-early": (
        "Its pull request was merged before a later round of work reached it. That work has not landed, and "
        "is kept under refs/treadle/tasks/{subject}/."
    ),
    "merged-without": (
        "Its pull request was merged, but the target lacks its version of: {names}. A rebase or a forced "
        "push may have dropped that. The work is kept under refs/treadle/tasks/{subject}/."
    ),
    "pull-closed": "{detail}",
    "withdrawn": "{detail}",
    "proposed": "An agent filed it, and it starts only when a person says so.",
    "rejected": "Sent back by {subject}: {detail}",
    "taken": "Taken over by {subject}, on the branch {names}.\n{detail}",
    "done": "Marked as done by {subject}.",
    "cancelled": "Cancelled by {subject}, with `treadle task cancel`.",
    "call": "The call {subject} waits for approval: {detail}",
    "paused": "Paused by `treadle pause`. Go on with `treadle resume`.",
    "max-cost": "Paused: ${detail} is spent, and max_cost is ${subject}. `treadle resume` renews it.",
    "auth": "Paused by an auth error: {detail}\nSign in, or see to the account, then `treadle resume`.",
    "model": "Paused, because the model cannot be used: {detail}\nMend that, then `treadle resume`.",
    "brakes": "Paused by the brakes: {detail}\nRestart the loop, then `treadle resume`.",
    "spawns-denied": "Paused, because every agent is denied: {detail}\nSee to that, then `treadle resume`.",
    "pushes-refused": (
        "Paused, because the remote takes no push to {subject}:\n{detail}\n"
        "See to that, then `treadle resume`. On a protected branch, tasks can land through [plugins.forge]."
    ),
    "forge-auth": "Paused: {detail}\nRestart the loop with a token that works, then `treadle resume`.",
    "rate-limit": "A rate limit holds new attempts on {names} until {subject}: {detail}",
    "breaker": "After errors in a row, the breaker holds new attempts on {names} until {subject}: {detail}",
    "target-red": "The target {names} fails its own gate at {subject}. {detail}",
    "target-error": "Nothing can start for now: {detail}",
    "no-loop": "No loop is running. Start one with `treadle factory`.",
    "after": "Waits for {names}, which is {subject}.",
    "after-stopped": "Waits for {names}, which is {subject}: see to it, or `treadle task retry {names}`.",
    "slot": "Waits for a free slot.",
    "saving": "Waits for its last attempt to end.",
    "agent": "",  # The state says it all.
    "hooks": "",
    "merge-queue": "Waits in the merge queue.",
    "verbatim": "{detail}",
}
_NEEDS_TEXT = (h.Reject, h.Answer, h.Send)


def sentence(reason: Reason | None) -> str:
    if reason is None:
        return ""
    subject = standing_word(reason.subject) if reason.kind == "after" else reason.subject
    return (
        SENTENCES[reason.kind]
        .format(detail=reason.detail, subject=subject, names=listed(reason.names))
        .strip()
    )


def standing_word(state: str) -> str:
    """A state as it reads after "is"."""
    return "in review" if state == State.REVIEW else state


def listed(names: Iterable[str], most: int = MAX_NAMES) -> str:
    names = [*names]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def explanation(task_id: str, state: State, reasons: Iterable[Reason | None]) -> str:
    """A task's `reason`, as `status`, the log and `task.end` give it."""
    reasons = [reason for reason in reasons if reason]
    lines = [*map(sentence, reasons), _way_on(task_id, state, reasons)]
    return "\n".join(filter(None, lines))


def _way_on(task_id: str, state: State, reasons: list[Reason]) -> str:
    kinds = [reason.kind for reason in reasons]
    if "call" in kinds:
        # Without its id, an answer that comes late would be for whichever call waits then.
        call = reasons[kinds.index("call")].subject if kinds.count("call") == 1 else "CALL"
        commands = [f"answer {task_id} {word} --call {call}" for word in ("yes", "no")]
    elif "pull-request" in kinds:
        return ""
    elif state is State.REVIEW:
        commands = [f"approve {task_id}", f"reject {task_id} TEXT"]
    elif state is State.TAKEN:
        commands = [f"return {task_id}", f"done {task_id}"]
    elif state is not State.PARKED:
        return ""
    elif "proposed" in kinds:
        commands = [f"approve {task_id}", f"cancel {task_id}"]
    elif "gave-up" in kinds:
        commands = [f"answer {task_id} TEXT", f"take {task_id}"]
    else:
        commands = [f"answer {task_id} TEXT" if "question" in kinds else f"retry {task_id}"]
    return f"To go on: {' or '.join(f'`treadle task {command}`' for command in commands)}."


def commands_that_work(task: Task, given: Circumstances) -> list[str]:
    """Each command that the task would take now, as it is typed."""
    found = []
    for kind in h.COMMANDS:
        command = h.Approve(seen=task.work) if kind is h.Approve else kind()
        is_repeat = kind is h.Cancel and task.state is State.CANCELLED
        if isinstance(transition(task, command, given), Task) and not is_repeat:
            found.append(f"treadle task {kind.name} {task.id}{' TEXT' if kind in _NEEDS_TEXT else ''}")
    return found


def refusal(task: Task, command: h.Command, why: Refusal, given: Circumstances) -> str:
    """What a person reads when a command changes nothing."""
    match why.kind:
        case "landing":
            return f"{task.id} is landing at this moment. See `treadle task show {task.id}`, and try again."
        case "unseen":
            return f"{task.id} has other work now than was approved. See `treadle task diff {task.id}`."
        case "elsewhere":
            return f"{task.id} needs no approval here. Review it on its pull request: {task.link}"
        case "which-call":
            calls = listed(call.id for call in task.open_calls)
            return f"name one of the calls that wait in {task.id} now with --call: {calls}"
        case "under-way":
            return (
                f"{task.id} is {standing_word(task.state.shown)}, so it is too late to change its text or "
                f"what it comes after. `treadle task send {task.id} TEXT` reaches its agent."
            )
    others = ", ".join(f"`{other}`" for other in commands_that_work(task, given))
    would_work = f"What would work: {others}." if others else "For more work, use `treadle task add TEXT`."
    return f"{task.id} is {standing_word(task.state.shown)}, {_WRONG_STATE[command.name]}. {would_work}"


_WRONG_STATE = {
    "approve": "and only a task in review can be approved",
    "reject": "and only a task in review can be rejected",
    "answer": "and only a parked task takes an answer, or one whose call waits for approval",
    "retry": "so there is nothing to retry",
    "send": "so no agent would read that",
    "edit": "so it is too late to edit it",
    "take": "so it cannot be taken",
    "return": "and only a task that was taken can be returned",
    "done": "so it cannot be marked as done",
    "cancel": "so it is too late to cancel it",
}
