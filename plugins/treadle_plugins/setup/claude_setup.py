"""What a person has set up for Claude Code, in the project and at home, that agents will not get.

Settings hold secrets, so only their names are ever shown, apart from the permission rules.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treadle import SetupError, read_text
from treadle_plugins import CommandHooks, McpServers, Rules
from treadle_plugins.command_hooks.plugin import USUAL, option_paths
from treadle_plugins.command_hooks.plugin_folder import PluginFolder

Leftover = tuple[str, str]
"""A topic, and words that follow "Agents will not get"."""

LARGEST_FILE = 64 << 20
"""Claude Code keeps its history of projects in `.claude.json`, which grows large."""
_NAMED_APART = ("hooks", "permissions", "env", "enabledPlugins")
# These concern only the terminal, or the choice of hooks, plugins and servers, which are named themselves.
_NOT_FOR_AGENTS = re.compile(
    r"\$schema|theme|statusLine|spinner\w*|editorMode|autoUpdates\w*|feedback\w*|cleanupPeriodDays"
    r"|disableAllHooks|extraKnownMarketplaces|\w*Mcp\w*Servers"
)
# Each kind has its place in a `.claude` folder, and a way to give it to agents.
_FILES = {
    "skills": ("skills/*/SKILL.md", "Point to the files in CLAUDE.md or AGENTS.md, which agents get."),
    "sub-agents": ("agents/**/*.md", "Copy them to agents/ beside a plugin of yours."),
    "commands": ("commands/**/*.md", "A prompt that starts with / is plain text."),
    "output styles": ("output-styles/*.md", "Put their text in CLAUDE.md or AGENTS.md."),
}


@dataclass
class ClaudeSetup:
    """Owns the parsed files of one project and one home, and the reasons why any could not be read."""

    root: Path
    env: Mapping[str, str]
    _unreadable: dict[Path, str] = field(default_factory=dict, init=False)

    def left_behind(self, plugins: Sequence[object]) -> Iterator[Leftover]:
        paths = [self._config_dir / "settings.json", *(self.root / name for name in USUAL)]
        settings = {path: self._read(path) for path in paths}
        hooks = next((plugin for plugin in plugins if isinstance(plugin, CommandHooks)), None)
        yield from self._files()
        yield from self._hooks(settings, hooks)
        yield from self._plugins(settings, hooks)
        yield from self._permissions(settings, plugins)
        yield from self._other_settings(settings)
        yield from self._servers(plugins)
        for path, why in self._unreadable.items():
            yield "settings", f"anything from {self._shown(path)}, which is unreadable ({why})."

    @property
    def _home(self) -> Path:
        return Path(self.env.get("HOME") or Path.home())

    @property
    def _config_dir(self) -> Path:
        return Path(self.env.get("CLAUDE_CONFIG_DIR") or self._home / ".claude")

    def _files(self) -> Iterator[Leftover]:
        for topic, (pattern, advice) in _FILES.items():
            for folder in dict.fromkeys([self.root / ".claude", self._config_dir]):
                found = folder.glob(pattern)
                if names := [path.parent.name if topic == "skills" else path.stem for path in found]:
                    yield topic, f"{self._shown(folder / pattern.split('/')[0])}: {_listed(names)}. {advice}"
        project = re.sub(r"[^A-Za-z0-9]", "-", str(self.root))
        patterns = ("CLAUDE.md", "rules/**/*.md", f"projects/{project}/memory/MEMORY.md")
        if names := [self._shown(path) for pattern in patterns for path in self._config_dir.glob(pattern)]:
            yield "instructions", f"{_listed(names)}. Copy what they need to the project's CLAUDE.md."

    def _hooks(self, settings: Mapping[Path, Any], hooks: CommandHooks | None) -> Iterator[Leftover]:
        loaded = self._resolved(hooks.files or USUAL) if hooks else []
        for path, values in settings.items():
            if _real(path) not in loaded and (events := _table(values, "hooks")):
                is_usual = hooks is None and path.parent != self._config_dir
                fix = "To run them, add" if is_usual else "Add it to files, under"
                yield "hooks", f"{self._shown(path)}: {_listed(events)}. {fix} [plugins.command-hooks]."

    def _plugins(self, settings: Mapping[Path, Any], hooks: CommandHooks | None) -> Iterator[Leftover]:
        # A later file can switch off a plugin that an earlier one has switched on.
        enabled = {
            k: on for values in settings.values() for k, on in _table(values, "enabledPlugins").items()
        }
        installed = _table(self._read(self._config_dir / "plugins/installed_plugins.json"), "plugins")
        loaded = self._resolved(hooks.plugins if hooks else ())
        loaded_names = {plugin.name for plugin in map(_plugin_with_hooks, loaded) if plugin}
        for name in filter(enabled.get, enabled):
            folder = self._install_folder(installed.get(name))
            if name.partition("@")[0] in loaded_names or (folder and _real(folder) in loaded):
                continue  # The command-hooks plugin names the rest of it.
            if folder is None:
                advice = "If it has hooks, add its folder to plugins, under [plugins.command-hooks]."
            elif _plugin_with_hooks(folder):
                advice = (
                    f'For its hooks, add "{self._shown(folder)}" to plugins, under [plugins.command-hooks].'
                )
            else:
                advice = "It has no hooks that Treadle can run."
            yield "plugins", f"{name}. {advice}"

    def _install_folder(self, installs: object) -> Path | None:
        """A plugin is installed for the person, or once for each of several projects."""
        for install in installs if isinstance(installs, list) else [installs]:
            match install:
                case {"projectPath": str(project)} if project != str(self.root):
                    continue
                case {"installPath": str(folder)}:
                    return None if "\0" in folder else Path(folder)
        return None

    def _permissions(self, settings: Mapping[Path, Any], plugins: Sequence[object]) -> Iterator[Leftover]:
        option = next((plugin.claude_settings for plugin in plugins if isinstance(plugin, Rules)), False)
        enforced = self._resolved(USUAL if option is True else option or ())
        for path, values in settings.items():
            shown = self._shown(path)
            is_usual = not option and path.parent != self._config_dir
            fix = "Set claude_settings = true" if is_usual else f'List "{shown}" in claude_settings'
            for kind in ("deny", "ask"):
                listed = _table(values, "permissions").get(kind)
                if listed and _real(path) not in enforced:
                    texts = _listed(map(str, listed if isinstance(listed, list) else [listed]))
                    yield (
                        "permissions",
                        f"permissions.{kind} of {shown}: {texts}. {fix}, under [plugins.rules].",
                    )

    def _other_settings(self, settings: Mapping[Path, Any]) -> Iterator[Leftover]:
        for path, values in settings.items():
            if names := [name for name in _table(values, "env") if name not in self.env]:
                yield "variables", f"env of {self._shown(path)}: {_listed(names)}. Export them in your shell."
            keys = [key for key in values if key not in _NAMED_APART and not _NOT_FOR_AGENTS.fullmatch(key)]
            # An agent needs no `allow`, since it is never asked for permission.
            others = _table(values, "permissions").keys() - {"allow", "deny", "ask"}
            if keys := [*keys, *(f"permissions.{key}" for key in others)]:
                yield "settings", f"{self._shown(path)}: {_listed(keys)}. Agents go by treadle.toml alone."

    def _servers(self, plugins: Sequence[object]) -> Iterator[Leftover]:
        connected = [name for plugin in plugins if isinstance(plugin, McpServers) for name in plugin.servers]
        shared = self.root / ".mcp.json"
        personal = Path(self.env.get("CLAUDE_CONFIG_DIR") or self._home, ".claude.json")
        own = self._read(personal)
        places: dict[Path, list[Any]] = {
            shared: [self._read(shared)],
            personal: [own, _table(own, "projects").get(str(self.root))],
        }
        for path, tables in places.items():
            servers = (name for table in tables for name in _table(table, "mcpServers"))
            if names := [name for name in servers if name not in connected]:
                advice = "Name them under [plugins.mcp-servers.servers]."
                yield "MCP servers", f"{self._shown(path)}: {_listed(names)}. {advice}"

    def _read(self, path: Path) -> dict[str, Any]:
        if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for what it may not look at)
            return {}
        try:
            if isinstance(parsed := json.loads(read_text(path, limit=LARGEST_FILE)), dict):
                return parsed
            self._unreadable[path] = "not a JSON object"
        except SetupError as error:
            self._unreadable[path] = str(error).removeprefix(str(path)).strip(": ")
        except (ValueError, RecursionError) as error:
            self._unreadable[path] = f"not valid JSON: {error}"
        return {}

    def _resolved(self, names: Sequence[str | Path]) -> list[Path]:
        return [*map(_real, option_paths(self.root, names))]

    def _shown(self, path: Path) -> str:
        """The path as treadle.toml would name it."""
        if path.is_relative_to(self.root):
            return str(path.relative_to(self.root))
        return f"~/{path.relative_to(self._home)}" if path.is_relative_to(self._home) else str(path)


def _plugin_with_hooks(folder: Path) -> PluginFolder | None:
    try:
        plugin = PluginFolder.read(folder)
        return plugin if any(file.hooks for _, file in plugin.hook_files()) else None
    except SetupError:
        return None


def _table(values: object, key: str) -> dict[str, Any]:
    table = values.get(key) if isinstance(values, dict) else None
    return table if isinstance(table, dict) else {}


def _listed(names: Iterable[str]) -> str:
    unique = sorted(set(names))
    return ", ".join(unique[:20]) + (f" and {len(unique) - 20} more" if unique[20:] else "")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Unlike `Path.resolve`, this does not raise for a loop of links.
