"""The client's side of the protocol, for one run of an agent's process."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import anyio
from acp import RequestError
from acp.client import ClientSideConnection
from acp.schema import (
    AgentMessageChunk,
    AllowedOutcome,
    ClientCapabilities,
    CompactionUpdate,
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
from treadle.backends.acp.calls import Calls
from treadle.backends.acp.profile import AUTH_REQUIRED, Launch, Profile
from treadle.backends.acp.wire import Wire
from treadle.backends.bridge.server import Bridge
from treadle.backends.driver.bookmark import Bookmark, joined
from treadle.backends.driver.pipes import Pipes
from treadle.backends.protocol import BackendError

VERSION = 1
WORD_JOINER = "\u2060"
# Neither `fs` nor `terminal` is offered: opencode writes a file even when the client refuses.
_CAPABILITIES = ClientCapabilities.model_validate({"session": {"compaction": {}}})


class Client:
    def __init__(self, profile: Profile, bridge: Bridge, pipes: Pipes) -> None:
        self._profile, self._host, self._bridge, self._pipes = profile, profile.host, bridge, pipes
        self._name = profile.options.name
        self._wire = Wire(pipes, self._notified)
        self._connection = ClientSideConnection(cast(Any, self), self._wire)
        self._mark = Bookmark.load(self._host.home)
        self._id = ""
        self._calls: Calls | None = None
        self._answer: list[str] = []
        self._message: str | None = None
        self._compactions: set[str] = set()
        self._closed = False
        self.can_resume = False
        self.ran_commands = False

    async def open(self, launch: Launch) -> None:
        async with self._failures():
            hello = await self._connection.initialize(VERSION, _CAPABILITIES)
            if hello.protocol_version != VERSION:
                raise BackendError(f"{self._name} speaks ACP {hello.protocol_version}, and not {VERSION}")
            can = hello.agent_capabilities
            self.can_resume = bool(can and can.load_session)
            takes_http = can and can.mcp_capabilities and can.mcp_capabilities.http
            if launch.servers and self._profile.options.bridge == "http" and not takes_http:
                raise BackendError(f'{self._name} takes no MCP server over HTTP: use bridge = "socket"')
            # Only a method for a terminal has a type, and it needs a person. The SDK gives every method one.
            methods = [one.id for one in hello.auth_methods or () if "type" not in one.model_fields_set]
            if named := self._profile.options.auth_method:
                await self._authenticate(named, methods)
            try:
                await self._open_session(launch)
            except RequestError as error:
                if error.code != AUTH_REQUIRED or named or not methods:
                    raise
                await self._authenticate(methods[0] if len(methods) == 1 else None, methods)
                await self._open_session(launch)

    async def _authenticate(self, method: str | None, methods: list[str]) -> None:
        """Among several, the choice is the person's: it decides who is billed, or opens a browser."""
        if method is None or method not in methods:
            choices = f"one of: {', '.join(methods)}" if methods else "nothing, as it lists no method"
            raise BackendError(f"To sign {self._name} in, set its auth_method to {choices}", kind="auth")
        await self._connection.authenticate(method)

    async def _open_session(self, launch: Launch) -> None:
        place: dict[str, Any] = {"cwd": str(self._profile.cwd), "mcp_servers": list(launch.servers)}
        if self._mark.session is None:
            self._id = (await self._connection.new_session(**place)).session_id
            self._mark.folder = place["cwd"]
        elif not self.can_resume:
            raise BackendError(f"{self._name} cannot carry a conversation on in a new process")
        # In a new folder, opencode would go on working in the old one.
        elif self._mark.folder != place["cwd"]:
            raise BackendError(f"{self._name} can carry this conversation on only in {self._mark.folder}")
        else:
            self._id = self._mark.session
            await self._connection.load_session(session_id=self._id, **place)

    async def close(self) -> None:
        self._closed = True
        with anyio.CancelScope(shield=True):
            await self._connection.close()

    async def reply(self, text: str) -> str:
        if self._mark.session is None or self._profile.forgetful:
            text = joined(self._mark.unanswered, text)
        self._mark.unanswered = text
        self._mark.save(self._host.home)
        if self._mark.session is None and not self._profile.takes_system_prompt:
            text = joined(self._host.system_prompt(), text)
        # A refusal cannot carry its reason, so it ends the prompt and the reason is the next one.
        while refusals := await self._prompt(text):
            text = joined(*refusals)
        self._bridge.verify()
        return "".join(self._answer)

    async def _prompt(self, text: str) -> list[str]:
        if text.lstrip().startswith(("/", "$")):  # The CLI would take this text for one of its commands.
            text = WORD_JOINER + text
        self._answer.clear()
        async with anyio.create_task_group() as tasks:
            calls = self._calls = Calls(self._host, self._profile, self._bridge, tasks)
            try:
                async with self._failures():
                    response = await self._connection.prompt(
                        self._id, [TextContentBlock(type="text", text=text)]
                    )
            except anyio.get_cancelled_exc_class():
                self._bridge.held = True
                await self._interrupt()
                raise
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
            case "refusal":
                said = "".join(self._answer)
                raise BackendError(f"{self._name} stopped early: refusal. {said}".strip(), kind="refusal")
            case "cancelled":
                raise BackendError(f"{self._name} stopped early: {response.stop_reason}")
        return []

    async def _interrupt(self) -> None:
        """Without this, a CLI that is being ended may tell its model that the tool in hand has failed."""
        with anyio.move_on_after(1, shield=True), suppress(ConnectionError):
            await self._connection.cancel(self._id)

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
            elif calls is self._calls and not self._profile.stops_at_refusal:
                await self._connection.cancel(self._id)
        return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))

    async def _notified(self, method: str, params: Any) -> bool:
        if method != "session/update":
            return await self._profile.on_extension(method, params)
        update = SessionNotification.model_validate(params).update
        if (calls := self._calls) is None:  # This is history, which is replayed as the session loads.
            return True
        self._host.heard()
        match update:
            case AgentMessageChunk(content=TextContentBlock(text=text), message_id=message):
                self._taken_up()
                if message not in (None, self._message):  # The one before may be a summary of the history.
                    self._answer, self._message = [], message
                self._answer.append(text)
            case ToolCallStart() | ToolCallProgress():
                self._taken_up()
                if starts := isinstance(update, ToolCallStart):  # The answer is what follows the last call.
                    self._answer.clear()
                await self._profile.catch_up()
                calls.update(ToolCallUpdate.model_validate(params["update"]), starts=starts)
            case CompactionUpdate(status="completed", compaction_id=id) if id not in self._compactions:
                self._compactions.add(id)  # The same compaction may be updated again.
                blocks = [block for block in update.summary or () if isinstance(block, TextContentBlock)]
                await self._profile.compacted("".join(block.text for block in blocks))
            case UsageUpdate(cost=cost):
                await self._profile.catch_up()
                if cost and cost.currency == "USD" and not self._profile.steps_carry_cost:
                    self._spend(cost.amount)
        return True

    def _taken_up(self) -> None:
        """The model has spoken. A CLI may not keep a session before that."""
        if self._mark.unanswered or self._mark.session is None:
            self._mark.session, self._mark.unanswered = self._id, ""
            self._mark.save(self._host.home)

    def _spend(self, total: float) -> None:
        before, self._mark.cost = self._mark.cost, total
        self._mark.save(self._host.home)
        # A total that has fallen has started again, in a new process.
        self._host.spend(Usage(cost=total - before if total >= before else total))

    @asynccontextmanager
    async def _failures(self) -> AsyncIterator[None]:
        try:
            yield
        except RequestError as error:
            raise self._profile.failure(error) from None
        except ValidationError as error:
            raise BackendError(f"{self._name} gave an answer that is not ACP: {error}") from None
        except ConnectionError:
            # A fault on our side closed it, and is about to cancel this and give its own cause.
            if self._closed:
                await anyio.sleep_forever()
            raise self._wire.fault or await self._pipes.death() from None
