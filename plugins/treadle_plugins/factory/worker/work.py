"""The first half of an attempt: from a fresh slot to work that has passed its gate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from treadle import Agent, Api, SpawnDenied, SpawnError, TreadleError, TurnComplete, TurnError
from treadle_plugins.factory.events import TaskStart, TaskWork, Worked
from treadle_plugins.factory.landing import afterwards, branches
from treadle_plugins.factory.landing.gates import GateCache, TargetHealth
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.import_isolation import ImportIsolation
from treadle_plugins.factory.slots.left_out import as_reason, describe_ignored
from treadle_plugins.factory.slots.pool import Slots
from treadle_plugins.factory.slots.slot import Owner, Saved
from treadle_plugins.factory.store import picking
from treadle_plugins.factory.store.tasks import TaskStore, in_state, merged_needs
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.tasks.model import State, Task, Work
from treadle_plugins.factory.tasks.reasons import Reason
from treadle_plugins.factory.tasks.wording import sentence
from treadle_plugins.factory.worker import endings
from treadle_plugins.factory.worker.attempt import Attempt, Run
from treadle_plugins.factory.worker.prompts import INSTRUCTIONS, RESUMED, prompt, said
from treadle_plugins.gate import NOT_RUNNABLE, GateRun

MAX_LAST_WORDS = 4000
DENIAL_SAMPLE = 20
"""How many other tasks are tried, to tell whether a denial would hit them all."""


@dataclass(kw_only=True)
class Workshop:
    api: Api
    options: Options
    store: TaskStore
    repo: Repository
    slots: Slots
    gates: GateCache
    target: TargetHealth
    isolation: ImportIsolation

    async def work(self, attempt: Attempt) -> h.Passed | h.Ending:
        task = attempt.task
        for find_news in (self._mended_work, partial(branches.catch_up, self.repo)):
            if news := await find_news(task, attempt.job):
                if not isinstance(newer := await self.store.apply(task.id, news), Task):
                    return h.Interrupted(attempt.job)
                attempt.follow(task := newer)
        base = start = await self.repo.tip()
        conflicts: Sequence[str] = ()
        if task.base and task.work and await self.repo.obtain(task.work, task.ref):
            merged = await self.repo.merger.merge(base, task.base, task.work)
            start, conflicts = await self.repo.commit(merged.tree, task.work, base), merged.conflicts
        elif task.work:
            self.api.session.tell(f"{task.id} starts afresh, because {task.ref} is not on this machine.")
        if task.gate_first and conflicts:
            return h.Failed(attempt.job, Reason("conflict", names=conflicts))
        if task.gate_first and start == base:
            return h.Failed(attempt.job)  # There is nothing to gate, so it takes an agent.
        first = await self._open(attempt, attempt.job, base, start)
        if first.slot.problem and start == base and not self.options.allow_red:
            # This is nothing that an agent did, or could mend.
            return h.Errored(attempt.job, Reason("verbatim", first.slot.problem))
        if task.gate_first:
            return await self._gate_alone(attempt, first)

        slot = first.slot.path
        self.api.observe(
            "task-start", taskId=task.id, attempt=task.attempts, slot=slot, base=base, worker=task.worker
        )
        await self.api.emit(TaskStart(task_id=task.id, text=task.text, attempt=task.attempts, slot=slot))
        text = prompt(task, carried=start != base, conflicts=conflicts, setup_problem=first.slot.problem)
        text = "\n\n".join([text, *await self._dropped_needs(task, base)])
        return await self._let_agents_work(attempt, task, first, text)

    async def _dropped_needs(self, task: Task, base: str) -> list[str]:
        """A warning for each task that this one comes after, and that a person has taken off the target."""
        warnings = []
        for other in await self.store.glance(merged_needs, task.id):
            if await afterwards.is_lost(self.repo, base, other):
                words = sentence(Reason("dropped", subject=other.id))
                warnings.append(f"The task {task.id} comes after {other.id}. {words}")
                self.api.session.tell(warnings[-1])
        return warnings

    async def _mended_work(self, task: Task, job: str) -> h.Saved | None:
        if task.ref and task.base and (commit := await self.slots.save_again(task.ref)):
            return h.Saved(job, Work(task.ref, task.base, commit))
        return None

    async def _let_agents_work(
        self, attempt: Attempt, task: Task, first: Run, text: str
    ) -> h.Passed | h.Ending:
        """`task` is as the prompt has it. Later notes are sent after it."""
        calls = 0

        async def core(e: TaskWork) -> Worked:
            nonlocal calls
            calls += 1
            name = f"{attempt.job}-{calls}"
            run = first if calls == 1 else await self._open(attempt, name, first.base, first.slot.start)
            run.notes_read = len(task.notes)
            return await self._run_agent(attempt, run, e)

        e = TaskWork(task_id=task.id, text=task.text, attempt=task.attempts, prompt=text, labels=task.labels)
        try:
            delivery = await self.api.deliver(replace(e, backend=task.backend, model=task.model), core)
        finally:
            # If no hook gets to choose, as at a timeout, the task goes on from a run that has passed.
            attempt.runs.sort(key=lambda run: isinstance(run.ending, h.Passed))
        # A hook only chooses among the runs. What it says of one counts for nothing.
        kept = attempt.run_at((worked := delivery.result).slot)
        for failure in delivery.failures:
            self.api.session.tell(f"{task.id}: {failure.reason}")
            if not (kept and isinstance(kept.ending, h.Passed)):
                kept = next((run for run in attempt.runs if isinstance(run.ending, h.Passed)), kept)
        if kept is None or kept.ending is None:
            return h.Stuck(attempt.job, Reason("foreign-result", worked.reason))
        if kept.turn:
            conversation = endings.conversation_after(kept.turn, task.conversation)
            words = kept.turn.answer[-MAX_LAST_WORDS:] or task.last_words
            await self.store.apply(task.id, h.AgentEnded(attempt.job, words, conversation, kept.notes_read))
            attempt.retry_after = endings.retry_after(kept.turn)
        attempt.runs.sort(key=lambda run: run is kept)  # The slot that is saved last has the task's work.
        return kept.ending

    async def _run_agent(self, attempt: Attempt, run: Run, e: TaskWork) -> Worked:
        worked = Worked(slot=run.slot.path, base=run.base)
        try:
            agent = await self._spawn(attempt.task, run.slot.path, e)
        except SpawnDenied as error:
            hits_all = await self._denies_every_task(attempt.task, run.slot.path)
            run.ending = endings.of_denial(attempt.job, str(error), hits_all=hits_all)
            return replace(worked, outcome="denied", reason=str(error))
        except SpawnError as error:
            run.ending = endings.of_spawn_error(attempt.job, attempt.task, str(error))
            return replace(worked, outcome="error", reason=str(error), error=TurnError(kind="crash"))
        run.agent_id = agent.id
        turn = await self._steer_until_idle(attempt, run, agent)
        run.turn = turn = replace(turn, answer=self.store.mask(turn.answer))  # A cut could halve a secret.
        worked = replace(
            worked, outcome=turn.outcome, answer=turn.answer, reason=turn.reason, agent_id=agent.id
        )
        if turn.outcome != "done":
            run.ending = run.own_ending or await self._of_unfinished(attempt, run, turn)
            return replace(worked, error=turn.error)
        saved = await self._as_gated(run)
        answers = dict.fromkeys(answer[:2000] for answer in (run.first_answer, turn.answer) if answer)
        words = "\n".join([*answers, describe_ignored(saved.ignored)]).strip()
        run.ending = await self._judge(attempt, run, saved, Reason("unchanged", words))
        return replace(worked, commit=saved.commit)

    async def _of_unfinished(self, attempt: Attempt, run: Run, turn: TurnComplete) -> h.Ending:
        # The gate's program may have left the machine since it ran on the target.
        may_be_the_machine = turn.outcome == "gate_failed" and run.gate_exit_code in NOT_RUNNABLE
        if may_be_the_machine and await self.target.obstacle(await self.repo.tip(), again=True):
            return h.Interrupted(attempt.job)
        is_default = attempt.task.backend in (None, self.api.agent.backend().name)
        return endings.of_turn(attempt, run, turn, on_default_backend=is_default)

    async def _spawn(self, task: Task, slot: Path, e: TaskWork) -> Agent:
        keywords = _spawn_keywords(task, slot)
        keywords.update(backend=e.backend, model=e.model, env=await self.isolation.env(slot))
        if self.options.resume and task.conversation:
            keywords["backend"] = e.backend or self.api.agent.backend().name
            try:
                text = f"{e.prompt}\n\n{RESUMED.format(slot=slot)}"
                return await self.api.agent.spawn(text, resume_from=task.conversation, **keywords)
            except SpawnDenied:
                raise
            except SpawnError as error:  # It may lie on another machine, or belong to another backend.
                self.api.session.tell(f"{task.id} goes on in a new conversation: {error}")
        return await self.api.agent.spawn(e.prompt, **keywords)

    async def _denies_every_task(self, denied: Task, slot: Path) -> bool:
        """The hooks are asked about other tasks. If there are few, a plain one joins them."""
        tasks = await self.store.read(picking.ready, limit=DENIAL_SAMPLE)
        tasks += [task for task in await self.store.read(in_state, State.WORKING) if task.id != denied.id]
        if len(tasks) < 2:
            tasks.append(Task(id="any-task", text="Do nothing.", attempts=1))
        for task in tasks:
            with suppress(SpawnError):
                if await self.api.agent.denial(task.text, **_spawn_keywords(task, slot)) is None:
                    return False
        return True

    async def _steer_until_idle(self, attempt: Attempt, run: Run, agent: Agent) -> TurnComplete:
        """Pass on what people send to the task, until the agent has ended with nothing left to read."""
        sending = anyio.Lock()

        async def pass_on_notes() -> None:
            while True:
                change = attempt.next_change
                async with sending:
                    for note in attempt.task.notes[run.notes_read :]:
                        if not (await self.api.session.send(agent.id, said(note))).delivered:
                            return  # The note stays unread, so the next agent gets it.
                        run.notes_read += 1
                await change.wait()

        async with anyio.create_task_group() as group:
            group.start_soon(pass_on_notes)
            while not group.cancel_scope.cancel_called:
                turn = await self.api.agent.wait(agent.id)
                async with (
                    sending
                ):  # A message on its way would wake the agent after we have judged its slot.
                    if agent.status != "running":
                        turn = await self.api.agent.wait(agent.id)
                        group.cancel_scope.cancel()
        return turn

    async def _gate_alone(self, attempt: Attempt, run: Run) -> h.Passed | h.Ending:
        """For work that needs an agent only if it fails."""
        if run.slot.problem:
            return h.Failed(attempt.job, Reason("gate-red", run.slot.problem))
        try:
            gate = await self.api.emit(GateRun(slot=run.slot.path, task_ids=[attempt.task.id]))
        except TreadleError as error:
            return h.Stuck(attempt.job, Reason("gate-unknown", f"The gate could not run. {error}"))
        if gate.result == "fail":
            return h.Failed(attempt.job, Reason("gate-red", gate.report))
        if gate.result != "pass":
            return h.Stuck(attempt.job, Reason("gate-unknown", f"The gate could not run. {gate.report}"))
        return await self._judge(attempt, run, await self._as_gated(run), Reason("redundant"))

    async def _as_gated(self, run: Run) -> Saved:
        """What the gate itself wrote in the slot is not the agent's work."""
        run.gated = run.gated or replace(await self.slots.save(run.slot), whole=False)
        return run.gated

    async def _judge(self, attempt: Attempt, run: Run, saved: Saved, if_empty: Reason) -> h.Passed | h.Ending:
        """Of a slot whose gate has passed."""
        if saved.needs_person:
            return h.Stuck(attempt.job, as_reason(saved.left_out))
        if saved.files_with_secrets:
            return h.Failed(attempt.job, Reason("secret", names=saved.files_with_secrets))
        tree = await self.repo.tree(saved.commit)
        if tree == await self.repo.tree(run.base):
            return h.Unchanged(attempt.job, if_empty)
        if files := await self.repo.merger.unresolved(run.base, saved.commit):
            return h.Failed(attempt.job, Reason("markers", names=files))
        # A pass counts for the tree only if the gate can have seen nothing else.
        if saved.whole and not (self.options.setup or self.options.copy or self.options.keep):
            await self.gates.remember_pass(tree)
        assert run.slot.owner
        return h.Passed(attempt.job, Work(run.slot.owner.ref, run.base, saved.commit))

    async def _open(self, attempt: Attempt, name: str, base: str, start: str) -> Run:
        task_id = attempt.task.id
        slot = await self.slots.open(f"{task_id}-{name}", start)
        attempt.has_had_rivals |= bool(attempt.runs)
        attempt.runs.append(run := Run(slot, base))
        ref = f"refs/treadle/tasks/{task_id}/{name}"
        owner = Owner(task_id=task_id, job=attempt.job, ref=ref, base=base, start=start, copied=slot.copied)
        feedback = attempt.task.feedback
        unmended = feedback.names if feedback and feedback.kind == "was-left-out" else ()
        self.slots.assign(slot, owner, conflicted=unmended)
        return run


def _spawn_keywords(task: Task, slot: Path) -> dict[str, Any]:
    pairs = (label.partition("=") for label in task.labels)
    labels = {name: value if has_value else True for name, has_value, value in pairs}
    return {
        "description": task.title,
        "slot": slot,
        "instructions": INSTRUCTIONS,
        "backend": task.backend,
        "model": task.model,
        "labels": {**labels, "task": task.id, "attempt": task.attempts},
    }
