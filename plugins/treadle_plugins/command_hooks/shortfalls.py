"""What the backend and the sandbox take away from hooks, for the operator to be told at the start."""

import re
from collections.abc import AsyncIterator
from pathlib import Path

from treadle import Api
from treadle_plugins.command_hooks.session import HookSession
from treadle_plugins.protect_list import ProtectList
from treadle_plugins.slot_guard.paths import option_path


async def shortfalls(api: Api, session: HookSession) -> AsyncIterator[str]:
    hooks = session.settings.hooks
    for path, kind in session.settings.with_permissions:
        if path.resolve() not in await _read_by_rules(api):
            fix = "To apply them, set claude_settings under [plugins.rules]."
            yield f"{path.name}: the rules in permissions.{kind} are not applied. {fix}"
    backend, events = api.agent.backend(), {hook.event for hook in hooks}
    if backend.abilities.calls == "cooperative" and any("ToolUse" in event for event in events):
        yield f"with its own tools, {backend.name} shows hooks only the calls that it asks about."
    if "SubagentStop" in events and getattr(backend, "tools", None) == "own":
        yield f"SubagentStop hooks do not run for the sub-agents that {backend.name} starts by itself."
    if api.session.provides("slots"):
        hidden = rf"""(~|\$HOME|\$\{{HOME\}}|{re.escape(api.env.get("HOME") or "~")})["']?/\.claude/"""
        for hook in hooks:
            # After `>` the name is a file that the hook writes, which its own home has room for.
            if re.search(hidden, re.sub(r">\s*\S+", "", hook.command_line)):
                yield f"{hook} names ~/.claude, which the sandbox hides: keep its script elsewhere."
    plugins = dict.fromkeys(hook.plugin for hook in hooks if hook.plugin)
    if plugins and api.session.provides("walls"):
        sandbox = await session.launcher.slot_sandbox()
        for plugin in plugins:
            if sandbox.inside(plugin.root) is None:
                yield f"{plugin.root} is under none of the container's mounts, so its scripts cannot run."


async def _read_by_rules(api: Api) -> list[Path]:
    """The settings files that the plugins which apply permission rules say they rely on."""
    files: list[Path] = []

    async def collect(e: ProtectList) -> None:
        files.extend(option_path(api, name).resolve() for name in e.files)

    await api.deliver(ProtectList(), collect, only=api.session.providers("permission-rules"))
    return files
