"""When a hook applies: its group's `matcher`, and its own `if`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

_RENAMED = {"Task": "Agent"}
_FILE_TOOLS = ("Read", "Write", "Edit", "NotebookEdit")
# What may stand before a command's name.
_LEAD = re.compile(
    r"(?:(?:\w+=\S*|[!{]|if|then|elif|else|while|until|do|command|env|exec|time|timeout|nice|nohup|xargs"
    r"|-\S*|[\d.]+[smh]?) )*+"
)


def names_in(matcher: str) -> list[str]:
    """The names that a matcher lists, and none if it is a regular expression."""
    if not re.fullmatch(r"[\w\s,|-]*", matcher):
        return []
    return [_RENAMED.get(name, name) for part in re.split("[,|]", matcher) if (name := part.strip())]


def compile_matcher(matcher: str) -> re.Pattern[str]:
    """A pattern to search a name with. Raises `re.error`."""
    if matcher.strip() in ("", "*"):
        return re.compile("")
    if names := names_in(matcher):
        return re.compile(f"^(?:{'|'.join(map(re.escape, names))})$")
    return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", matcher))  # JavaScript's spelling of a named group


@dataclass(frozen=True)
class Rule:
    """An `if`, such as `Bash(git push *)`. In doubt it holds, since the hook may be a guard."""

    tool: str
    pattern: str

    @classmethod
    def parse(cls, text: str) -> Self | None:
        found = re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", text.strip(), re.DOTALL)
        return found and cls(_RENAMED.get(found[1], found[1]), found[2] or "*")

    @property
    def understood(self) -> bool:
        return self.pattern == "*" or self.tool in ("Bash", *_FILE_TOOLS)

    def holds(self, tool: str, input: Mapping[str, Any], project: Path) -> bool:
        if not (fnmatchcase(tool, self.tool) or tool.startswith(f"{self.tool}__")):
            return False
        if self.pattern == "*" or not self.understood:
            return True
        if tool == "Bash":
            return self._holds_for_command(str(input.get("command")))
        return self._holds_for_file(Path(str(input.get("file_path") or input.get("notebook_path"))), project)

    def _holds_for_command(self, command: str) -> bool:
        glob = re.sub(r"[?[]", r"[\g<0>]", _plain(re.sub(r":\*$", " *", self.pattern)))
        bare = glob.removesuffix(" *")
        if " " in bare and re.search("[$`]", command):
            return True  # an expansion could supply the rest
        parts = [_plain(part) for part in (command, *re.split(r"[;&|()`\n]", command.replace("\\\n", "")))]
        parts += [_LEAD.sub("", part, count=1) for part in parts]
        return any(part[:1] == "$" or fnmatchcase(part, glob) or fnmatchcase(part, bare) for part in parts)

    def _holds_for_file(self, path: Path, project: Path) -> bool:
        from pathspec import GitIgnoreSpec

        pattern, root = self.pattern, project
        if pattern.startswith(("//", "~/")):
            pattern, root = os.path.expanduser(pattern.removeprefix("/")), Path("/")  # noqa: PTH111
        spec = GitIgnoreSpec.from_lines([re.sub(r"^\./", "/", pattern)])
        return spec.match_file(path.relative_to(root) if path.is_relative_to(root) else path)


def _plain(text: str) -> str:
    """Without quotes, and with one space between words. Quoted spaces vanish, so a value stays one word."""
    text = re.sub(r"""(?<==)(?:"[^"]*"|'[^']*')""", lambda value: "".join(value[0].split()), text)
    return " ".join(re.sub(r"""["'\\]""", "", text).split())
