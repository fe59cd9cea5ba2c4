"""What a repository holds for Claude Code, and Treadle's agents will not get."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from treadle import SetupError, read_text
from treadle_plugins import CommandHooks, McpServers
from treadle_plugins.command_hooks.plugin import USUAL


def hook_files(root: Path) -> dict[str, list[str]]:
    """Claude Code's settings files that have hooks, each with its events. Raises `SetupError`."""
    return {name: events for name in USUAL if (events := _keys(root / name, "hooks"))}


def left_behind(root: Path, plugins: Sequence[object]) -> Iterator[tuple[str, str]]:
    """Each as what it is, and what to do about it."""
    if skills := [path.parent.name for path in root.glob(".claude/skills/*/SKILL.md")]:
        yield "skills", f"{_listed(skills)}. Point to the files in CLAUDE.md or AGENTS.md, which agents get."
    if agents := [path.stem for path in root.glob(".claude/agents/*.md")]:
        yield "sub-agents", f"{_listed(agents)}. Copy them to agents/ beside a plugin of yours."
    if commands := [path.stem for path in root.glob(".claude/commands/*.md")]:
        yield "commands", f"{_listed(commands)}. A prompt that starts with / is plain text."

    runner = next((plugin for plugin in plugins if isinstance(plugin, CommandHooks)), None)
    read = [(root / name).resolve() for name in (runner.files or USUAL if runner else ())]
    for name in USUAL:
        if (root / name).resolve() not in read and (events := _described(root / name, "hooks")):
            fix = "Add it to files, under" if runner else "To run them, add"
            yield "hooks", f"{name}: {events}. {fix} [plugins.command-hooks]."

    connected = [name for plugin in plugins if isinstance(plugin, McpServers) for name in plugin.servers]
    if servers := _described(root / ".mcp.json", "mcpServers", but=connected):
        yield "MCP servers", f".mcp.json: {servers}. Name them under [plugins.mcp-servers.servers]."


def _described(path: Path, key: str, but: Sequence[str] = ()) -> str:
    try:
        return _listed([name for name in _keys(path, key) if name not in but])
    except SetupError as error:
        return f"unreadable ({str(error).removeprefix(str(path)).strip(': ')})"


def _keys(path: Path, key: str) -> list[str]:
    try:
        parsed: Any = json.loads(read_text(path)) if path.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: not valid JSON: {error}") from None
    table = parsed.get(key) if isinstance(parsed, dict) else None
    return [*table] if isinstance(table, dict) else []


def _listed(names: Sequence[str]) -> str:
    names = sorted(set(names))
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if names[20:] else "")
