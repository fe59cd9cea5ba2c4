"""The plugin: the queue that it lends to a session, its tool, and the way to run its loop."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import ClassVar, Self

import anyio

from treadle import (
    Agent,
    Api,
    Need,
    Next,
    SessionEnd,
    SessionStart,
    SetupError,
    ToolCall,
    ToolResult,
    TreadleError,
    on,
    require_extra,
    tool,
)
from treadle_plugins.factory.connection import Connect, Connected, Connection, connect
from treadle_plugins.factory.events import (
    Added,
    FactoryFail,
    FactoryHold,
    FactoryIdle,
    FactoryReady,
    TaskAdd,
    TaskChange,
    TaskEnd,
    TaskMerge,
    TaskStart,
    TaskWait,
    TaskWork,
    TrialGate,
    TrialMerge,
)
from treadle_plugins.factory.options import LOOP_NEEDS
from treadle_plugins.factory.pull_events import FactoryStart, FactorySync, TaskPublish, TaskPush
from treadle_plugins.factory.tasks.happenings import Summarised
from treadle_plugins.factory.worker.hooks import PATIENT
from treadle_plugins.factory.worker.trials import TrialHooks

MAX_FILED = 10
MAX_GENERATIONS = 3
MAX_SUMMARY = 4000
OUTAGE = 120
"""Seconds for which a loop waits for a database server that is away."""
_NO_TASK = ToolResult(deny="Only the agent that was given a task can do that. Say it in your answer.")
_FOLLOW_UP = re.compile(r"\.f[0-9a-f]{6}")


@dataclass(kw_only=True)
class Factory(TrialHooks):
    """Takes queued tasks to gated commits. Loaded, it accepts tasks. `run` works on them."""

    events: ClassVar = (
        *(FactoryReady, FactoryFail, FactoryIdle, TaskWait),
        *(TaskAdd, TaskStart, TaskWork, TaskMerge, TaskChange, TaskEnd),
        *(FactoryHold, TrialMerge, TrialGate),
        *(FactoryStart, FactorySync, TaskPush, TaskPublish),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._connection: Connection | None = None
        self._is_winding_down = False
        self.sync_trouble = ""
        """After a run, what kept a plugin for pull requests from doing its part, such as an outage."""
        self.plugin_needs: tuple[str | Need, ...] = ()
        self.trylast = False

    def fully_equipped(self) -> Self:
        """A copy that brings the plugins for unattended work with it, as `treadle factory` runs it."""
        factory = replace(self)
        factory.plugin_needs = (
            # Outermost, the brakes see every denial, and no other plugin's block delays a question.
            Need("brakes", outermost=True, optional=True),
            Need("channel", outermost=True, optional=True),
            *LOOP_NEEDS,
            # This is a class, so that a plugin of the user's own that is named `protect` cannot replace it.
            "treadle_plugins.protect:Protect",
        )
        # Innermost, it lets every other plugin rewrite or deny a `task.add`.
        factory.trylast = True
        return factory

    async def run(self, *, until_idle: bool = False) -> None:
        """Run the loop until the session ends, it has wound down, or with `until_idle` nothing can move."""
        if self._connection is None:
            raise TreadleError("the factory runs inside an engine: use `async with Engine([factory, ...])`")
        connection, stopped, scope = self._connection, anyio.Event(), anyio.CancelScope()
        errors: list[Exception] = []

        async def serve() -> None:
            try:
                with scope:
                    await self._serve(connection, until_idle=until_idle)
            except Exception as error:
                errors.append(_first_of(error))
                await self._tell_of_failure(connection, errors[0])
            finally:
                self._loop, self._is_winding_down = None, False
                stopped.set()

        # As a task of the session, it is stopped by the session's end, which waits until all is saved.
        connection.api.session.start_task(serve)
        try:
            await stopped.wait()
        finally:
            scope.cancel()
        for error in errors:
            raise error

    def wind_down(self) -> None:
        """Start no more attempts, and let `run` return once those under way have ended and merged."""
        self._is_winding_down = True
        if self._loop:
            self._loop.is_winding_down = True
            self._loop.wake()

    @on("session.start", budget=PATIENT)
    async def open(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        database = self._connect(api).store.database
        try:
            await anyio.to_thread.run_sync(database.open)
        except SetupError:
            raise
        except (TreadleError, OSError) as error:  # It may be back by the time that it is needed.
            api.session.tell(str(error))
        await next(e)

    @on("session.end")
    async def close(self, api: Api, e: SessionEnd, next: Next[SessionEnd, None]) -> None:
        await next(e)
        if self._connection:
            self._connection.store.database.close()
        self._connection = None

    @on(Connect, budget=PATIENT)
    async def lend(self, api: Api, e: Connect, next: Next[Connect, Connected]) -> Connected:
        return Connected(self._connect(api), next.origin, self._loop.repo if self._loop else None)

    @on(TaskAdd, budget=PATIENT)
    async def add(self, api: Api, e: TaskAdd, next: Next[TaskAdd, Added]) -> Added:
        if (beneath := await next(e)) != Added():
            return beneath
        try:
            ((task_id, _),) = await self._connect(api).add([e], next.origin)
        except TreadleError as error:
            return Added(deny=str(error))
        return Added(task_id=task_id)

    @on("tool.call", tool="report_summary", budget=PATIENT)
    async def keep_summary(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        result, agent = await next(e), api.agent.get(e.agent_id)
        attempt, run = self._attempt_of(agent), self._run_of(agent)
        if self._loop and attempt and run and run.agent_id == agent.id and result.deny is None:
            summary = self._loop.store.mask(str(e.input.get("summary", "")))[:MAX_SUMMARY]
            await self._loop.store.apply(attempt.task.id, Summarised(attempt.job, summary))
        return result

    @tool
    async def file_task(self, api: Api, agent: Agent, text: str, after_this: bool = True) -> str | ToolResult:
        """File follow-up work for another agent, which will see only this text.

        It starts once your own task has landed, unless after_this is false.
        """
        e = TaskAdd(text=text, parked=self.park_filed)
        if attempt := self._attempt_of(agent):
            parent = attempt.task.id
            if attempt.filed >= MAX_FILED or len(_FOLLOW_UP.findall(parent)) >= MAX_GENERATIONS:
                return ToolResult(deny="This task may file no more. Name the rest in your answer.")
            attempt.filed += 1
            # It is named after its text, so that a second attempt does not file it twice.
            digest = sha256(f"{parent}\n{text.strip()}".encode(errors="replace")).hexdigest()[:6]
            stem = parent if len(parent) <= 56 else f"{parent[:20]}-{parent[-35:]}"
            # Or an agent could file its own change again, to land it with no review.
            e = replace(
                e, task_id=f"{stem}.f{digest}", review=attempt.task.review, labels=attempt.task.labels
            )
            e = replace(e, after=[parent] if after_this else [])
        added = await api.emit(e)
        if attempt and added.task_id and not after_this:  # It may have been filed before, to come after.
            from treadle_plugins.factory.store.filing import drop_after

            await self._connect(api).store.transact(drop_after, added.task_id, attempt.task.id)
        return f"Filed as {added.task_id}." if added.task_id else ToolResult(deny=added.deny)

    @tool
    async def give_up(self, api: Api, agent: Agent, reason: str) -> ToolResult:
        """Say that you cannot do your task, and why. It then waits for a person, as do the tasks after it."""
        attempt, run = self._attempt_of(agent), self._run_of(agent)
        if not (self._loop and attempt and run and run.agent_id == agent.id):
            return _NO_TASK
        return self._loop.stopping.give_up(attempt, run, reason)

    @tool
    async def wait_for_task(self, api: Api, agent: Agent, task_id: str) -> ToolResult:
        """Put your task off until another has landed, such as one that you filed with after_this false.

        Your work is kept. An id that no task has gives you a list of the open ones.
        """
        attempt, run = self._attempt_of(agent), self._run_of(agent)
        if not (self._loop and attempt and run and run.agent_id == agent.id):
            return _NO_TASK
        return await self._loop.stopping.wait_for(attempt, run, task_id)

    def _connect(self, api: Api) -> Connection:
        # It is made on first use, because a plugin further out may file a task before `open` is reached.
        if self._connection is None:
            require_extra("factory", "dbos")
            self._connection = connect(api, self, self._wake)
        return self._connection

    def _wake(self) -> None:
        if self._loop:
            self._loop.wake()

    async def _tell_of_failure(self, connection: Connection, error: Exception) -> None:
        from treadle_plugins.factory.store.home import locked

        # A run from cron that finds the last one still at work has nothing to tell.
        with suppress(OSError, TreadleError), locked(connection.store.database.home.lock_file) as is_alone:
            if is_alone:
                await connection.api.emit(FactoryFail(reason=str(error), backoff=self.backoff))

    async def _serve(self, connection: Connection, *, until_idle: bool) -> None:
        from treadle_plugins.factory.repository import Repository
        from treadle_plugins.factory.store.target import stored_target
        from treadle_plugins.factory.worker.shift import work_shift
        from treadle_plugins.factory.worker.tick import Loop

        api, store = connection.api, connection.store
        store.database.patience = OUTAGE
        route = await api.emit(FactoryStart(remote=self.remote))
        if route.deny is not None:
            raise SetupError(route.deny)
        if route.by_pull_request and self.remote is None:
            raise SetupError('pull requests need a remote. Set remote = "origin" under [plugins.factory].')
        repo = await Repository.open(api, self, last_target=await store.read(stored_target))
        self._loop = loop = Loop(api, self, store, repo, by_pull_request=route.by_pull_request)
        loop.is_winding_down = self._is_winding_down
        await work_shift(loop, until_idle=until_idle)
        self.sync_trouble = loop.syncs.trouble if loop.syncs else ""


def _first_of(error: Exception) -> Exception:
    return _first_of(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
