"""`api.agent`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from treadle._agents import archive
from treadle._agents.screen import Screen
from treadle._agents.spawning import require_enforceable
from treadle._engine.session import Session
from treadle._errors import SetupError, TreadleError, unknown
from treadle._events.agent import Agent
from treadle._events.events import Model, ReadKind, TurnComplete
from treadle._events.sandbox import Sandbox
from treadle.backends.protocol import Backend


class AgentApi:
    def __init__(self, session: Session, plugin: str) -> None:
        self._session = session
        self._context = session.context
        self._agents = session.agents
        self._plugin = plugin

    async def spawn(
        self,
        prompt: str,
        *,
        type: str | None = None,
        description: str | None = None,
        backend: str | None = None,
        model: Model | None = None,
        cwd: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        slot: str | Path | None = None,
        read_only: bool | None = None,
        allowed_tools: Sequence[str] | None = None,
        instructions: str | None = None,
        max_turns: int | None = None,
        labels: Mapping[str, Any] | None = None,
        parent_id: str | None = None,
        resume_from: str | None = None,
        output: Any = None,
    ) -> Agent:
        """Start an agent. Raises `SpawnDenied` on a denial, and `SpawnError` if it cannot start."""
        options = {name: value for name, value in locals().items() if name not in ("self", "prompt")}
        with self._context.hooks.waiting(self._plugin):
            return await self._agents.spawn(prompt, options, self._plugin)

    async def denial(self, prompt: str, **keywords: Any) -> str | None:
        """Why the `agent.spawn` hooks would deny this spawn, if they would. No agent starts."""
        return await self._agents.denial(prompt, keywords, self._plugin)

    async def wait(self, agent_id: str) -> TurnComplete:
        """The last turn, once the agent is idle with no message pending."""
        with self._context.hooks.waiting(self._plugin):
            return await self._agents.wait(agent_id)

    async def abort(self, agent_id: str, outcome: str = "aborted", reason: str = "") -> None:
        """End the turns of the agent and its children. Returns once that is requested."""
        self._agents.abort(agent_id, outcome, reason)

    async def close(self, agent_id: str) -> None:
        """Abort the agent and its children, and free all that they hold. `resume_from` still works."""
        with self._context.hooks.waiting(self._plugin):
            await self._agents.close(agent_id)

    def get(self, agent_id: str) -> Agent:
        """Raises `UnknownAgent` unless the agent is open."""
        return self._agents.get(agent_id)

    def system_prompt(self, agent_id: str) -> str:
        """What the engine adds to the system prompt of the agent's backend, as the model reads it."""
        return self._agents.system_prompt(agent_id)

    async def screen(
        self, text: str, kind: ReadKind, *, agent_id: str | None = None, tool: str | None = None
    ) -> str:
        """Pass text through `model.read` before you cut it. If a hook fails, a notice takes its place."""
        screen = Screen(self._context.hooks, agent_id, self._plugin)
        return await screen.text_or_notice(text, kind, tool=tool, uncut=True)

    def backend(self, name: str | None = None) -> Backend:
        """A backend by name, or the session's default."""
        name = name or self._context.backend
        if name not in self._context.backends:
            raise SetupError(unknown("backend", name, self._context.backends))
        return self._context.backends[name]

    def check(self, backend: str | None = None, *, sandbox: Sandbox | None = None) -> Sequence[str]:
        """Raise `SetupError` if the backend could not run in `sandbox`. Returns notes for the operator."""
        name, context = backend or self._context.backend, self._context
        self._session.checked.add(name)
        model = context.model if name == context.backend or callable(context.model) else None
        require_enforceable(sandbox, context.env.all())
        return self.backend(name).check(model, context.env.all(), sandbox)

    def stored(self) -> Sequence[archive.StoredAgent]:
        """The agents of this and earlier runs that `resume_from` can name."""
        return archive.stored(self._context.state_dir)

    def forget(self, agent_id: str) -> None:
        """Delete a stored conversation. Raises `TreadleError` if its agent is open, or there is none."""
        if any(agent.id == agent_id for agent in self._agents.agents()):
            raise TreadleError(f"the agent {agent_id} is open: close it first")
        archive.load(self._context.state_dir, agent_id)
        archive.discard(self._context.state_dir, agent_id)

    def list(self) -> list[Agent]:
        """The open agents, oldest first."""
        return self._agents.agents()
