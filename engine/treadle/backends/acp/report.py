"""What an agent has said of one of its tool calls, and that call in Claude Code's vocabulary."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from acp.schema import ContentToolCallContent, Diff, TextContentBlock, ToolCallUpdate

from treadle._events.results import ToolResult


class Action(NamedTuple):
    tool: str
    input: Mapping[str, Any]


@dataclass
class Report:
    """Each update holds only what has changed."""

    id: str
    name: str = ""
    """The programmatic name, or else the first title: later titles describe the work."""
    title: str = ""
    kind: str = "other"
    input: dict[str, Any] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    diffs: list[Diff] = field(default_factory=list)
    text: str = ""
    statuses: list[str] = field(default_factory=list)

    def merge(self, update: ToolCallUpdate) -> None:
        self.name = update.name or self.name or update.title or ""
        self.title = update.title or self.title
        self.kind = update.kind or self.kind
        if isinstance(update.raw_input, dict):
            self.input |= update.raw_input
        self.paths = [location.path for location in update.locations or ()] or self.paths
        if update.content is not None:
            self.diffs = [part for part in update.content if isinstance(part, Diff)] or self.diffs
            blocks = [part.content for part in update.content if isinstance(part, ContentToolCallContent)]
            self.text = "\n".join(block.text for block in blocks if isinstance(block, TextContentBlock))
        if update.status:
            self.statuses.append(update.status)

    @property
    def result(self) -> ToolResult | None:
        """None until the call has ended."""
        if "failed" in self.statuses or "completed" in self.statuses:
            return ToolResult(text=self.text, is_error="failed" in self.statuses)
        return None

    @property
    def verbatim(self) -> Action:
        return Action(self.name or self.kind, self.input)

    def actions(self) -> list[Action]:
        """By the protocol's kinds alone: one for each file, and none if a file tool names no file."""
        named = [self.input[key] for key in ("file_path", "filePath", "path") if self.input.get(key)]
        paths = self.paths or named
        if self.diffs or self.kind in ("edit", "delete", "move"):
            shown = {diff.path for diff in self.diffs}
            content = self.input.get("content", "")
            return [*map(_change, self.diffs)] + [
                Action("Write", {"file_path": path, "content": content})
                for path in paths
                if path not in shown
            ]
        match self.kind:
            case "read":
                return [Action("Read", {"file_path": path}) for path in paths]
            case "execute":
                command = self.input.get("command", self.title)
                line = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
                return [Action("Bash", {"command": line})]
            case "search":
                pattern = self.input.get("pattern", self.title)
                return [Action("Grep", {"pattern": pattern, "path": path}) for path in paths or ["."]]
            case "fetch":
                return [Action("WebFetch", {"url": self.input.get("url", self.title)})]
        return [self.verbatim]


def _change(diff: Diff) -> Action:
    if not diff.old_text:
        return Action("Write", {"file_path": diff.path, "content": diff.new_text})
    return Action("Edit", {"file_path": diff.path, "old_string": diff.old_text, "new_string": diff.new_text})
