"""Running the hooks of one event for one agent."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anyio

from treadle import Api, Completed, ProcessError, Sandbox
from treadle_plugins.command_hooks.launching import Launcher, Workplace
from treadle_plugins.command_hooks.reply import Reply, failed, joined, reply_of, shortened
from treadle_plugins.command_hooks.responses import Original
from treadle_plugins.command_hooks.settings import Hook, Settings
from treadle_plugins.command_hooks.transcript import Transcript, compact_json

LARGEST_ORIGINAL = 1 << 20
_NO_FILE = 3
_PRINT_FILE = f'[ -f "$0" ] || exit {_NO_FILE}; exec head -c {LARGEST_ORIGINAL + 1} -- "$0"'


@dataclass(frozen=True, kw_only=True)
class Runner:
    api: Api
    settings: Settings
    launcher: Launcher
    agent_id: str
    place: Workplace
    sandbox: Sandbox
    identity: Mapping[str, str]
    """What every hook's input says about the agent."""
    transcript: Transcript
    session_transcript: Transcript
    """A child's is its parent's."""

    def matching(self, event: str, subject: str, tool_input: Mapping[str, Any]) -> list[Hook]:
        """The event's hooks whose matcher finds `subject`, in their order, and each command only once."""
        # Of two hooks with one command, the stricter stays. In two plugins, one command is two programs.
        hooks = {
            (hook.plugin, hook.command, hook.args): hook
            for hook in sorted(self.settings.hooks, key=lambda hook: (hook.decides, hook.failure_blocks))
            if hook.event == event
            and hook.matcher.search(subject)
            and (hook.rule is None or hook.rule.holds(subject, tool_input, self._inside(self.place.cwd)))
        }
        return sorted(hooks.values(), key=self.settings.hooks.index)

    async def fire(self, event: str, subject: str = "", /, **fields: Any) -> Reply:
        """Run the matching hooks, all at once."""
        if not (hooks := self.matching(event, subject, fields.get("tool_input", {}))):
            return Reply()
        common = {
            "hook_event_name": event,
            "transcript_path": await self.session_transcript.path_for_hooks(self.launcher, self.place),
            "cwd": str(self._inside(self.place.cwd)),
            "permission_mode": "dontAsk",
        }
        if event == "SubagentStop":
            common["agent_transcript_path"] = await self.transcript.path_for_hooks(self.launcher, self.place)
        stdin = compact_json({**self.identity, **common, **fields})
        replies: dict[Hook, Reply] = {}

        async def run(hook: Hook) -> None:
            replies[hook] = await self._run(hook, stdin)

        async with anyio.create_task_group() as tasks:
            for hook in hooks:
                tasks.start_soon(run, hook)
        return joined([replies[hook] for hook in hooks])

    async def original(self, path: str) -> Original | None:
        """A file, read inside the sandbox, so that no link can lead the engine to a secret."""
        try:
            done = await self.launcher.run(["sh", "-c", _PRINT_FILE, path], self.place)
        except ProcessError:
            return None
        is_whole = done.exit_code == 0 and len(done.stdout.encode()) <= LARGEST_ORIGINAL
        text = done.stdout.removeprefix("\ufeff").replace("\r\n", "\n") if is_whole else None
        return Original(exists=done.exit_code != _NO_FILE, text=text)

    async def _run(self, hook: Hook, stdin: str) -> Reply:
        started, done = time.monotonic(), Completed()
        try:
            done = await self.launcher.run_hook(hook, self.place, stdin)
            # A secret is masked before the text is cut, or a part of it could be left.
            done = replace(done, stderr=self.api.masked(done.stderr))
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
            **({"source": hook.plugin.name} if hook.plugin else {}),
            exitCode=done.exit_code,
            secs=round(time.monotonic() - started, 3),
            **said,
            **self._printed(done, reply),
        )
        if reply.error and reply.block is None:
            self.api.session.tell(f"command-hooks: {hook} failed, and so decided nothing. See the log.")
        if reply.message:
            self.api.session.tell(f"command-hooks: {reply.message}")
        return reply

    def _printed(self, done: Completed, reply: Reply) -> dict[str, str]:
        """Many hooks catch their own errors and exit with 0, so `stderr` is kept whatever the exit code."""
        printed = {"stderr": shortened(done.stderr.strip())}
        if reply.error or done.exit_code:
            printed["stdout"] = shortened(self.api.masked(done.stdout).strip())
        return {stream: text for stream, text in printed.items() if text and text != reply.block}

    def _inside(self, path: Path) -> Path:
        return self.sandbox.inside(path) or path
