"""One outside server. A connection that is lost is made again for the next call."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from math import inf
from typing import Any

import anyio
import httpx2
import orjson
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from treadle import Api, Child, ToolResult
from treadle_plugins.mcp_servers.address import Address
from treadle_plugins.mcp_servers.stdio import over_pipes

MAX_TEXT = 50_000


class Server:
    def __init__(self, api: Api, name: str, address: Address, timeout: float) -> None:
        self.name = name
        self._api, self._address, self._timeout = api, address, timeout
        self._connection: Connection | None = None

    def connect(self) -> "Connection":
        """The connection that is open or on its way, else a new one."""
        if self._connection is None or self._connection.lost.is_set():
            self._connection = Connection(self._api, self._address, self._timeout)
        return self._connection

    async def call(self, tool: str, input: Mapping[str, Any]) -> ToolResult:
        """A call that fails is never repeated, because the server may have acted on it."""
        connection = self.connect()
        await connection.settled.wait()
        if connection.client is None:
            return self._failed(tool, "cannot be reached", connection.problem)
        try:
            with anyio.fail_after(self._timeout):
                result = await connection.client.call_tool(tool, dict(input))
        except TimeoutError:
            return self._failed(tool, f"gave no answer within {self._timeout:g} s")
        except (ConnectionClosedError, SessionNotFoundError):
            connection.lost.set()
            return self._failed(tool, "went away during the call, which may have run", connection.stderr())
        except ValueError as error:
            return self._failed(tool, "gave an answer that is not MCP", str(error))
        except MCPError as error:
            return ToolResult(text=await self._cut(str(error)), is_error=True)
        return ToolResult(text=await self._cut(_text(result)), is_error=result.is_error)

    async def _cut(self, text: str) -> str:
        if len(text) > MAX_TEXT:  # A redactor would not know the half of a secret that the cut leaves.
            text = await self._api.agent.screen(text, "result")
        if len(text) <= MAX_TEXT:
            return text
        return f"{text[:MAX_TEXT]}\n[{len(text) - MAX_TEXT} more characters were cut.]"

    def _failed(self, tool: str, what: str, detail: str = "") -> ToolResult:
        # The detail is for the operator alone: a server's stderr may hold its secrets.
        self._api.observe("mcp-error", server=self.name, tool=tool, error=f"It {what}. {detail}".strip())
        return ToolResult(text=f"The MCP server {self.name} {what}.", is_error=True)


class Connection:
    """It lives in a task of its own, so that its end cannot cancel a caller."""

    def __init__(self, api: Api, address: Address, timeout: float) -> None:
        self.settled, self.lost = anyio.Event(), anyio.Event()
        self.client: Client | None = None
        self.tools: list[types.Tool] = []
        self.problem = "The session has ended."
        """Why there is no `client`, once it has settled."""
        self._child: Child | None = None
        api.session.start_task(self._hold, api, address, timeout)

    def stderr(self) -> str:
        return self._child.stderr_tail()[-2000:].strip() if self._child else ""

    async def _hold(self, api: Api, address: Address, timeout: float) -> None:
        try:
            with anyio.fail_after(timeout) as patience:
                async with AsyncExitStack() as stack:
                    transport = await self._transport(api, address, stack)
                    client = await stack.enter_async_context(Client(transport, validate_tool_results=False))
                    self.tools = await _list_tools(client)
                    self.client, patience.deadline = client, inf
                    self.settled.set()
                    await self.lost.wait()
        except TimeoutError:
            self.problem = f"It gave no answer within {timeout:g} s. {self.stderr()}".strip()
        except Exception as error:
            self.problem = f"{_cause(error)}. {self.stderr()}".strip()
        finally:
            self.client = None
            self.lost.set()
            self.settled.set()

    async def _transport(self, api: Api, address: Address, stack: AsyncExitStack) -> Any:
        if address.url is None:
            process = api.process.start(address.command, cwd=address.cwd, env=address.env)
            self._child = await stack.enter_async_context(process)
            return over_pipes(self._child, self.lost.set)
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=address.headers, timeout=None))
        return streamable_http_client(address.url, http_client=http, keep_open_on_network_error=True)


async def _list_tools(client: Client) -> list[types.Tool]:
    page = await client.list_tools()
    tools = [*page.tools]
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).rstrip(".") or type(error).__name__


def _text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return orjson.dumps(result.structured_content).decode()
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"[A link to {block.uri}]"
    return f"[Left out, because it is not text: {block.type}]"
