"""Which tools one agent has, and the limits that hold for its calls with no plugin loaded."""

from fnmatch import fnmatchcase

from treadle._agents.context import SessionContext
from treadle._agents.types import AgentType
from treadle._events.agent import Agent
from treadle._events.events import ToolCheck
from treadle._events.results import Verdict
from treadle._events.sandbox import real
from treadle._process.sandboxes import sandbox_abilities
from treadle._tools import workbench
from treadle._tools.schemas import with_plain_top
from treadle._tools.spec import ToolSpec


class Toolset:
    def __init__(self, context: SessionContext, agent: Agent, parent: "Toolset | None") -> None:
        self._offered, self._agent, self._parent = context.tools, agent, parent
        self._type = context.types[agent.type] if agent.type else AgentType(prompt="")

    def specs(self, *, engine: bool) -> list[ToolSpec]:
        specs = [*(workbench.specs() if engine else ()), *self._offered.values()]
        return [with_plain_top(spec) for spec in specs if self.allows(spec.name)]

    def allows(self, tool: str) -> bool:
        types = offered.types if (offered := self._offered.get(tool)) else None
        is_for_its_type = types is None or self._agent.type in types
        return is_for_its_type and self._within_limits(tool, names_its_type=types is not None)

    def _within_limits(self, tool: str, *, names_its_type: bool) -> bool:
        """The limits of an agent's ancestors hold for it too, whatever hooks did to its spawn."""
        return (
            _listed(tool, self._agent.allowed_tools)
            and (names_its_type or _listed(tool, self._type.tools))
            and not _listed(tool, self._type.disallowed_tools)
            and (self._parent is None or self._parent._within_limits(tool, names_its_type=names_its_type))
        )

    async def check(self, e: ToolCheck) -> Verdict:
        """The core of `tool.check`."""
        agent = self._agent
        if not self.allows(e.tool):
            return Verdict(deny=f"This agent may not use {e.tool}.")
        if not agent.read_only:
            return Verdict()
        if e.tool == "Bash" and not sandbox_abilities(agent.sandbox).confines_writes:
            return Verdict(deny="You are read-only, which a shell here cannot be. Use Read, Glob and Grep.")
        if e.tool in ("Write", "Edit") and not (e.path and e.path.is_relative_to(real(agent.temp_dir))):
            return Verdict(deny=f"This agent is read-only. It may write only in {agent.temp_dir}.")
        return Verdict()


def _listed(tool: str, names: tuple[str, ...] | None) -> bool:
    return names is None or any(fnmatchcase(tool, name) for name in names)
