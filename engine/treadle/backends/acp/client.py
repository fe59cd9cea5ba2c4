"""The client's side of the protocol, for one run of an agent's process."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, cast

import anyio
from acp import RequestError
from acp.client import ClientSideConnection
from acp.schema import (
    AgentMessageChunk,
    AllowedOutcome,
    DeniedOutcome,
    PermissionOption,
    RequestPermissionResponse,
    SessionNotification,
    TextContentBlock,
    ToolCallProgress,
    ToolCallStart,
    ToolCallUpdate,
    UsageUpdate,
)
from pydantic import ValidationError

from treadle._events.usage import Usage
from treadle._process.runner import Child
from treadle.backends.acp.calls import Calls
from treadle.backends.acp.profile import Launch, Profile
from treadle.backends.acp.wire import Wire
from treadle.backends.bridge.server import Bridge
from treadle.backends.protocol import BackendError

VERSION = 1
WORD_JOINER = "\u2060"


@dataclass
class Session:
    """What another process needs to carry the conversation on."""

    cwd: str = ""
    id: str | None = None
    """None until the model has spoken: a CLI may not keep a session that holds nothing."""
    unanswered: str = ""
    """The last message, if the model never took it up."""
    cost: float = 0
    """Agents report a running total."""


class Client:
    def __init__(self, profile: Profile, bridge: Bridge, child: Child) -> None:
        self._profile, self._host, self._bridge, self._child = profile, profile.host, bridge, child
        self._name = profile.options.name
        self._wire = Wire(self._host, child, self._notified)
        self._connection = ClientSideConnection(cast(Any, self), self._wire)
        self._file = self._host.home / "session.json"
        self._session = Session()
        if self._file.exists():
            self._session = Session(**json.loads(self._file.read_bytes()))
        self._id = ""
        self._calls: Calls | None = None
        self._answer: list[str] = []
        self._closed = False
        self.can_resume = False
        self.ran_commands = False

    async def open(self, launch: Launch) -> None:
        # Neither `fs` nor `terminal` is offered: opencode writes a file even when the client refuses.
        async with self._failures():
            hello = await self._connection.initialize(VERSION)
            if hello.protocol_version != VERSION:
                raise BackendError(f"{self._name} speaks ACP {hello.protocol_version}, and not {VERSION}")
            can = hello.agent_capabilities
            self.can_resume = bool(can and can.load_session)
            takes_http = can and can.mcp_capabilities and can.mcp_capabilities.http
            if launch.servers and self._profile.options.bridge == "http" and not takes_http:
                raise BackendError(f'{self._name} takes no MCP server over HTTP: use bridge = "socket"')
            place: dict[str, Any] = {"cwd": str(self._profile.cwd), "mcp_servers": list(launch.servers)}
            if self._session.id is None:
                self._id = (await self._connection.new_session(**place)).session_id
                self._session.cwd = place["cwd"]
            elif not self.can_resume:
                raise BackendError(f"{self._name} cannot carry a conversation on in a new process")
            elif self._session.cwd != place["cwd"]:  # opencode would go on working in the old folder
                raise BackendError(f"{self._name} can carry this conversation on only in {self._session.cwd}")
            else:
                self._id = self._session.id
                await self._connection.load_session(session_id=self._id, **place)

    async def close(self) -> None:
        self._closed = True
        with anyio.CancelScope(shield=True):
            await self._connection.close()

    async def reply(self, text: str) -> str:
        if self._session.id is None or self._profile.forgets_failed_prompts:
            text = _joined(self._session.unanswered, text)
        self._session.unanswered = text
        self._save()
        if self._session.id is None:
            text = _joined(self._profile.preamble(), text)
        # A refusal cannot carry its reason, so it cancels the prompt and the reason is the next one.
        while refusals := await self._prompt(text):
            text = _joined(*refusals)
        return "".join(self._answer)

    async def _prompt(self, text: str) -> list[str]:
        if text.lstrip().startswith(("/", "$")):  # or the CLI would take it for one of its commands
            text = WORD_JOINER + text
        self._answer.clear()
        async with anyio.create_task_group() as tasks:
            calls = self._calls = Calls(self._host, self._profile, self._bridge, tasks)
            try:
                async with self._failures():
                    response = await self._connection.prompt(
                        self._id, [TextContentBlock(type="text", text=text)]
                    )
            finally:
                self._calls = None
                calls.sweep()
                await self._profile.catch_up()
            self._taken_up()
            self._host.spend(self._profile.usage(response))
        self.ran_commands |= calls.ran_commands
        match response.stop_reason:
            case "end_turn" | "cancelled" if calls.refusals:
                return calls.refusals
            case "max_turn_requests":
                self._host.end("max_turns", f"{self._name} reached its own limit on requests")
            case "max_tokens":
                raise BackendError(f"{self._name} ran out of tokens", kind="context")
            case "refusal" | "cancelled":
                raise BackendError(f"{self._name} stopped early: {response.stop_reason}")
        return []

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **meta: Any
    ) -> RequestPermissionResponse:
        # Never "always": the next call of this kind would go unasked.
        once = next((option.option_id for option in options if option.kind == "allow_once"), None)
        if calls := self._calls:
            if once is None:
                self._host.end("error", f"{self._name} offers no way to allow a call just once")
            elif await calls.permit(tool_call):
                return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=once))
            elif calls is self._calls:
                await self._connection.cancel(self._id)
        return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))

    async def _notified(self, method: str, params: Any) -> bool:
        if method != "session/update":
            return await self._profile.on_extension(method, params)
        update = SessionNotification.model_validate(params).update
        if (calls := self._calls) is None:  # history, replayed as the session loads
            return True
        self._host.heard()
        match update:
            case AgentMessageChunk(content=TextContentBlock(text=text)):
                self._taken_up()
                self._answer.append(text)
            case ToolCallStart() | ToolCallProgress():
                self._taken_up()
                if isinstance(update, ToolCallStart):  # the answer is what follows the last call
                    self._answer.clear()
                await self._profile.catch_up()
                calls.update(ToolCallUpdate.model_validate(params["update"]))
            case UsageUpdate(cost=cost):
                await self._profile.catch_up()
                if cost and cost.currency == "USD" and not self._profile.steps_carry_cost:
                    self._spend(cost.amount)
        return True

    def _taken_up(self) -> None:
        if self._session.unanswered or self._session.id is None:
            self._session.id, self._session.unanswered = self._id, ""
            self._save()

    def _spend(self, total: float) -> None:
        before, self._session.cost = self._session.cost, total
        self._save()
        # A total that has fallen has started again, in a new process.
        self._host.spend(Usage(cost=total - before if total >= before else total))

    def _save(self) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(json.dumps(vars(self._session)))
        draft.replace(self._file)

    @asynccontextmanager
    async def _failures(self) -> AsyncIterator[None]:
        try:
            yield
        except RequestError as error:
            raise self._profile.failure(error) from None
        except ValidationError as error:
            raise BackendError(f"{self._name} gave an answer that is not ACP: {error}") from None
        except ConnectionError:
            if self._closed:  # by a fault on our side, which is about to cancel this and give its own cause
                await anyio.sleep_forever()
            with anyio.move_on_after(1):
                await self._child.wait()
            code = self._child.returncode
            ended = "closed its output" if code is None else f"exited with {code}"
            what = self._wire.fault or f"{ended} before it had answered"
            raise BackendError(f"{self._name} {what}. {self._child.stderr_tail()[-2000:]}".strip()) from None


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
