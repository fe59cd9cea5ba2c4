"""How one agent's CLI is started and read. This profile assumes the protocol alone; subclasses know more."""

import re
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from acp import RequestError
from acp.schema import EnvVariable, HttpHeader, HttpMcpServer, McpServerStdio, PromptResponse

from treadle._events.usage import Usage
from treadle.backends.acp.backend import Options
from treadle.backends.acp.report import Action, Report
from treadle.backends.bridge import NAME, TOKEN_VARIABLE
from treadle.backends.bridge.http import Endpoint
from treadle.backends.bridge.server import BridgeOptions
from treadle.backends.bridge.unix import Relay
from treadle.backends.protocol import BackendError, Host
from treadle.backends.scripted.stub.dialect import Dialect

RejectedCall = Literal["name", "input"] | None
AUTH_REQUIRED = -32000
_BRIDGED = re.compile(rf"(?:mcp[_.]+)?{NAME}(?:__|[_./]|: ?)([\w-]+)")


@dataclass(frozen=True, kw_only=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Laid over the agent's variables, and let into its sandbox."""
    keys: Sequence[str] = ()
    """The agent's variables that the CLI needs inside the sandbox."""
    writable: Sequence[Path] = ()
    servers: Sequence[HttpMcpServer | McpServerStdio] = ()
    model_url: str | None = None
    """Where its real model is, if the profile can tell."""


def short_name(tool: str) -> str:
    """Model APIs take 64 plain characters, a CLI's prefix included. A CLI would cut the name its own way."""
    plain = re.sub(r"[^\w-]", "_", tool, flags=re.ASCII)
    return tool if plain == tool and len(tool) <= 50 else f"{plain[:41]}_{zlib.crc32(tool.encode()):08x}"


class Profile:
    manner = BridgeOptions(steers=True, alias=short_name)
    takes_system_prompt = False
    """The protocol has none, so it otherwise precedes the first message."""
    steps_carry_cost = False
    forgetful = False
    """It drops a prompt that failed, and all the results of a response in which one call was refused."""
    stops_at_refusal = False
    """Then it needs no cancel, which would kill the calls beside the refused one and lose their tokens."""

    def __init__(self, options: Options, host: Host) -> None:
        self.options, self.host = options, host
        self.own = options.tools == "own"
        self.requests = 0
        """How many `catch_up` has reported."""

    @property
    def cwd(self) -> Path:
        """Outside the sandbox, a CLI must not start where an agent can plant settings or git hooks."""
        return self.host.agent.cwd if self.own else Path("/")

    def launch(self, bridge: Relay | Endpoint | None, stub: str | None) -> Launch:
        """`stub` is the scripted model's address."""
        return Launch(argv=self.options.command, servers=mcp_servers(bridge))

    def dialect(self, bridged: Mapping[str, str]) -> Dialect:
        """`bridged` gives the alias of each of the bridge's tools."""
        raise BackendError(f"the backend {self.options.name} takes no script")

    def bridged(self, report: Report, tools: Collection[str]) -> str | None:
        """Which of the bridge's `tools` this is a call to, if any."""
        found = _BRIDGED.fullmatch(report.name) if report.kind == "other" else None
        return found[1] if found and found[1] in tools else None

    def rejection(self, report: Report) -> RejectedCall:
        """What the CLI itself found wrong with a call that it never ran, if it did."""
        return "input" if report.statuses[:1] == ["failed"] else None

    def shows_input(self, report: Report) -> bool:
        """Whether the agent has said all that it will say of this call's input."""
        return True

    def actions(self, report: Report) -> list[Action]:
        return report.actions()

    async def catch_up(self) -> None:
        """Report the steps so far. It is called whenever the model may have finished a request."""

    async def compacted(self, summary: str = "") -> None:
        """The protocol cannot add text in mid-prompt, so the reminder goes as a steering message."""
        if reminder := await self.host.compacted(summary):
            self.host.send(reminder)

    async def on_extension(self, method: str, params: Any) -> bool:
        """Whether this notification, which is outside the protocol, is known."""
        return False

    def usage(self, response: PromptResponse) -> Usage:
        """The tokens of one prompt that no step has carried."""
        if (usage := response.usage) is None:
            return Usage()
        cached = (usage.cached_read_tokens or 0, usage.cached_write_tokens or 0)
        # Agents differ on whether input includes the cache. The total tells.
        apart = usage.total_tokens >= usage.input_tokens + usage.output_tokens + sum(cached)
        return Usage(
            input_tokens=usage.input_tokens if apart else max(usage.input_tokens - sum(cached), 0),
            output_tokens=usage.output_tokens + (usage.thought_tokens or 0),
            cache_read_tokens=cached[0],
            cache_write_tokens=cached[1],
        )

    def failure(self, error: RequestError) -> BackendError:
        status = error.code if error.code in range(400, 600) else None
        details = f" {error.data}" if error.data else ""
        return BackendError(
            f"{self.options.name}: {error}{details}",
            kind="auth" if error.code == AUTH_REQUIRED else None,
            status=status,
        )


def retry_time(wait: float | None) -> datetime | None:
    return None if wait is None else datetime.now(UTC) + timedelta(seconds=wait)


def mcp_servers(bridge: Relay | Endpoint | None) -> list[HttpMcpServer | McpServerStdio]:
    if isinstance(bridge, Relay):
        env = [EnvVariable(name=TOKEN_VARIABLE, value=bridge.token)]
        return [McpServerStdio(name=NAME, command=bridge.argv[0], args=list(bridge.argv[1:]), env=env)]
    if isinstance(bridge, Endpoint):
        header = HttpHeader(name="Authorization", value=f"Bearer {bridge.token}")
        return [HttpMcpServer(type="http", name=NAME, url=bridge.url, headers=[header])]
    return []


def write_prompt(host: Host) -> Path:
    """The system prompt as a file, for a CLI that may not have started in the agent's folder."""
    path = host.home / "system.md"
    place = f"You are a coding agent, working unattended. Your tools run in the folder {host.agent.cwd}."
    path.write_text(f"{place}\n\n{host.system_prompt()}", encoding="utf-8", errors="replace")
    return path
