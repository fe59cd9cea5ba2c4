"""The hooks through which the loop follows its agents and gates. They do nothing while no loop runs."""

from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from treadle import (
    Agent,
    AgentSpawn,
    AgentStop,
    Answer,
    Api,
    Completed,
    Next,
    ProcessError,
    ProcessRun,
    Stop,
    ToolCall,
    ToolResult,
    TurnComplete,
    TurnStart,
    TurnStep,
    UserAsk,
    Verdict,
    on,
)
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.tasks.happenings import CallEnded, CallWaits
from treadle_plugins.factory.tasks.model import PendingCall, title
from treadle_plugins.factory.worker.attempt import AGENT_VARIABLE, Attempt, Run, current
from treadle_plugins.gate import GateResult, GateRun

if TYPE_CHECKING:
    from treadle_plugins.factory.worker.tick import Loop

PATIENT = 120
"""The budget of a hook that waits for the database."""
_UNTIL_ANSWERED = None  # The plugin that asks has a timeout of its own.


class LoopHooks(Options):
    """The part of the `Factory` plugin that serves its loop."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._loop: Loop | None = None

    @on("agent.spawn")
    async def enlist(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        if self._loop and (attempt := self._loop.attempts.at(e.slot) or current.get()):
            env = {**e.env, AGENT_VARIABLE: self._loop.store.database.name}
            e = replace(e, env=env, labels={"task": attempt.task.id, **e.labels})
        return await next(e)

    @on("agent.stop", budget=PATIENT)
    async def expect_gate(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        agent = api.agent.get(e.agent_id)
        if self._loop and not agent.read_only and (run := self._run_of(agent)):
            run.gated = None
            if agent.id == run.agent_id and (stop := await self._loop.stopping.before_gate(run, e.answer)):
                return stop
        return await next(e)

    @on(GateRun, budget=PATIENT)
    async def save_first(self, api: Api, e: GateRun, next: Next[GateRun, GateResult]) -> GateResult:
        if self._loop:
            await self._loop.attempts.before_gate(e.slot)
        return await next(e)

    @on("process.run", budget=PATIENT)
    async def confine_gate(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        loop, slot = self._loop, e.slot
        if not (next.origin == "gate" and loop and slot and slot.is_relative_to(loop.root)):
            return await next(e)
        async with loop.attempts.gating(slot):
            try:
                done = await next(await loop.isolation.confine(e, slot))
            except ProcessError:  # A landing may remove a file just as the sandbox goes to hide it.
                done = await next(await loop.isolation.confine(e, slot))
        if run := loop.attempts.run_in(slot):
            run.gate_timeouts += done.timed_out
            run.gate_exit_code = done.exit_code
            run.slot.passes_on &= not done.over_limit  # What `keep` names may be what fills it.
        return replace(done, stdout=loop.repo.secrets.mask(done.stdout))

    @on("tool.call")
    async def follow_call(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        agent = api.agent.get(e.agent_id)
        if not (self._loop and (attempt := self._attempt_of(agent))):
            return await next(e)
        attempt.tool_calls += 1
        attempt.last_tool, attempt.is_at_gate = e.tool, False
        if e.tool == "record_progress":
            attempt.own_words = title(self._loop.store.mask(str(e.input.get("message", ""))), 200)
        if (run := attempt.run_at(agent.slot)) is None:
            return await next(e)
        with self._loop.slots.watch(run.slot, e):
            return await next(e)

    @on("user.ask", kind="approval", budget=_UNTIL_ANSWERED)
    async def await_answer(self, api: Api, e: UserAsk, next: Next[UserAsk, Answer]) -> Answer:
        """Puts a call that waits for `approve` where `status` shows it, and `task answer` reaches it."""
        answer, loop = await next(e), self._loop
        if answer.text is not None or next.origin != "approve" or loop is None:
            return answer
        if (attempt := self._attempt_of(api.agent.get(e.agent_id))) is None:
            return answer
        try:
            call = PendingCall(e.id, e.call.tool if e.call else "", e.question)
            await loop.store.apply(attempt.task.id, CallWaits(attempt.job, call))
            api.observe("task-call", taskId=attempt.task.id, id=e.id, tool=call.tool, question=e.question)
            return Answer(text=await attempt.answer_to(e.id))
        finally:
            with anyio.CancelScope(shield=True):
                await loop.store.apply(attempt.task.id, CallEnded(attempt.job, e.id))

    @on("turn.start", budget=PATIENT)
    async def learn_secrets(self, api: Api, e: TurnStart, next: Next[TurnStart, None]) -> None:
        if self._loop:
            agent = api.agent.get(e.agent_id)
            await self._loop.repo.secrets.learn({**(agent.sandbox.env if agent.sandbox else {}), **agent.env})
        await next(e)

    @on("turn.step", budget=PATIENT)
    async def charge_step(self, api: Api, e: TurnStep, next: Next[TurnStep, None]) -> None:
        if self._loop:
            await self._loop.costs.charge(api.agent.get(e.agent_id))
        await next(e)

    @on("turn.complete", budget=PATIENT)
    async def charge_turn(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        agent = api.agent.get(e.agent_id)
        if attempt := self._attempt_of(agent):
            attempt.last_turn = e
        if self._loop:
            await self._loop.costs.close_turn(agent, e.usage)
        await next(e)

    def _attempt_of(self, agent: Agent) -> Attempt | None:
        return self._loop.attempts.of_agent(agent) if self._loop else None

    def _run_of(self, agent: Agent) -> Run | None:
        attempt = self._attempt_of(agent)
        return attempt.run_at(agent.slot) if attempt else None
