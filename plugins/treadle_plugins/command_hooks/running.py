"""Running the hooks of one event for one agent."""

import json
import os
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from treadle import Api, Completed, ProcessError, Sandbox, TempFolder
from treadle_plugins.command_hooks.reply import Reply, failed, joined, reply_of
from treadle_plugins.command_hooks.settings import Hook, Settings


@dataclass(frozen=True, kw_only=True)
class Runner:
    api: Api
    settings: Settings
    agent_id: str
    cwd: Path
    slot: Path | None
    read_only: bool
    sandbox: Sandbox
    env: Mapping[str, str]
    identity: Mapping[str, str]
    """What every hook's input says about the agent."""

    async def fire(self, event: str, subject: str = "", /, **fields: Any) -> Reply:
        """Run the event's hooks whose matcher finds `subject`, all at once, and each command only once."""
        # Of two hooks with one command, the stricter stays.
        hooks = {
            (hook.command, hook.args): hook
            for hook in sorted(self.settings.hooks, key=lambda hook: (hook.decides, hook.failure_blocks))
            if hook.event == event
            and hook.matcher.search(subject)
            and (hook.rule is None or hook.rule.holds(subject, fields["tool_input"], self._inside(self.cwd)))
        }
        if not hooks:
            return Reply()
        common = {
            "hook_event_name": event,
            "transcript_path": os.devnull,
            "cwd": str(self._inside(self.cwd)),
            "permission_mode": "dontAsk",
        }
        # Compact and unescaped, as Claude Code sends it: some hooks search it with grep.
        stdin = json.dumps({**self.identity, **common, **fields}, separators=(",", ":"), ensure_ascii=False)
        replies: dict[Hook, Reply] = {}

        async def run(hook: Hook) -> None:
            replies[hook] = await self._run(hook, f"{stdin}\n")

        async with anyio.create_task_group() as tasks:
            for hook in hooks.values():
                tasks.start_soon(run, hook)
        return joined([replies[hook] for hook in dict.fromkeys(self.settings.hooks) if hook in replies])

    async def _run(self, hook: Hook, stdin: str) -> Reply:
        project, started, done = self.slot or self.api.session.cwd, time.monotonic(), Completed()
        argv = ["sh", "-c", hook.command]
        if hook.args is not None:
            place = str(self._inside(project))
            argv = [word.replace("${CLAUDE_PROJECT_DIR}", place) for word in (hook.command, *hook.args)]
        env = {**self.settings.env, **self.env, "CLAUDE_PROJECT_DIR": str(project)}
        try:
            # A command may write its slot, so a read-only agent's hook gets an empty one.
            with TempFolder() if self.slot and self.read_only else nullcontext(self.slot) as slot:
                done = await self.api.process.run(
                    argv, cwd=self.cwd, slot=slot, env=env, stdin=stdin, timeout=hook.timeout
                )
            reply = reply_of(hook, done)
        except ProcessError as error:
            reply = failed(hook, f"could not start: {error}")
        said = {name: value for name, value in vars(reply).items() if value and isinstance(value, str)}
        said.pop("output", None)
        self.api.observe(
            "command-hook",
            agentId=self.agent_id,
            event=hook.event,
            command=hook.command,
            exitCode=done.exit_code,
            secs=round(time.monotonic() - started, 3),
            **said,
        )
        if reply.error and reply.block is None:
            self.api.session.tell(f"command-hooks: {hook} failed, and so decided nothing. See the log.")
        if reply.message:
            self.api.session.tell(f"command-hooks: {reply.message}")
        return reply

    def _inside(self, path: Path) -> Path:
        return self.sandbox.inside(path) or path
