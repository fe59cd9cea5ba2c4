"""The session's agents."""

import asyncio
import secrets
from typing import Any

from treadle._agents import archive, spawning
from treadle._agents.life import Life
from treadle._agents.services import Services
from treadle._errors import SpawnDenied, SpawnError, TreadleError, UnknownAgent
from treadle._events.agent import Agent
from treadle._events.events import AgentSpawn, SessionSend, TurnComplete
from treadle._events.results import Sent, Verdict


class Roster:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._lives: dict[str, Life] = {}
        self._closers: list[str | None] = []  # the agents whose hooks are in `close`
        self._ended = False

    def get(self, agent_id: str) -> Agent:
        return self._life(agent_id).agent

    def agents(self) -> list[Agent]:
        return [life.agent for life in self._lives.values()]

    async def spawn(self, prompt: str, options: dict[str, Any], origin: str) -> Agent:
        parent = self._life(options["parent_id"]) if options.get("parent_id") else None
        aborts, agent_id = parent and parent.aborts, f"a{secrets.token_hex(5)}"
        with self._services.busy:
            try:
                e = await self._admit(agent_id, prompt, options, origin, parent.agent if parent else None)
                if self._ended:
                    raise SpawnError("the session has ended")
                if parent and (parent.closing or parent.aborts != aborts):
                    raise SpawnError("its parent was aborted meanwhile")
                return await self._start(spawning.create(self._services, e, origin), parent)
            except SpawnError as error:
                self._services.log.engine("spawn.error", agentId=agent_id, error=str(error))
                raise

    async def denial(self, prompt: str, options: dict[str, Any], origin: str) -> str | None:
        parent = self.get(options["parent_id"]) if options.get("parent_id") else None
        e = spawning.request(self._services, f"a{secrets.token_hex(5)}", prompt, options, parent)
        verdict: Verdict = await self._services.hooks.emit(e, None, origin)
        return verdict.deny

    async def _admit(
        self, agent_id: str, prompt: str, options: dict[str, Any], origin: str, parent: Agent | None
    ) -> AgentSpawn:
        final = spawning.request(self._services, agent_id, prompt, options, parent)

        async def core(e: AgentSpawn) -> Verdict:
            nonlocal final
            final = e
            return Verdict(deny=spawning.widening(e, parent) if parent else None)

        verdict = await self._services.hooks.emit(final, core, origin)
        spawning.record(self._services, final, origin, verdict.deny)
        if verdict.deny is not None:
            raise SpawnDenied(verdict.deny)
        return final

    async def _start(self, agent: Agent, parent: Life | None) -> Agent:
        try:
            life = self._lives[agent.id] = Life(self._services, agent, parent)
            await life.start()
        except BaseException:
            self._lives.pop(agent.id, None)
            archive.discard(self._services.state_dir, agent.id)
            raise
        return agent

    async def send(self, agent_id: str, text: str, origin: str) -> Sent:
        async def core(e: SessionSend) -> Sent:
            if e.agent_id not in self._lives:
                return Sent(deny=f"No open agent has the id {e.agent_id!r}.")
            return await self._lives[e.agent_id].send(e.text, origin)

        with self._services.busy:
            sent: Sent = await self._services.hooks.emit(
                SessionSend(agent_id=agent_id, text=text), core, origin
            )
        return sent

    async def wait(self, agent_id: str) -> TurnComplete:
        if self._services.inside.get() == agent_id:
            raise TreadleError(
                f"waiting for {agent_id} in one of its own hooks would never end: use a turn.complete hook"
            )
        return await self._life(agent_id).wait()

    def abort(self, agent_id: str, outcome: str, reason: str) -> None:
        if outcome in ("done", ""):
            raise ValueError(f"an abort cannot have the outcome {outcome!r}")
        for life in self._family(self._life(agent_id)):
            life.abort(outcome, reason)

    async def close(self, agent_id: str) -> None:
        family = self._family(self._lives[agent_id]) if agent_id in self._lives else []
        for life in family:
            life.close("The agent was closed.")
        # They stay known until their last hook has run. One of those may be the caller, or wait for it.
        forgetting = self._services.tasks.start(self._forget(family))
        self._closers.append(caller := self._services.inside.get())
        try:
            if all(life.agent.id not in self._closers for life in family):
                await asyncio.wait([forgetting])
        finally:
            self._closers.remove(caller)

    def end(self) -> None:
        self._ended = True
        for life in self._lives.values():
            life.close("The session ended.")

    async def _forget(self, lives: list[Life]) -> None:
        for life in lives:
            await life.closed()
            self._lives.pop(life.agent.id, None)

    def _life(self, agent_id: str) -> Life:
        if agent_id not in self._lives:
            raise UnknownAgent(f"no open agent has the id {agent_id!r}")
        return self._lives[agent_id]

    def _family(self, life: Life) -> list[Life]:
        children = [other for other in self._lives.values() if other.agent.parent_id == life.agent.id]
        return [life, *(member for child in children for member in self._family(child))]
