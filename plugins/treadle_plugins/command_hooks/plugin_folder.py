"""A Claude Code plugin's folder: its name, where its hooks are, and what else it holds."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from treadle import SetupError
from treadle_plugins.command_hooks.schema import File, Manifest, read_shape, validated

MANIFEST = ".claude-plugin/plugin.json"
USUAL_HOOKS = "hooks/hooks.json"
# Each part that agents do not get has a key in the manifest, and a place where it lies by default.
_OTHER_PARTS = {
    "commands": ("commands", "commands"),
    "skills": ("skills", "skills"),
    "sub-agents": ("agents", "agents"),
    "output styles": ("outputStyles", "output-styles"),
    "MCP servers": ("mcpServers", ".mcp.json"),
    "language servers": ("lspServers", ".lsp.json"),
    "programs in bin/": ("bin", "bin"),
}


@dataclass(frozen=True)
class PluginFolder:
    name: str
    root: Path
    manifest: Manifest = field(compare=False, repr=False)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """A plugin needs no manifest, and without one it has its folder's name. Raises `SetupError`."""
        if not os.path.isdir(folder):  # noqa: PTH112 (pathlib's raises for a name that is too long)
            raise SetupError(
                f"{folder} is not a folder. Name the one that holds {USUAL_HOOKS} or {MANIFEST}."
            )
        root = folder.resolve()
        manifest = read_shape(Manifest, root / MANIFEST) if os.path.lexists(root / MANIFEST) else Manifest()
        return cls(manifest.name or root.name, root, manifest)

    @property
    def key(self) -> str:
        """The name, as it is used for a folder."""
        return re.sub(r"[^A-Za-z0-9_-]", "-", self.name)

    def hook_files(self) -> list[tuple[Path, File]]:
        """The usual hooks and those that the manifest adds, each with its file. Raises `SetupError`."""
        declared = self.manifest.hooks if isinstance(self.manifest.hooks, list) else [self.manifest.hooks]
        paths = [self.root / USUAL_HOOKS] if os.path.lexists(self.root / USUAL_HOOKS) else []
        paths += (self._named(entry) for entry in declared if isinstance(entry, str))
        files = [(path, read_shape(File, path)) for path in dict.fromkeys(paths)]
        files += (self._inline(entry) for entry in declared if entry and not isinstance(entry, str))
        return files

    def without_hooks(self) -> SetupError:
        places = [f"{'*/' * depth}{USUAL_HOOKS}" for depth in (1, 2)]
        inner = sorted(str(path.parents[1]) for place in places for path in self.root.glob(place))
        advice = f" Name the plugins inside it, such as {', '.join(inner[:5])}." if inner else ""
        return SetupError(f"{self.root} has no hooks, in {USUAL_HOOKS} or in {MANIFEST}.{advice}")

    def notes(self) -> Iterator[str]:
        declared = self.manifest.model_extra or {}
        parts = [
            part
            for part, (key, place) in _OTHER_PARTS.items()
            if declared.get(key) or (self.root / place).exists()
        ]
        if parts:
            yield f"only its hooks run. Agents do not get its {', '.join(parts)}."
        if self.manifest.user_config:
            names = [f"CLAUDE_PLUGIN_OPTION_{name.upper()}" for name in self.manifest.user_config]
            yield f"its options are not read from Claude Code. Set them as variables: {', '.join(names)}."

    def _named(self, name: str) -> Path:
        path = Path(os.path.normpath(self.root / name))
        if not path.is_relative_to(self.root):
            raise SetupError(f"{self.root / MANIFEST}: hooks names {name!r}, which is outside the plugin")
        return path

    def _inline(self, events: Any) -> tuple[Path, File]:
        # The events stand directly in the manifest, though people also paste a whole hooks.json there.
        is_whole_file = isinstance(events, dict) and "hooks" in events
        path = self.root / MANIFEST
        return path, validated(File, events if is_whole_file else {"hooks": events}, path)
