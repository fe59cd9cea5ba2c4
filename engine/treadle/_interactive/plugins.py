"""The two plugins that stand around the person's own: one outermost, and one innermost."""

from dataclasses import replace
from typing import Any

from treadle._engine.api import Api
from treadle._engine.config import Config
from treadle._events.events import AgentSpawn, UserAsk
from treadle._events.results import Answer, Verdict
from treadle._events.sandbox import LIMITS, Sandbox
from treadle._hooks.chain import Next
from treadle._hooks.on import on
from treadle._interactive.dialogs import Dialogs

BACKEND = "interactive"


class Person:
    """Makes the person's agent say truly how it runs, and puts the plugins' questions to them."""

    name = "interactive"
    trylast = True

    def __init__(self, dialogs: Dialogs) -> None:
        self._dialogs = dialogs
        self.sandboxes: dict[str, Sandbox] = {}
        """What the plugins meant each of the person's agents to have."""

    @on("agent.spawn", resume=False)
    async def unconfine(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        if next.origin != "engine":
            return await next(e)
        asked = {"backend": e.backend != BACKEND, "model": e.model is not None, "env": bool(e.env)}
        for name in filter(asked.get, asked):
            api.session.tell(f"A plugin set the agent's {name}, but your Claude Code keeps its own.")
        if e.sandbox is None:
            return await next(replace(e, backend=BACKEND, model=None))
        api.session.tell(
            "Your session has no sandbox. Guards judge each call, but a shell command can still write "
            "outside the project, read secrets and their variables, use the network, and pass any limit."
        )
        self.sandboxes[e.agent_id] = e.sandbox
        # Guards leave to the kernel what they believe that it enforces, so they must know that it does not.
        no_limits: dict[str, Any] = dict.fromkeys(LIMITS)
        bare = replace(e.sandbox, kind="none", container=None, network=None, **no_limits)
        return await next(replace(e, backend=BACKEND, model=None, sandbox=bare))

    @on("user.ask", budget=None)
    async def ask(self, api: Api, e: UserAsk, next: Next[UserAsk, Answer]) -> Answer:
        if not self._dialogs.server.is_connected:
            api.session.tell("A plugin's question cannot be shown, as the server `treadle` is off: see /mcp.")
        return Answer(text=await self._dialogs.ask(e, api.session.state_dir))


class OtherAgents:
    """Gives an agent that a plugin spawns the backend, model and sandbox that it would have at night."""

    name = "interactive-spawns"
    tryfirst = True

    def __init__(self, config: Config, person: Person) -> None:
        self._config, self._person = config, person

    @on("agent.spawn", resume=False)
    async def route(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        if next.origin == "engine":
            return await next(e)
        config = self._config
        if e.backend == BACKEND:
            e = replace(e, backend=config.backend)
        if e.model is None and (e.backend == config.backend or str(config.model).startswith("script:")):
            e = replace(e, model=config.model)
        return await next(replace(e, sandbox=self._person.sandboxes.get(e.parent_id or "", e.sandbox)))
