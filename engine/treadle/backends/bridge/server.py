"""One agent's MCP server, and the account that shows when a CLI has lost it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import anyio
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from treadle import __version__
from treadle.backends.bridge import NAME
from treadle.backends.protocol import Host

PROGRESS_INTERVAL = 5.0
# Without this, Claude Code gives the model only the first 2 kB of a long result.
_WHOLE_RESULTS = {"anthropic/maxResultSizeChars": 500_000}


@dataclass(frozen=True, kw_only=True)
class BridgeOptions:
    """What a CLI needs beyond plain MCP."""

    steers: bool = False
    """Steering messages follow a tool's result, as the CLI takes none in the middle of a turn."""
    structured: bool = False
    """Results have empty structured content, or the CLI would make its own up."""
    alias: Callable[[str], str] = str
    """What to call a tool before the CLI. Hooks and records keep its true name."""


class Bridge:
    """Serves `host.tools(engine=engine)` through `host.call`, for one run of a CLI."""

    def __init__(self, host: Host, *, engine: bool, options: BridgeOptions | None = None) -> None:
        self.host, self._options = host, options or BridgeOptions()
        self.tools = {self._options.alias(tool.name): tool for tool in host.tools(engine=engine)}
        self.server: Server[Any] = Server(
            NAME, version=__version__, on_list_tools=self._list, on_call_tool=self._call
        )
        self.reached = False
        """Whether the CLI has the list of tools, and has not hung up since."""
        self.held = False
        """Set when a turn was cut short. Given a result, the CLI would ask its model again."""
        self._served: Counter[str] = Counter()

    def account(self, tool: str, input: Mapping[str, Any] | None, said: str = "") -> None:
        """Note that the CLI has finished a call to `tool`, and end the turn if it was never served.

        `input` is None where the CLI does not show it. `said` is what the CLI told the model.
        """
        if self._served[tool]:
            self._served[tool] -= 1
        elif tool in self.tools and (input is None or self._fits(tool, input)):
            self._fail(f"a call to {tool} was never served. {said[:300]}".strip())

    def verify(self) -> None:
        """End the turn if the CLI is without our tools: a model cannot even attempt those."""
        if self.tools and not self.reached:
            self._fail("the CLI is not connected to it")

    def _fail(self, why: str) -> None:
        self.host.end("bridge_failed", f"The tool bridge is down: {why}")

    def _fits(self, tool: str, input: Mapping[str, Any]) -> bool:
        schema = dict(self.tools[tool].schema)
        return bool(validator_for(schema, default=Draft202012Validator)(schema).is_valid(dict(input)))

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        self.reached = True
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=dict(tool.schema),
                    _meta=_WHOLE_RESULTS,
                )
                for name, tool in self.tools.items()
            ]
        )

    async def _call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in self.tools:
            # The host would also run the engine's tools, which an agent with its own is not offered.
            return self._result(f"There is no tool named {params.name!r}.", failed=True)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_keep_waiting, context)
            result = await self.host.call(self.tools[params.name].name, params.arguments or {})
            tasks.cancel_scope.cancel()
        if self.held:
            await anyio.sleep_forever()
        self._served[params.name] += 1
        messages = self.host.take_messages() if self._options.steers else []
        return self._result("\n\n".join([result.message, *messages]), failed=result.failed)

    def _result(self, text: str, *, failed: bool) -> types.CallToolResult:
        content = types.TextContent(type="text", text=text.encode(errors="replace").decode())
        result = types.CallToolResult(content=[content], is_error=failed)
        if self._options.structured:
            result.structured_content = {}
        return result


async def _keep_waiting(context: ServerRequestContext[Any]) -> None:
    """Clients give up on a silent call, opencode after 60 s."""
    for beat in count(1):
        await anyio.sleep(PROGRESS_INTERVAL)
        await context.session.report_progress(beat)
