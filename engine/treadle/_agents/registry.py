"""The session's agents."""

import asyncio
import secrets
from dataclasses import replace
from typing import Any

from treadle._agents import archive, spawning
from treadle._agents.context import SessionContext
from treadle._agents.runner import AgentRunner
from treadle._errors import SpawnDenied, SpawnError, TreadleError, UnknownAgent
from treadle._events.agent import Agent
from treadle._events.events import AgentSpawn, SessionSend, TurnComplete
from treadle._events.results import Sent, Verdict


class AgentRegistry:
    """Owns the runner of each open agent, by id."""

    def __init__(self, context: SessionContext) -> None:
        self._context = context
        self._runners: dict[str, AgentRunner] = {}
        self._closers: list[str | None] = []
        """The agents whose hooks are in `close`."""
        self._ended = False

    def get(self, agent_id: str) -> Agent:
        return self._runner(agent_id).agent

    def system_prompt(self, agent_id: str) -> str:
        return self._runner(agent_id).system_prompt()

    def agents(self) -> list[Agent]:
        return [runner.agent for runner in self._runners.values()]

    async def spawn(self, prompt: str, options: dict[str, Any], origin: str) -> Agent:
        parent = self._runner(options["parent_id"]) if options.get("parent_id") else None
        aborts, agent_id = parent and parent.aborts, f"a{secrets.token_hex(5)}"
        with self._context.busy:
            try:
                e = await self._admit(agent_id, prompt, options, origin, parent.agent if parent else None)
                if self._ended:
                    raise SpawnError("the session has ended")
                if parent and (parent.closing or parent.aborts != aborts):
                    raise SpawnError("its parent was aborted meanwhile")
                return await self._start(spawning.create(self._context, e, origin), parent)
            except SpawnError as error:
                self._context.log.engine("spawn.error", agentId=agent_id, error=str(error))
                raise

    async def denial(self, prompt: str, options: dict[str, Any], origin: str) -> str | None:
        parent = self.get(options["parent_id"]) if options.get("parent_id") else None
        e = spawning.request(self._context, f"a{secrets.token_hex(5)}", prompt, options, parent)
        verdict: Verdict = await self._context.hooks.emit(e, None, origin)
        return verdict.deny

    async def _admit(
        self, agent_id: str, prompt: str, options: dict[str, Any], origin: str, parent: Agent | None
    ) -> AgentSpawn:
        first = final = spawning.request(self._context, agent_id, prompt, options, parent)

        async def core(e: AgentSpawn) -> Verdict:
            nonlocal final
            final = e if e.script else replace(e, script=first.script)
            return Verdict(deny=spawning.widening(e, parent) if parent else None)

        verdict = await self._context.hooks.emit(final, core, origin)
        spawning.record(self._context, final, origin, verdict.deny)
        if verdict.deny is not None:
            raise SpawnDenied(verdict.deny)
        return final

    async def _start(self, agent: Agent, parent: AgentRunner | None) -> Agent:
        try:
            runner = self._runners[agent.id] = AgentRunner(self._context, agent, parent)
            await runner.start()
        except BaseException:
            self._runners.pop(agent.id, None)
            archive.discard(self._context.state_dir, agent.id)
            raise
        return agent

    async def send(self, agent_id: str, text: str, origin: str) -> Sent:
        async def core(e: SessionSend) -> Sent:
            if e.agent_id not in self._runners:
                return Sent(deny=f"No open agent has the id {e.agent_id!r}.")
            return await self._runners[e.agent_id].send(e.text, origin)

        with self._context.busy:
            sent: Sent = await self._context.hooks.emit(
                SessionSend(agent_id=agent_id, text=text), core, origin
            )
        return sent

    async def wait(self, agent_id: str) -> TurnComplete:
        if self._context.inside.get() == agent_id:
            raise TreadleError(
                f"waiting for {agent_id} in one of its own hooks would never end: use a turn.complete hook"
            )
        return await self._runner(agent_id).wait()

    def abort(self, agent_id: str, outcome: str, reason: str) -> None:
        if outcome in ("done", ""):
            raise ValueError(f"an abort cannot have the outcome {outcome!r}")
        for runner in self._family(self._runner(agent_id)):
            runner.abort(outcome, reason)

    async def close(self, agent_id: str) -> None:
        family = self._family(self._runners[agent_id]) if agent_id in self._runners else []
        for runner in family:
            runner.close("The agent was closed.")
        # They stay known until their last hook has run. One of those may be the caller, or wait for it.
        forgetting = self._context.tasks.start(self._forget(family))
        self._closers.append(caller := self._context.inside.get())
        try:
            if all(runner.agent.id not in self._closers for runner in family):
                await asyncio.wait([forgetting])
        finally:
            self._closers.remove(caller)

    def end(self) -> None:
        self._ended = True
        for runner in self._runners.values():
            runner.close("The session ended.")

    async def _forget(self, runners: list[AgentRunner]) -> None:
        for runner in runners:
            await runner.closed()
            self._runners.pop(runner.agent.id, None)

    def _runner(self, agent_id: str) -> AgentRunner:
        if agent_id not in self._runners:
            raise UnknownAgent(f"no open agent has the id {agent_id!r}")
        return self._runners[agent_id]

    def _family(self, runner: AgentRunner) -> list[AgentRunner]:
        children = [other for other in self._runners.values() if other.agent.parent_id == runner.agent.id]
        return [runner, *(member for child in children for member in self._family(child))]
