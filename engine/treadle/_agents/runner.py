"""One agent, from its spawn to its close.

agent.spawn -> turn.start -> (turn.step | tool.call -> tool.check)* -> agent.stop -> turn.complete
                                ^------------- Stop(block=text) -----------'
"""

import asyncio
import shutil
import traceback

import anyio

from treadle._agents import archive, spawning
from treadle._agents.answers import MAX_CORRECTIONS, BadAnswer
from treadle._agents.connection import BackendConnection
from treadle._agents.context import SessionContext
from treadle._agents.host import AgentHost
from treadle._agents.turn import Turn
from treadle._errors import HookError, SpawnError, TreadleError, describe
from treadle._events.agent import Agent
from treadle._events.events import AgentStop, TurnComplete, TurnStart
from treadle._events.results import Sent, Verdict
from treadle.backends.protocol import BackendError

MAX_BLOCKS = 25
_OWN_TOOLS = (
    "{plugins} cannot screen all that a model on {backend} reads, because that CLI runs its own tools, and "
    'cuts or shows some results before any hook. Where the backend offers it, set tools = "engine".'
)


class AgentRunner:
    """Owns the task in which one agent takes its turns, and the state of its resumes and its close."""

    def __init__(self, context: SessionContext, agent: Agent, parent: "AgentRunner | None") -> None:
        self.agent = agent
        self.aborts = 0
        """Lets a resume or a child, whose hooks were running meanwhile, see that it comes too late."""
        self.closing = False
        self._context = context
        self._host: AgentHost = AgentHost(context, agent, parent._host if parent else None)
        self._conversation = context.backends[agent.backend].conversation(self._host)
        self._prompt = [agent.prompt]
        self._last: TurnComplete | None = None
        self._wake = asyncio.Event()
        self._quiet = asyncio.Event()
        """Set while the agent is idle, with its hooks done and no message pending."""
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Connect. The first turn begins only once the caller has gone on."""
        if self.agent.labels:
            self._context.log.labels[self.agent.id] = self.agent.labels
        self._warn_of_unscreened_results()
        try:
            # A CLI starts with its system prompt, and hooks must not be shown that before `spawn` returns.
            if not self._host.screen.listeners:
                with self._host.turn.calls.enter():  # This lets an abort reach a backend that hangs here.
                    await self._connect()
        except BaseException as error:
            self._task = self._context.tasks.start(self._free())
            if not isinstance(error, Exception):
                raise
            await self.closed()
            raise SpawnError(f"{self.agent.backend} could not start: {describe(error)}") from error
        self._context.busy.hold()
        self._task = self._context.tasks.start(self._run())

    def _warn_of_unscreened_results(self) -> None:
        host = self._host
        if host.screen.listeners and host.abilities.own_tools:
            plugins = ", ".join(host.screen.listeners)
            host.tell(_OWN_TOOLS.format(plugins=plugins, backend=self.agent.backend))

    def system_prompt(self) -> str:
        return self._host.system_prompt()

    async def send(self, text: str, origin: str) -> Sent:
        aborts = self.aborts
        try:
            text = await self._host.screen.text(text, "message")
        except HookError as error:
            return Sent(deny=str(error))
        if self.aborts > aborts and not self.closing:
            return Sent(deny="The agent was aborted while hooks read the message.")
        if self.agent.status == "idle" and not self.closing and (deny := await self._refusal(text, origin)):
            return Sent(deny=deny)
        if self.closing:
            return Sent(deny=f"The agent {self.agent.id} is closed.")
        self._host.messages.append(text)
        self._host.observe("session.send", origin=origin, text=text)
        self._begin_turn()
        return Sent(delivered=True)

    async def wait(self) -> TurnComplete:
        while not self._quiet.is_set():
            await self._quiet.wait()
        if self._last is None:
            raise SpawnError(f"the agent {self.agent.id} never started")
        return self._last

    def abort(self, outcome: str, reason: str) -> None:
        self.aborts += 1
        self._drop_messages(outcome)
        self._host.end(outcome, reason)

    def close(self, reason: str) -> None:
        self.closing = True
        self.abort("aborted", reason)
        self._wake.set()

    async def closed(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        self._context.inside.set(self.agent.id)
        try:
            while self.agent.status == "running":
                await self._take_turn()
                await self._resume_for_late_messages()
                if self.agent.status != "running":
                    self._quiet.set()
                    self._context.busy.release()
                    await self._idle()
        finally:
            if not self._quiet.is_set():
                self._context.busy.release()
            await self._free()

    async def _take_turn(self) -> None:
        host, turn = self._host, self._host.turn
        try:
            with turn.scope:
                await self._work(turn)
        except BackendError as error:
            host.end("error", str(error), error.error)
        except Exception as error:
            if not isinstance(error, TreadleError):
                host.observe("backend.error", error=describe(error), traceback=traceback.format_exc())
            host.end("hook_failed" if isinstance(error, HookError) else "error", describe(error))
        finally:
            host.end("aborted", "The agent's task was cancelled.")
            await self._complete(turn)

    async def _work(self, turn: Turn) -> None:
        host, hooks = self._host, self._context.hooks
        texts, self._prompt = self._prompt, []
        text = "\n\n".join(texts or host.messages)
        host.observe("turn.start", text=text)
        with turn.notice():
            await hooks.emit(TurnStart(agent_id=self.agent.id, text=text))
        texts = [await host.screen.text(prompt, "prompt") for prompt in texts]
        for blocks in range(MAX_BLOCKS + 1):
            await self._get_answer(turn, texts)
            stop = await hooks.emit(
                AgentStop(
                    agent_id=self.agent.id,
                    answer=turn.answer,
                    cwd=self.agent.cwd,
                    stop_hook_active=blocks > 0,
                )
            )
            if stop.allows or stop.outcome not in (None, "done"):
                return host.end("done" if stop.allows else stop.outcome, stop.reason)
            texts = [await self._block(stop.block or "")]
        return host.end(
            "max_blocks", f"The finish was blocked more than {MAX_BLOCKS} times. Last: {texts[0]}"
        )

    async def _block(self, reason: str) -> str:
        """Record that the agent is sent back to work, and give the text that it is to read."""
        text = await self._host.screen.text(reason, "block")
        self._host.observe("turn.block", text=text)
        return text or "You may not finish yet."

    async def _get_answer(self, turn: Turn, texts: list[str]) -> None:
        """Get replies until no message waits, and the last one has the type that the spawn asked for."""
        host, answer_format = self._host, self._host.instructions.answer_format
        for corrections in range(MAX_CORRECTIONS + 1):
            await self._get_reply(turn, texts)
            while host.messages:
                await self._get_reply(turn, [])
            try:
                turn.output = answer_format.parse(turn.answer) if answer_format else None
                return
            except BadAnswer as fault:
                if corrections == MAX_CORRECTIONS:
                    host.end("bad_output", str(fault))
                    await anyio.lowlevel.checkpoint()  # The end of the turn cancels it here.
                texts = [await self._block(f"{fault} Answer again, with the JSON value alone.")]

    async def _get_reply(self, turn: Turn, texts: list[str]) -> None:
        """Give the model the floor until it stops, and leave the tree still."""
        host = self._host
        host.limit_steps(turn.steps + 1)
        await host.instructions.refresh()
        await anyio.lowlevel.checkpoint_if_cancelled()
        turn.thinking = True
        host.heard()
        connection = await self._connect()
        await anyio.lowlevel.checkpoint_if_cancelled()
        turn.prompted = True
        host.stopwatch.restart()
        turn.answer = await connection.reply("\n\n".join([*texts, *host.take_messages()]))
        turn.thinking = False
        host.heard()
        await turn.calls.end()
        await host.workbench.settle()
        await anyio.lowlevel.checkpoint_if_cancelled()
        if not self.agent.cwd.is_dir():
            raise BackendError(f"The agent's working folder {self.agent.cwd} is gone.")

    async def _complete(self, turn: Turn) -> None:
        host = self._host
        if host.connection is not None and not host.connection.alive:
            await self._disconnect()
        if turn.outcome in ("error", "hook_failed") and not turn.prompted:
            self._drop_messages(turn.outcome)  # They would start one failing turn after another.
        await turn.calls.end()
        await host.workbench.settle()
        self.agent.status, self.agent.silent_since = "idle", None
        self._last = e = turn.complete(self.agent.id)
        error = {"error": e.error} if e.error else {}
        host.observe(
            "turn.complete", outcome=e.outcome, reason=e.reason, answer=e.answer, usage=e.usage, **error
        )
        await self._context.hooks.emit(e)

    async def _resume_for_late_messages(self) -> None:
        """Messages that came too late for the turn get one of their own."""
        if self.agent.status == "idle" and self._host.messages:
            deny = await self._refusal("\n\n".join(self._host.messages), "engine")
            if deny is None and self._host.messages:
                self._begin_turn()
            elif deny is not None and self.agent.status == "idle":
                self._drop_messages(deny)

    async def _refusal(self, text: str, origin: str) -> str | None:
        if archive.is_sealed(self._host.home):
            return f"The agent {self.agent.id} cannot go on: {archive.SEALED}."
        e = spawning.resumption(self.agent, text)
        aborts = self.aborts
        verdict = await self._context.hooks.emit(e, None, origin)
        if verdict.allows and self.aborts > aborts:
            verdict = Verdict(deny="The agent was aborted while it was being resumed.")
        spawning.record(self._context, e, origin, verdict.deny)
        return None if verdict.allows else verdict.deny or "The resume was denied."

    def _begin_turn(self) -> None:
        if self.agent.status == "idle":
            self.agent.status, self._host.turn = "running", Turn()
            if self._quiet.is_set():
                self._quiet.clear()
                self._context.busy.hold()
                self._wake.set()

    async def _idle(self) -> None:
        """Wait for a message or the close. The backend's process is given up after a while."""
        self._wake.clear()
        if not self.closing:
            with anyio.move_on_after(self._context.idle_timeout) as lingering:
                await self._wake.wait()
            if lingering.cancelled_caught:
                await self._disconnect()
                await self._wake.wait()

    async def _connect(self) -> BackendConnection:
        host = self._host
        if host.connection is None or not host.connection.alive:
            await self._disconnect()
            host.connection = BackendConnection(self._conversation, self._context.tasks)
            await host.connection.connected()
        return host.connection

    async def _disconnect(self) -> None:
        if self._host.connection is not None:
            await self._host.connection.close()
            self._host.connection = None

    def _drop_messages(self, why: str) -> None:
        for text in self._host.messages:
            self._host.observe("session.dropped", text=text, reason=why)
        self._host.messages.clear()

    async def _free(self) -> None:
        self.closing = True
        await self._disconnect()
        if self._host.network:
            await self._host.network.close()
        await anyio.to_thread.run_sync(shutil.rmtree, self.agent.temp_dir, True)
        self.agent.status = "closed"
        self._context.log.labels.pop(self.agent.id, None)
        self._quiet.set()
