"""When a hook applies: its group's `matcher`, and its own `if`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from treadle_plugins.rules.call import Call
from treadle_plugins.rules.commands import CommandPattern
from treadle_plugins.rules.paths import Folders, PathPattern
from treadle_plugins.rules.rule import RENAMED, split_rule

_FILE_TOOLS = ("Read", "Write", "Edit", "NotebookEdit")


def names_in(matcher: str) -> list[str]:
    """The names that a matcher lists, and none if it is a regular expression."""
    if not re.fullmatch(r"[\w\s,|-]*", matcher):
        return []
    return [RENAMED.get(name, name) for part in re.split("[,|]", matcher) if (name := part.strip())]


def compile_matcher(matcher: str) -> re.Pattern[str]:
    """A pattern to search a name with. Raises `re.error`."""
    if matcher.strip() in ("", "*"):
        return re.compile("")
    if names := names_in(matcher):
        return re.compile(f"^(?:{'|'.join(map(re.escape, names))})$")
    return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", matcher))  # JavaScript's spelling of a named group


@dataclass(frozen=True)
class Rule:
    """An `if`, such as `Bash(git push *)`. In doubt it holds, since the hook may be a guard.

    It shares its patterns with the plugin `rules`, but is narrower, as in Claude Code: it covers only the
    tool that it names, and `src/**` is only the folder at the top.
    """

    tool: str
    pattern: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        parts = split_rule(text)
        return cls(*parts) if parts else None

    @property
    def understood(self) -> bool:
        return self.pattern == "*" or self.tool in ("Bash", *_FILE_TOOLS)

    def holds(self, tool: str, input: Mapping[str, Any], project: Path) -> bool:
        if not (fnmatchcase(tool, self.tool) or tool.startswith(f"{self.tool}__")):
            return False
        if self.pattern == "*" or not self.understood:
            return True
        # A file outside the project is judged from the root, so `*.env` holds for it too.
        call = Call(tool, input, Folders(cwd=project, slot=project, project=Path("/"), home=Path.home()))
        return self._holds_for_command(call) if tool == "Bash" else self._holds_for_file(call)

    def _holds_for_command(self, call: Call) -> bool:
        pattern = CommandPattern(self.pattern)
        if pattern.matches(call.line) or pattern.doubt(call.line):
            return True
        # For a pattern that names more than a program, Claude Code runs the hook on any expansion.
        return len(self.pattern.removesuffix(" *").split()) > 1 and bool(call.line.expanding)

    def _holds_for_file(self, call: Call) -> bool:
        try:
            pattern = PathPattern(self.pattern, nested=False)
        except ValueError:
            return True
        return any(pattern.covers(file, call.folders) for file in (*call.reads, *call.writes))
