"""The plugin: its hooks, its tool, and the way to run its loop."""

import re
from contextlib import closing, suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, ClassVar

import anyio

from treadle import (
    Agent,
    AgentStop,
    Api,
    Completed,
    Next,
    ProcessError,
    ProcessRun,
    SessionEnd,
    SessionStart,
    Stop,
    ToolResult,
    TreadleError,
    TurnComplete,
    TurnStep,
    on,
    require_extra,
    tool,
)
from treadle_plugins.factory.events import Added, TaskAdd, TaskEnd, TaskMerge, TaskStart
from treadle_plugins.factory.options import Options
from treadle_plugins.gate import GateResult, GateRun

if TYPE_CHECKING:
    from treadle_plugins.factory.worker.attempt import Attempt
    from treadle_plugins.factory.worker.tick import Loop

MAX_FILED = 10
MAX_GENERATIONS = 3
_FOLLOW_UP = re.compile(r"\.f[0-9a-f]{6}")
_PATIENT = 120  # these hooks wait for the database


@dataclass(kw_only=True)
class Factory(Options):
    """Takes queued tasks to gated commits. Loaded, it accepts tasks. `run` works on them."""

    events: ClassVar = (TaskAdd, TaskStart, TaskMerge, TaskEnd)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._api: Api | None = None
        self._loop: Loop | None = None
        self._winding_down = False
        self._charged: dict[str, float] = {}

    async def run(self, *, until_idle: bool = False) -> None:
        """Run the loop until the session ends, it has wound down, or with `until_idle` nothing can move."""
        if self._api is None:
            raise TreadleError("the factory runs inside an engine: use `async with Engine([factory, ...])`")
        api, stopped = self._api, anyio.Event()
        errors: list[Exception] = []

        async def serve() -> None:
            from treadle_plugins.factory.repository import Repository
            from treadle_plugins.factory.slots.pool import refuse_local_filters
            from treadle_plugins.factory.worker.tick import Loop

            try:
                with scope:
                    repo = await Repository.open(api, self)
                    await refuse_local_filters(repo.git)
                    self._loop = Loop(api, self, self._ledger, repo)
                    self._loop.winding_down = self._winding_down
                    await self._loop.run(until_idle=until_idle)
            except Exception as error:
                errors.append(error)
            finally:
                self._loop, self._winding_down = None, False
                stopped.set()

        scope = anyio.CancelScope()
        api.session.start_task(serve)  # so that the session's end stops it, and waits until all is saved
        try:
            await stopped.wait()
        finally:
            scope.cancel()
        for error in errors:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error

    def wind_down(self) -> None:
        """Start no more attempts, and let `run` return once those under way have ended and merged."""
        self._winding_down = True
        if self._loop:
            self._loop.winding_down = True

    @on("session.start", budget=_PATIENT)
    async def open(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        require_extra("factory", "dbos")
        from treadle_plugins.factory.store.database import Database
        from treadle_plugins.factory.store.ledger import Ledger

        database = await anyio.to_thread.run_sync(Database, self.database, api.session.state_dir)
        if database.url.password:
            api.redact(f":{database.url.password}@")
        self._api, self._ledger = api, Ledger(api, database, self)
        await next(e)

    @on("session.end")
    async def close(self, api: Api, e: SessionEnd, next: Next[SessionEnd, None]) -> None:
        await next(e)
        if self._api:
            self._ledger.database.close()
        self._api = None

    @on(TaskAdd, budget=_PATIENT)
    async def add(self, api: Api, e: TaskAdd, next: Next[TaskAdd, Added]) -> Added:
        from treadle_plugins.factory.backlog import Backlog
        from treadle_plugins.factory.store.database import Database

        def add() -> tuple[str, bool]:
            # Not the loop's connection: a plugin further out may file a task before that is open.
            with closing(Database(self.database, api.session.state_dir)) as database:
                return Backlog(database).add([e])[0]

        if (beneath := await next(e)) != Added():
            return beneath
        try:
            task_id, is_new = await anyio.to_thread.run_sync(add)
        except TreadleError as error:
            return Added(deny=str(error))
        if is_new:
            api.observe("task-add", taskId=task_id, text=e.text, after=e.after, origin=next.origin)
        return Added(task_id=task_id)

    @tool
    async def file_task(self, api: Api, agent: Agent, text: str, after_this: bool = True) -> str | ToolResult:
        """File follow-up work for another agent, which will see only this text.

        It starts once your own task has landed, unless after_this is false.
        """
        e = TaskAdd(text=text)
        if attempt := self._attempt_of(agent):
            parent = attempt.task.id
            if attempt.filed >= MAX_FILED or len(_FOLLOW_UP.findall(parent)) >= MAX_GENERATIONS:
                return ToolResult(deny="This task may file no more. Name the rest in your answer.")
            attempt.filed += 1
            # Named after its text, so that a second attempt does not file it twice.
            digest = sha256(f"{parent}\n{text.strip()}".encode(errors="replace")).hexdigest()[:6]
            stem = parent if len(parent) <= 56 else f"{parent[:20]}-{parent[-35:]}"
            e = TaskAdd(text=text, task_id=f"{stem}.f{digest}", after=[parent] * after_this)
        added = await api.emit(e)
        return f"Filed as {added.task_id}." if added.task_id else ToolResult(deny=added.deny)

    @on("agent.stop")
    async def expect_gate(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        agent = api.agent.get(e.agent_id)
        if not agent.read_only and (attempt := self._attempt_of(agent)):
            attempt.gated = None
        return await next(e)

    @on(GateRun, budget=_PATIENT)
    async def save_first(self, api: Api, e: GateRun, next: Next[GateRun, GateResult]) -> GateResult:
        if self._loop:
            await self._loop.attempts.before_gate(e.slot)
        return await next(e)

    @on("process.run", budget=_PATIENT)
    async def confine_gate(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        loop, slot = self._loop, e.slot
        if not (next.origin == "gate" and loop and slot and slot.is_relative_to(loop.root)):
            return await next(e)
        async with loop.attempts.gating(slot):
            with suppress(ProcessError):  # a landing may remove a file just as the sandbox goes to hide it
                return await next(await loop.own_code.confine(e, slot))
            return await next(await loop.own_code.confine(e, slot))

    @on("turn.step", budget=_PATIENT)
    async def charge_step(self, api: Api, e: TurnStep, next: Next[TurnStep, None]) -> None:
        await self._charge(api.agent.get(e.agent_id))
        await next(e)

    @on("turn.complete", budget=_PATIENT)
    async def charge_turn(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        await self._charge(api.agent.get(e.agent_id))
        self._charged = {a.id: self._charged[a.id] for a in api.agent.list() if a.id in self._charged}
        if self.max_cost and e.usage.output_tokens and e.usage.cost is None:
            api.session.tell("factory: a model has no known cost, so max_cost cannot count it.")
        await next(e)

    async def _charge(self, agent: Agent) -> None:
        if self._loop and (cost := (agent.usage.cost or 0) - self._charged.get(agent.id, 0)) > 0:
            self._charged[agent.id] = agent.usage.cost or 0
            attempt = self._attempt_of(agent)
            with anyio.CancelScope(shield=True):
                await self._ledger.charge(attempt.task.id if attempt else None, cost)

    def _attempt_of(self, agent: Agent) -> "Attempt | None":
        return self._loop.attempts.in_slot(agent.slot) if self._loop else None
