"""The `mcp-servers` plugin."""

import re
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

import anyio

from treadle import (
    Agent,
    AgentCompact,
    AgentStop,
    Api,
    Next,
    Reminder,
    SessionStart,
    SetupError,
    Stop,
    Tool,
    ToolResult,
    TurnComplete,
    on,
    require_extra,
)
from treadle_plugins.mcp_servers.address import read_address

if TYPE_CHECKING:
    from treadle_plugins.mcp_servers.server import Server

STOP_HOOK = "_Stop"
COMPACT_HOOK = "_PostCompact"
# Model APIs take 64 characters, and Claude Code puts `mcp__treadle__` in front.
_LONGEST_NAME = 50
_NO_BUDGET = None  # `timeout` bounds each wait for a server.


@dataclass
class McpServers:
    """Offers the tools of outside MCP servers to agents."""

    servers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    timeout: float = 120
    """For a server's start, and for each call."""
    max_blocks: int = 3

    def __post_init__(self) -> None:
        self._hooked: dict[str, list[Server]] = {}  # the servers that have each hook
        self._blocks: Counter[str] = Counter()

    @on("session.start", budget=_NO_BUDGET)
    async def connect(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if not self.servers:
            raise SetupError("mcp-servers: name a server, in a table [plugins.mcp-servers.servers.NAME]")
        if not self.timeout > 0:
            raise SetupError(f"mcp-servers: timeout must be more than 0, not {self.timeout}")
        if self.max_blocks < 0:
            raise SetupError(f"mcp-servers: max_blocks must be 0 or more, not {self.max_blocks}")
        addresses = {name: read_address(api, name, table) for name, table in self.servers.items()}
        require_extra("mcp", "mcp")
        await anyio.to_thread.run_sync(
            import_module, "treadle_plugins.mcp_servers.server"
        )  # it takes a second
        from treadle_plugins.mcp_servers.server import Server

        self._hooked = {STOP_HOOK: [], COMPACT_HOOK: []}
        servers = [Server(api, name, address, self.timeout) for name, address in addresses.items()]
        for server, connection in [(server, server.connect()) for server in servers]:
            await connection.settled.wait()
            if connection.client is None:
                raise SetupError(f"mcp-servers, server {server.name}: cannot connect. {connection.problem}")
            offered = []
            for tool in connection.tools:
                if tool.name in self._hooked:
                    self._hooked[tool.name].append(server)
                else:
                    offered.append(_relay(server, tool.name, tool.description, tool.input_schema))
                    api.offer(offered[-1])
            names = [tool.name for tool in offered]
            api.observe(
                "mcp-server",
                server=server.name,
                tools=names,
                stopHook=server in self._hooked[STOP_HOOK],
                compactHook=server in self._hooked[COMPACT_HOOK],
            )
        await next(e)

    @on("agent.compact", budget=_NO_BUDGET)
    async def recall(self, api: Api, e: AgentCompact, next: Next[AgentCompact, Reminder]) -> Reminder:
        reminder = await next(e)
        for server in self._hooked.get(COMPACT_HOOK, ()):
            result = await server.call(COMPACT_HOOK, {})
            if result.is_error:
                api.session.tell(f"mcp-servers: the compaction hook of {server.name} failed: {result.text}")
            elif text := result.text.strip():
                reminder = reminder.adding(f"{server.name}: {text}")
        return reminder

    @on("agent.stop", budget=_NO_BUDGET)
    async def consult(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        stop = await next(e)  # first, so that an agent with a question is not sent back
        if not stop.allows:
            return stop
        blocked, objections = self._blocks[e.agent_id] < self.max_blocks, []
        for server in self._hooked.get(STOP_HOOK, ()):
            result = await server.call(STOP_HOOK, {})
            if result.is_error:
                api.session.tell(f"mcp-servers: the stop hook of {server.name} failed: {result.text}")
            elif text := result.text.strip():
                api.observe(
                    "mcp-objection", agentId=e.agent_id, server=server.name, text=text, blocked=blocked
                )
                objections.append(f"{server.name}: {text}")
        if not (objections and blocked):
            return stop
        self._blocks[e.agent_id] += 1
        return Stop(block="\n\n".join(objections))

    @on("turn.complete")
    async def forget(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        self._blocks.pop(e.agent_id, None)
        await next(e)


def _relay(server: "Server", tool: str, description: str | None, schema: Mapping[str, Any]) -> Tool:
    async def run(agent: Agent, input: Mapping[str, Any]) -> ToolResult:
        return await server.call(tool, input)

    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server.name}__{tool}")
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode()):08x}"
    return Tool(name=name, description=description or tool, schema=schema, run=run)
