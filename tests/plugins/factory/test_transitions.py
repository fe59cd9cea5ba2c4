"""Random lives of a few tasks, driven through the pure transition function and through the store."""

import random
from collections import Counter
from typing import get_args

import pytest

from treadle_plugins import TaskAdd
from treadle_plugins.factory.store import filing, history
from treadle_plugins.factory.store.tasks import Transaction, get
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks import wording
from treadle_plugins.factory.tasks.model import OPEN, PendingCall, State, Task, Work
from treadle_plugins.factory.tasks.reasons import Kind, Reason
from treadle_plugins.factory.tasks.transitions import Circumstances, Refusal, transition
from treadle_plugins.factory.tasks.waiting import Surroundings, waits_for

Q, W, C, R, M, P, T = OPEN
# Beside these, a person may stop any open task, and a landing that has happened is recorded in any state.
WAYS = {
    Q: {W},
    W: {C, State.NO_CHANGE, Q, P},
    C: {M, R, Q, P, State.NO_CHANGE},
    R: {M, Q},
    M: {State.NO_CHANGE, Q, P, R},
    P: {Q},
    T: {Q},
    State.NO_CHANGE: {Q},
    State.CANCELLED: {Q},
}


def something(rng, task):
    """Mostly what the task's own job might say, and now and then what a stale one or a person does."""
    job = task.job if task.job and rng.random() < 0.9 else f"job{rng.randrange(1000)}"
    commit = task.work if task.work and rng.random() < 0.9 else f"commit{rng.randrange(1000)}"
    work, why = Work(f"refs/{job}", "base", f"commit{rng.randrange(1000)}"), Reason("verbatim", "Because.")
    endings = (h.Undecided, h.Unchanged, h.Failed, h.Asked, h.Postponed, h.Stuck, h.Errored, h.Interrupted)
    onward = [h.Started(job, "w"), h.Passed(job, work), h.Allowed(job), h.Approve(seen=commit)]
    choices = [
        *onward * 8,
        *(ending(job, why) for ending in endings),
        *(kind(text="Words.") for kind in h.COMMANDS),
        h.Allowed(job, Reason("review", "Risky.")),
        h.Return(work=work),
        h.Edit(review=rng.random() < 0.5),
        h.AgentEnded(job, "Done.", "agent", len(task.notes)),
        h.CallWaits(job, PendingCall(f"q{rng.randrange(1000)}", "Bash", "May it?")),
        h.Saved(job, work),
        h.Omitted(why),
        h.Blocked(commit, why),
        h.Conflicted(commit, ("CHANGES",)),
        h.TurnedDown(commit, why),
        h.Redundant(commit),
        h.Unapproved(commit),
        h.LandingBegun(commit, job, "w"),
        h.Charged(0.5),
        *([h.Landed("landed")] * 3 if task.state is M else []),
    ]
    return rng.choice(choices)


def circumstances(rng):
    living = rng.choice([(), ("w",)])
    return Circumstances(now=rng.random(), attempts=2, backoff=1, review=rng.random() < 0.3, living=living)


@pytest.fixture(scope="module")
def steps():
    rng, found = random.Random(10), []
    for _ in range(600):
        task = Task(id="t", text="Work.", review=rng.random() < 0.3)
        for _ in range(60):
            happening, given = something(rng, task), circumstances(rng)
            found.append((task, happening, given, after := transition(task, happening, given)))
            task = task if isinstance(after, Refusal) else after
    return found


@pytest.fixture
def moves(steps):
    return [step for step in steps if isinstance(step[3], Task)]


def test_every_state_is_reached(moves):
    assert {after.state for *_, after in moves} == set(State)


def test_a_task_goes_only_the_ways_of_the_diagram(moves):
    for before, happening, _, after in moves:
        stops = {T, State.DONE, State.CANCELLED} if before.state in OPEN else set()
        ways = {State.MERGED} if isinstance(happening, h.Landed) else WAYS.get(before.state, set()) | stops
        assert after.state is before.state or after.state in ways, (before, happening)


@pytest.mark.parametrize("around", [Surroundings(), Surroundings(loop_runs=False)])
def test_every_open_task_has_a_named_reason_to_wait(moves, around):
    for *_, after in moves:
        if after.state in OPEN:
            assert waits_for(after, around), after


def test_a_task_that_waits_for_a_person_tells_them_a_command(moves):
    for *_, after in moves:
        if after.state in (R, P, T):
            assert "`treadle task " in wording.explanation("t", after.state, [after.reason])


def test_a_landing_begins_only_with_the_very_work_that_was_approved(moves):
    begun = [move for move in moves if isinstance(move[1], h.LandingBegun)]
    reviewed = [after for before, _, given, after in begun if before.review or given.review]
    assert reviewed
    assert all(task.approved == task.work for task in reviewed)


def test_an_approval_is_void_once_an_agent_runs(moves):
    assert all(after.approved is None for *_, after in moves if after.state is W)


def test_only_the_agents_own_fault_counts_as_a_failure(moves):
    blamed = Counter(
        type(happening) for before, happening, _, after in moves if after.failures > before.failures
    )
    assert {h.Failed, h.TurnedDown} <= blamed.keys() <= {h.Failed, h.TurnedDown, h.Conflicted}
    assert all(after.attempts >= 0 for *_, after in moves)


def test_a_refused_command_is_told_the_tasks_id_and_a_way_on(steps):
    for task, happening, given, why in steps[:5000]:
        if isinstance(why, Refusal) and isinstance(happening, h.Command):
            text = wording.refusal(task, happening, why, given)
            assert "treadle task " in text or "--call" in text


def test_every_kind_of_reason_has_its_sentence():
    assert wording.SENTENCES.keys() == set(get_args(Kind))


def test_the_store_keeps_what_the_function_gives_and_a_refusal_changes_no_row(shop):
    rng, outcomes = random.Random(11), Counter()
    with shop.database() as database, database.writing() as db:
        ids = [
            task_id
            for task_id, _ in filing.add(
                Transaction(db, circumstances(rng)), [TaskAdd(text="Work.")] * 40, ""
            )
        ]
        for _ in range(1500):
            task, given = get(db, rng.choice(ids)), circumstances(rng)
            entries = history.of_task(db, task.id)
            after = Transaction(db, given).apply(task, something(rng, task))
            outcomes[type(after)] += 1
            if isinstance(after, Refusal):
                assert (get(db, task.id), history.of_task(db, task.id)) == (task, entries)
            else:
                assert get(db, task.id) == after
                assert history.of_task(db, task.id)[-1].state is after.state
    assert min(outcomes[Task], outcomes[Refusal]) > 100
