"""Where Claude Code's hook events fall in an agent's life. A turn is to them what one `claude -p` is."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle import (
    Agent,
    AgentCompact,
    AgentSpawn,
    AgentStop,
    Api,
    Next,
    Reminder,
    Sandbox,
    Sent,
    SessionSend,
    SessionStart,
    SetupError,
    Stop,
    ToolCall,
    ToolResult,
    TurnComplete,
    UnknownAgent,
    UserAsk,
    Verdict,
    on,
    plugin_name,
)
from treadle_plugins.command_hooks import calls
from treadle_plugins.command_hooks.reply import Reply
from treadle_plugins.command_hooks.running import Runner
from treadle_plugins.command_hooks.settings import Settings
from treadle_plugins.protect_list import ProtectList
from treadle_plugins.slot_guard import slot_of

USUAL = (".claude/settings.json", ".claude/settings.local.json")
HALTED = "hook_stopped"


@dataclass
class CommandHooks:
    """Runs the command hooks of a Claude Code settings.json, on every backend."""

    files: Sequence[str | Path] = ()
    max_blocks: int = 8

    _read: dict[str, Settings] = field(default_factory=dict, init=False, repr=False, compare=False)
    _blocks: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if self.max_blocks < 0:
            raise SetupError(f"command-hooks: max_blocks must be 0 or more, not {self.max_blocks}")
        settings = self._settings(api)
        for note in (*settings.notes, *_limits(api, settings)):
            api.session.tell(f"command-hooks: {note}")
        await next(e)

    @on("agent.spawn", resume=False, parent_id=None)
    async def first_prompt(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        source = "resume" if e.resume_from else "startup"
        refusal, prompt = await _submit(self._runner(api, e), e.prompt, source)
        return Verdict(deny=refusal) if refusal else await next(replace(e, prompt=prompt))

    @on("session.send")
    async def later_prompt(self, api: Api, e: SessionSend, next: Next[SessionSend, Sent]) -> Sent:
        try:
            agent = api.agent.get(e.agent_id)
        except UnknownAgent:
            return await next(e)
        if agent.parent_id or next.origin == plugin_name(self):
            return await next(e)
        source = "resume" if agent.status == "idle" else None
        refusal, text = await _submit(self._runner(api, agent), e.text, source)
        return Sent(deny=refusal) if refusal else await next(replace(e, text=text))

    @on("agent.compact")
    async def after_compaction(
        self, api: Api, e: AgentCompact, next: Next[AgentCompact, Reminder]
    ) -> Reminder:
        reminder, agent = await next(e), api.agent.get(e.agent_id)
        if agent.parent_id:
            return reminder
        reply = await self._runner(api, agent).fire("SessionStart", "compact", source="compact")
        return reminder.adding(reply.context)

    @on("tool.call")
    async def around_tool(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        agent = api.agent.get(e.agent_id)
        runner = self._runner(api, agent)
        call = calls.described(e, runner.sandbox)
        before = await runner.fire("PreToolUse", call["tool_name"], **call)
        if before.halt:
            await api.agent.abort(agent.id, HALTED, before.halt)
        if refusal := before.halt or before.block:
            return ToolResult(deny=_with(refusal, before.context))
        if before.input is not None and before.input != call["tool_input"]:
            e = replace(e, input=calls.on_the_host(before.input, runner.sandbox))
        if before.ask and not await _approved(api, e, before.ask):
            return ToolResult(deny=f"{before.ask}\n\nThis call needs a person's yes, and got none.")

        result = await next(e)
        if result.deny is not None:
            return result
        after = await _after(runner, e, result)
        if after.halt:
            await api.agent.abort(agent.id, HALTED, after.halt)
            return result
        if after.output is not None:
            result = replace(result, text=calls.text_of(after.output))
        if not (feedback := _with(before.context, after.block or "", after.context)):
            return result
        feedback = f"From the project's hooks: {feedback}"
        if api.agent.backend(agent.backend).abilities.rewrites_result:
            return replace(result, text=_with(result.text, feedback))
        await api.session.send(agent.id, feedback)
        return result

    @on("agent.stop")
    async def at_stop(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        # Before the plugins beneath, so that a gate judges the tree as these hooks leave it.
        agent = api.agent.get(e.agent_id)
        runner = self._runner(api, agent)
        fields = {"stop_hook_active": self._blocks[agent.id] > 0, "last_assistant_message": e.answer}
        if agent.parent_id:
            kind = runner.identity["agent_type"]
            reply = await runner.fire("SubagentStop", kind, agent_transcript_path=os.devnull, **fields)
        else:
            reply = await runner.fire("Stop", **fields)
        if reply.halt:
            return Stop(outcome=HALTED, reason=reply.halt)
        if not (objection := _with(reply.block or "", reply.context)):
            return await next(e)
        if self._blocks[agent.id] >= self.max_blocks:
            if (stop := await next(e)).outcome not in (None, "done"):
                return stop  # such as a question for a person, which must not be lost
            return Stop(outcome="max_blocks", reason=f"A Stop hook still refuses the finish: {objection}")
        self._blocks[agent.id] += 1
        return Stop(block=objection)

    @on("turn.complete")
    async def at_end(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        self._blocks.pop(e.agent_id, None)
        if not (agent := api.agent.get(e.agent_id)).parent_id:
            await self._runner(api, agent).fire("SessionEnd", "other", reason="other")
        await next(e)

    @on(ProtectList)
    async def name_hooks(self, api: Api, e: ProtectList, next: Next[ProtectList, None]) -> None:
        commands = [
            hook.command if hook.args is None else shlex.join([hook.command, *hook.args])
            for hook in self._settings(api).hooks
        ]
        await next(e.including(files=self.files or USUAL, commands=commands))

    def _settings(self, api: Api) -> Settings:
        # Read on first use: a plugin further out may spawn an agent before `start` is reached.
        if api.session.id not in self._read:
            if isinstance(self.files, str | Path):
                raise SetupError(f"command-hooks: files is a list: try files = [{str(self.files)!r}]")
            names = self.files or [name for name in USUAL if (api.session.cwd / name).exists()] or USUAL[:1]
            try:
                settings = Settings.read([api.session.cwd / os.path.expanduser(name) for name in names])  # noqa: PTH111
            except SetupError as error:
                raise SetupError(f"command-hooks: {error}") from None
            self._read[api.session.id] = settings
        return self._read[api.session.id]

    def _runner(self, api: Api, agent: Agent | AgentSpawn) -> Runner:
        slot, cwd = agent.slot, agent.cwd or api.session.cwd
        if isinstance(agent, AgentSpawn) and "slot-guard" in api.session.plugins:
            # The guard may be further in, and not yet have moved the agent to its slot.
            slot = slot_of(agent)
            cwd = slot if slot and not cwd.resolve().is_relative_to(slot.resolve()) else cwd
        agent_id = agent.agent_id if isinstance(agent, AgentSpawn) else agent.id
        identity = {"session_id": agent.parent_id or agent_id}
        if agent.parent_id:
            identity |= {"agent_id": agent_id, "agent_type": agent.type or "general-purpose"}
        return Runner(
            api=api,
            settings=self._settings(api),
            agent_id=agent_id,
            cwd=cwd,
            slot=slot,
            read_only=agent.read_only,
            sandbox=agent.sandbox or Sandbox(),
            env=agent.env,
            identity=identity,
        )


async def _submit(runner: Runner, prompt: str, source: str | None) -> tuple[str | None, str]:
    """Any refusal, and the prompt with what hooks add. With a `source`, the prompt opens a turn."""
    opening = await runner.fire("SessionStart", source, source=source) if source else Reply()
    reply = await runner.fire("UserPromptSubmit", prompt=prompt)
    return reply.halt or reply.block, _with(prompt, opening.context, reply.context)


async def _after(runner: Runner, e: ToolCall, result: ToolResult) -> Reply:
    call = calls.described(e, runner.sandbox)
    if result.is_error:
        return await runner.fire(
            "PostToolUseFailure", call["tool_name"], **call, error=result.text, is_interrupt=False
        )
    response = calls.response(e.tool, call["tool_input"], result.text)
    return await runner.fire("PostToolUse", call["tool_name"], **call, tool_response=response)


async def _approved(api: Api, e: ToolCall, why: str) -> bool:
    question = f"{why}\nAllow {e.tool} with {dict(e.input)}?"
    ask = UserAsk(agent_id=e.agent_id, question=question, choices=("yes", "no"), kind="approval", call=e)
    answer = await api.emit(ask)
    return (answer.text or "").strip().lower() in ("y", "yes")


def _with(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _limits(api: Api, settings: Settings) -> Iterator[str]:
    """What the backend and the sandbox take away."""
    backend, events = api.agent.backend(), {hook.event for hook in settings.hooks}
    if backend.abilities.calls == "cooperative" and any("ToolUse" in event for event in events):
        yield f"with its own tools, {backend.name} shows hooks only the calls that it asks about."
    if "SubagentStop" in events and getattr(backend, "tools", None) == "own":
        yield f"SubagentStop hooks do not run for the sub-agents that {backend.name} starts by itself."
    if "slot-guard" in api.session.plugins:
        hidden = rf"""(~|\$HOME|\$\{{HOME\}}|{re.escape(api.env.get("HOME") or "~")})["']?/\.claude/"""
        for hook in settings.hooks:
            if re.search(hidden, " ".join([hook.command, *(hook.args or ())])):
                yield f"{hook} names ~/.claude, which the sandbox hides: keep its script elsewhere."
