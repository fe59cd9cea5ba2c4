"""The engine's side of a person's session: it listens for Claude Code's hooks, and answers each."""

import json
import os
import re
import secrets
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from treadle._agents import archive
from treadle._engine.config import FILE, Config
from treadle._errors import SpawnDenied, SpawnError, describe
from treadle._events.events import Model
from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle._interactive.conversation import INTERRUPTED, Answer, Hook, InteractiveConversation, refusal
from treadle._interactive.dialogs import Dialogs
from treadle._interactive.fit import idle_notes
from treadle._interactive.launch import Launch
from treadle._interactive.mcp_server import HUNG_UP, McpServer
from treadle._interactive.plugins import BACKEND, OtherAgents, Person
from treadle._interactive.processes import Ready
from treadle._log import Record
from treadle._temp import TempFolder
from treadle._text import printable
from treadle._tools.schemas import with_plain_top
from treadle._tools.spec import ToolSpec
from treadle.backends import bridge
from treadle.backends.protocol import Abilities, Conversation, Host

_IN_A_TURN = ("PreToolUse", "PostToolBatch", "Stop", "StopFailure")
_SESSION_LABEL = "claude_session"
_FIRST_HOOK_PATIENCE = 10
_HOOKS_ARE_OFF = (
    "Claude Code has not called Treadle's hooks, so no plugin guards this session. Your organization's "
    "settings may have switched them off: see /hooks."
)


class InteractiveSession:
    """Owns the engine, the person's present conversation, and the notes that they have yet to see.

    It is also the backend of that conversation.
    """

    name = BACKEND
    abilities = Abilities(own_tools=True)

    def __init__(self, config: Config, launch: Launch, notes: Sequence[str]) -> None:
        self._launch, self._opening_notes = launch, notes
        self._mcp = McpServer(self._plugin_tools, self._call_plugin_tool)
        self._dialogs = Dialogs(self._mcp)
        person = Person(self._dialogs)
        plugins = [OtherAgents(config, person), *config.load_plugins(), person]
        self._engine = config.engine(plugins, backend=self, model=None, on_record=self._collect_note)
        self._conversation: InteractiveConversation | None = None
        self._first_prompt: Hook = {}
        self._turning = anyio.Lock()
        """Held while a turn begins or ends, so that a prompt which is typed during a gate waits for it."""
        self._has_heard_a_hook = False
        self._notes: list[str] = []
        self._stderr: int | None = None
        """With `-p`, the person's, from when the engine's own goes to a file."""

    def check(self, model: Model | None, env: Mapping[str, str], sandbox: Sandbox | None) -> Sequence[str]:
        return []

    def conversation(self, host: Host) -> Conversation:
        if host.agent.origin != "engine":
            raise SpawnError(f"only the person at the terminal can start an agent on {BACKEND}")
        transcript = Path(self._first_prompt["transcript_path"])
        self._conversation = InteractiveConversation(self._engine.api, host, transcript, datetime.now(UTC))
        return self._conversation

    async def serve(self, ready: Ready) -> None:
        # A socket's path holds about 100 bytes.
        parent = gettempdir() if len(os.fsencode(gettempdir())) < 64 else "/tmp"
        async with self._engine as engine:
            api, token = engine.api, secrets.token_urlsafe()
            for note in (*self._opening_notes, *idle_notes(engine, api.session.plugins)):
                api.session.tell(note)
            with TempFolder(parent) as folder:
                hook_socket, mcp_socket = Path(folder, "hooks.sock"), Path(folder, "mcp.sock")
                async with (
                    await anyio.create_unix_listener(hook_socket, mode=0o600) as hooks,
                    await anyio.create_unix_listener(mcp_socket, mode=0o600) as mcp,
                    anyio.create_task_group() as tasks,
                ):
                    tasks.start_soon(hooks.serve, self._serve_hook)
                    tasks.start_soon(mcp.serve, partial(self._mcp.serve, token))
                    tasks.start_soon(self._warn_if_hooks_are_off)
                    argv = self._launch.argv(Path(folder), hook_socket, _mcp_relay(mcp_socket, token))
                    api.observe("interactive.start", program=argv[0], pid=os.getppid(), enginePid=os.getpid())
                    self._stderr = os.dup(2) if self._launch.only_prints else None
                    ready(argv, api.session.run_dir / "interactive.out")
                    try:
                        await engine.ended()
                    finally:
                        api.session.end("exit")  # Being cancelled is how this session is meant to end.
                    tasks.cancel_scope.cancel()

    async def _serve_hook(self, stream: SocketStream) -> None:
        """With no answer, the relay denies the call."""
        async with stream:
            try:
                line = await BufferedByteReceiveStream(stream).receive_until(b"\n", bridge.MAX_MESSAGE)
                hook = json.loads(line)
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._abort_on_hang_up, stream, hook)
                    answer = await self._answer(hook)
                    tasks.cancel_scope.cancel()
                await stream.send(json.dumps(self._with_notes(hook, answer)).encode())
            except HUNG_UP:
                pass
            except Exception as error:
                trace = traceback.format_exc()
                self._engine.api.observe("backend.error", error=describe(error), traceback=trace)

    async def _abort_on_hang_up(self, stream: SocketStream, hook: Hook) -> None:
        """Claude Code kills the hook when the person presses Esc, as during a long gate."""
        with suppress(*HUNG_UP):
            await stream.receive()
        if hook["hook_event_name"] == "Stop" and self._conversation:
            self._conversation.host.end("aborted", INTERRUPTED)

    async def _answer(self, hook: Hook) -> Answer:
        self._has_heard_a_hook = True
        conversation, event = self._conversation, hook["hook_event_name"]
        if conversation and event in _IN_A_TURN and "agent_id" not in hook:
            async with self._turning:
                await conversation.keep_up(hook)
        match event:
            case "UserPromptSubmit":
                async with self._turning:
                    return await self._submit(hook)
            case "PreToolUse" | "PostToolUse" | "PostToolBatch" if conversation is None:
                return refusal(hook, "This call came before any prompt that the plugins have seen.")
            case _ if conversation is None:
                return {}
            case "PreToolUse":
                self._tell_if_outside(conversation.host, Path(hook["cwd"]))
                return await conversation.before_call(hook)
            case "PostToolUse":
                return await conversation.after_call(hook)
            case "PostToolBatch":
                return await conversation.after_batch(hook)
            case "Stop":
                async with self._turning:
                    return await conversation.stopped(hook)
            case "StopFailure":
                conversation.failed(hook)
            case "SessionStart" if hook["source"] == "compact" and "agent_id" not in hook:
                return await conversation.compacted(hook)
        return {}

    async def _submit(self, hook: Hook) -> Answer:
        """A conversation's first prompt spawns an agent, and each later one is a message to it."""
        api, prompt = self._engine.api, hook["prompt"]
        if re.search(r"(?<!\S)@\S", prompt):
            api.session.tell("A file that you attach with @ goes to the model without passing any plugin.")
        if self._is_sealed(hook["session_id"]):
            return {"decision": "block", "reason": f"Start anew with /clear: {archive.SEALED}."}
        if self._conversation and (
            hook["session_id"] != self._first_prompt["session_id"]  # This follows /clear and /resume.
            or self._conversation.host.agent.status == "closed"
        ):
            await api.agent.close(self._conversation.host.agent.id)
            self._conversation = None
        if self._conversation:
            await self._conversation.make_way(hook)
            if (deny := (await api.session.send(self._conversation.host.agent.id, prompt)).deny) is not None:
                return {"decision": "block", "reason": deny}
        else:
            self._first_prompt, cwd = hook, Path(hook["cwd"])
            labels = {_SESSION_LABEL: hook["session_id"]}
            try:
                await api.agent.spawn(prompt, cwd=cwd, slot=self._project_of(cwd), labels=labels)
            except (SpawnDenied, SpawnError) as error:
                return {"decision": "block", "reason": str(error)}
        assert self._conversation is not None
        return await self._conversation.prompted(hook)

    def _is_sealed(self, session: str) -> bool:
        """Claude Code keeps a result that could not be screened, and would send it after `--continue` too."""
        api = self._engine.api
        if self._conversation and self._first_prompt["session_id"] == session:
            host = self._conversation.host  # During a turn, a seal may mean that hooks are still reading.
            return host.agent.status != "running" and archive.is_sealed(host.home)
        earlier = (agent for agent in api.agent.stored() if agent.labels.get(_SESSION_LABEL) == session)
        return any(archive.is_sealed(archive.home_of(api.session.state_dir, agent.id)) for agent in earlier)

    def _project_of(self, cwd: Path) -> Path:
        """The folder in which the command was run, or the worktree of it that Claude Code is in."""
        start = self._engine.api.session.cwd
        folders = (folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(start))
        return next((folder for folder in folders if folder.parent.match(".claude/worktrees")), start)

    def _tell_if_outside(self, host: Host, cwd: Path) -> None:
        if (project := self._project_of(cwd)) != host.agent.slot:
            host.tell(
                f"Claude is working in {project}, but the gate and the paths in {FILE} still apply to "
                f"{host.agent.slot}. Start with `treadle claude --worktree` to have them apply to a worktree."
            )

    def _plugin_tools(self) -> dict[str, ToolSpec]:
        return {
            name: with_plain_top(tool) for name, tool in self._engine._tools.items() if tool.types is None
        }

    async def _call_plugin_tool(self, tool: str, input: Mapping[str, Any]) -> ToolResult:
        if self._conversation is None:
            return ToolResult(deny="This call came before any prompt that the plugins have seen.")
        return await self._conversation.host.call(tool, input)

    async def _warn_if_hooks_are_off(self) -> None:
        """Settings that come from an organization's server are in no file that the launch could check."""
        await self._mcp.reached.wait()
        await anyio.sleep(_FIRST_HOOK_PATIENCE)
        if not self._has_heard_a_hook:
            self._engine.api.session.tell(_HOOKS_ARE_OFF)
            await self._dialogs.warn(_HOOKS_ARE_OFF)

    def _collect_note(self, record: Record) -> None:
        if record["check"] == "note" and "text" in record:
            self._note(record["text"])
        elif record["check"] == "turn.complete" and record["outcome"] != "done" and self._stderr:
            self._note(f"The turn ended as {record['outcome']}. {record.get('reason', '')}")

    def _note(self, text: str) -> None:
        line = f"treadle: {printable(text)}"
        if self._stderr is None:
            self._notes.append(line)
        else:
            with suppress(OSError):
                os.write(self._stderr, f"{line}\n".encode(errors="replace"))

    def _with_notes(self, hook: Hook, answer: Answer) -> Answer:
        """Claude Code has the whole screen, so notes reach the person with a hook's answer."""
        if not self._notes or "agent_id" in hook or hook["hook_event_name"] == "StopFailure":
            return answer
        notes, self._notes = self._notes, []
        return {**answer, "systemMessage": "\n".join(filter(None, [*notes, answer.get("systemMessage")]))}


def _mcp_relay(socket: Path, token: str) -> dict[str, object]:
    relay = Path(bridge.__file__).with_name("relay.py")
    arguments = ["-IS", str(relay), str(socket)]
    return {"command": sys.executable, "args": arguments, "env": {bridge.TOKEN_VARIABLE: token}}
