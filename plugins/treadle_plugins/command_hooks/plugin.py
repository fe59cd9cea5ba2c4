"""Where Claude Code's hook events fall in an agent's life. A turn is to them what one `claude -p` is."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from treadle import (
    AgentCompact,
    AgentSpawn,
    AgentStop,
    Api,
    Completed,
    Next,
    ProcessRun,
    Reminder,
    Sent,
    SessionSend,
    SessionStart,
    SetupError,
    Stop,
    ToolCall,
    ToolResult,
    TurnComplete,
    TurnStart,
    TurnStep,
    UnknownAgent,
    Verdict,
    on,
    plugin_name,
)
from treadle_plugins.command_hooks.calls import call_with_hooks
from treadle_plugins.command_hooks.launching import with_additions
from treadle_plugins.command_hooks.reply import HALTED, Reply, paragraphs
from treadle_plugins.command_hooks.running import Runner
from treadle_plugins.command_hooks.session import SWEEP_EVERY, HookSession
from treadle_plugins.command_hooks.settings import Settings
from treadle_plugins.command_hooks.shortfalls import shortfalls
from treadle_plugins.protect_list import ProtectList

USUAL = (".claude/settings.json", ".claude/settings.local.json")


@dataclass
class CommandHooks:
    """Runs the command hooks of Claude Code's settings files and plugins, on every backend."""

    files: Sequence[str | Path] = ()
    max_blocks: int = 8
    plugins: Sequence[str | Path] = ()
    """Folders of Claude Code plugins."""

    _sessions: dict[str, HookSession] = field(default_factory=dict, init=False, repr=False, compare=False)
    _blocks: Counter[str] = field(default_factory=Counter, init=False, repr=False, compare=False)

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if self.max_blocks < 0:
            raise SetupError(f"command-hooks: max_blocks must be 0 or more, not {self.max_blocks}")
        session = self._session(api)
        for note in (*session.settings.notes, *[note async for note in shortfalls(api, session)]):
            api.session.tell(f"command-hooks: {note}")
        await session.sweep()
        api.clock.every(SWEEP_EVERY, session.sweep)
        await next(e)

    @on("agent.spawn", resume=False, parent_id=None)
    async def first_prompt(self, api: Api, e: AgentSpawn, next: Next[AgentSpawn, Verdict]) -> Verdict:
        source = "resume" if e.resume_from else "startup"
        refusal, prompt = await _submit(self._session(api).runner(e), e.prompt, source)
        return Verdict(deny=refusal) if refusal else await next(replace(e, prompt=prompt))

    @on("session.send")
    async def later_prompt(self, api: Api, e: SessionSend, next: Next[SessionSend, Sent]) -> Sent:
        try:
            agent = api.agent.get(e.agent_id)
        except UnknownAgent:
            return await next(e)
        runner = self._runner(api, agent.id)
        if not agent.parent_id and next.origin != plugin_name(self):
            refusal, text = await _submit(runner, e.text, "resume" if agent.status == "idle" else None)
            if refusal:
                return Sent(deny=refusal)
            e = replace(e, text=text)
        # A message to an idle agent is written to the transcript as the prompt of its next turn.
        joins_turn = agent.status == "running"
        sent = await next(e)
        if sent.delivered and joins_turn:
            runner.transcript.queue_message(e.text)
        return sent

    @on("turn.start")
    async def write_prompt(self, api: Api, e: TurnStart, next: Next[TurnStart, None]) -> None:
        self._runner(api, e.agent_id).transcript.add_prompt(e.text)
        await next(e)

    @on("turn.step")
    async def write_step(self, api: Api, e: TurnStep, next: Next[TurnStep, None]) -> None:
        self._runner(api, e.agent_id).transcript.add_step(e.text, e.usage)
        await next(e)

    @on("agent.compact")
    async def after_compaction(
        self, api: Api, e: AgentCompact, next: Next[AgentCompact, Reminder]
    ) -> Reminder:
        reminder, runner = await next(e), self._runner(api, e.agent_id)
        runner.transcript.add_compaction(e.summary)
        if api.agent.get(e.agent_id).parent_id:
            return reminder
        reply = await runner.fire("SessionStart", "compact", source="compact")
        return reminder.adding(reply.context)

    @on("tool.call")
    async def around_tool(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        return await call_with_hooks(self._runner(api, e.agent_id), e, next)

    @on("process.run")
    async def add_to_sandbox(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        return await next(with_additions(e) if next.origin == plugin_name(self) else e)

    @on("agent.stop")
    async def at_stop(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        runner = self._runner(api, e.agent_id)
        runner.transcript.add_answer(e.answer)
        stop = await self._judge_stop(runner, e, next)
        if stop.block is not None and stop.outcome in (None, "done"):
            runner.transcript.add_block(stop.block)
        return stop

    async def _judge_stop(self, runner: Runner, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        # The hooks run before the plugins beneath, so that a gate judges the tree as they leave it.
        fields = {"stop_hook_active": self._blocks[e.agent_id] > 0, "last_assistant_message": e.answer}
        if child_type := runner.identity.get("agent_type"):
            reply = await runner.fire("SubagentStop", child_type, **fields)
        else:
            reply = await runner.fire("Stop", **fields)
        if reply.halt:
            return Stop(outcome=HALTED, reason=reply.halt)
        if not (objection := paragraphs(reply.block or "", reply.context)):
            return await next(e)
        if self._blocks[e.agent_id] >= self.max_blocks:
            # Another plugin's outcome, such as a question for a person, must not be lost.
            if (stop := await next(e)).outcome not in (None, "done"):
                return stop
            return Stop(outcome="max_blocks", reason=f"A Stop hook still refuses the finish: {objection}")
        self._blocks[e.agent_id] += 1
        return Stop(block=objection)

    @on("turn.complete")
    async def at_end(self, api: Api, e: TurnComplete, next: Next[TurnComplete, None]) -> None:
        self._blocks.pop(e.agent_id, None)
        if not api.agent.get(e.agent_id).parent_id:
            await self._runner(api, e.agent_id).fire("SessionEnd", "other", reason="other")
        await next(e)

    @on(ProtectList)
    async def name_hooks(self, api: Api, e: ProtectList, next: Next[ProtectList, None]) -> None:
        commands = [
            hook.command if hook.args is None else shlex.join([hook.command, *hook.args])
            for hook in self._session(api).settings.hooks
        ]
        await next(e.including(files=[*(self.files or USUAL), *self.plugins], commands=commands))

    def _runner(self, api: Api, agent_id: str) -> Runner:
        return self._session(api).runner(api.agent.get(agent_id))

    def _session(self, api: Api) -> HookSession:
        # It is made on first use, because a plugin further out may spawn an agent before `start` is reached.
        if api.session.id not in self._sessions:
            try:
                self._sessions[api.session.id] = HookSession(api, self._read_settings(api.session.cwd))
            except SetupError as error:
                raise SetupError(f"command-hooks: {error}") from None
        return self._sessions[api.session.id]

    def _read_settings(self, cwd: Path) -> Settings:
        for option, value in {"files": self.files, "plugins": self.plugins}.items():
            if isinstance(value, str | Path):
                raise SetupError(f"{option} is a list: try {option} = [{str(value)!r}]")
        files = self.files or [name for name in USUAL if (cwd / name).exists()]
        if not (files or self.plugins):
            files = USUAL[:1]  # The error then names the file that is missing.
        return Settings.read(option_paths(cwd, files), option_paths(cwd, self.plugins))


def option_paths(cwd: Path, names: Sequence[str | Path]) -> list[Path]:
    return [cwd / os.path.expanduser(name) for name in names]  # noqa: PTH111 (pathlib's raises for ~typo)


async def _submit(runner: Runner, prompt: str, source: str | None) -> tuple[str | None, str]:
    """Any refusal, and the prompt with what hooks add. With a `source`, the prompt opens a turn."""
    opening = await runner.fire("SessionStart", source, source=source) if source else Reply()
    reply = await runner.fire("UserPromptSubmit", prompt=prompt)
    return reply.halt or reply.block, paragraphs(prompt, opening.context, reply.context)
