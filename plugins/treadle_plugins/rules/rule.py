"""One rule, such as `Bash(git push *)`: its syntax, and which calls it covers."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from treadle_plugins.rules.call import READERS, SEARCHES, SHELLS, WRITERS, Call
from treadle_plugins.rules.commands import CommandPattern, wildcards
from treadle_plugins.rules.paths import PathPattern

RENAMED = {"Task": "Agent"}
_FAMILIES = {"Edit": WRITERS, "Read": READERS, "Bash": SHELLS}
_MAIN_FIELDS = {"Agent": "subagent_type", "PowerShell": "command", "Skill": "skill"}
_FIELDS_OF_AGENT = ("description", "isolation", "model", "prompt", "run_in_background", "subagent_type")
_SWITCHES_OF_BASH = ("run_in_background", "dangerouslyDisableSandbox")


@dataclass(frozen=True)
class Match:
    rule: "Rule"
    doubt: str | None = None
    """Why it cannot be told whether the rule covers the call. None if it does."""


def split_rule(text: str) -> tuple[str, str] | None:
    """The tool, and what stands in the brackets. That is `*` for a rule that covers every call."""
    found = re.fullmatch(r"([\w*.-]+)(?:\((.*)\))?", text.strip(), re.DOTALL | re.ASCII)
    return found and (RENAMED.get(found[1], found[1]), (found[2] or "").strip() or "*")


class Rule:
    """Covers every call of a tool. Each subclass narrows that by what the brackets say."""

    def __init__(self, text: str, tool: str) -> None:
        self.text, self.tool = text, tool
        # Treadle names an MCP server's tools `SERVER__TOOL`, and a server's name covers them all.
        self._tools = wildcards(*_FAMILIES.get(tool, [tool]), f"{tool}__*")

    def match(self, call: Call) -> Match | None:
        name = call.tool.removeprefix("mcp__")
        names = [name, f"mcp__{name}"] if "__" in call.tool else [name]
        return Match(self) if any(map(self._tools.match, names)) and self._covers(call) else None

    def _covers(self, call: Call) -> bool:
        return True


class CommandRule(Rule):
    def __init__(self, text: str, pattern: str) -> None:
        super().__init__(text, "Bash")
        self._pattern = CommandPattern(pattern)

    def match(self, call: Call) -> Match | None:
        if call.tool not in SHELLS:
            return None
        if self._pattern.matches(call.line):
            return Match(self)
        doubt = self._pattern.doubt(call.line)
        return Match(self, doubt) if doubt else None


class PathRule(Rule):
    def __init__(self, text: str, tool: str, pattern: PathPattern, *, denies: bool) -> None:
        super().__init__(text, tool)
        self.pattern = pattern
        self.hides = tool == "Read" and denies

    def match(self, call: Call) -> Match | None:
        if self.tool in SEARCHES and call.tool != self.tool:
            return None
        # As in Claude Code, a file that may not be read may not be edited or replaced either.
        on_writes = self.tool in WRITERS or (self.hides and call.tool in WRITERS)
        for file in call.writes if on_writes else call.reads:
            if self.pattern.covers(file, call.folders):
                return Match(self)
        return Match(self, call.line.fault) if call.tool in SHELLS and call.line.fault else None


class FieldRule(Rule):
    def __init__(self, text: str, tool: str, field: str, pattern: str) -> None:
        super().__init__(text, tool)
        self._field, self._pattern = field, wildcards(pattern, pattern.removesuffix(" *"))

    def _covers(self, call: Call) -> bool:
        if (value := call.input.get(self._field)) is None:
            return False
        return bool(self._pattern.match(value if isinstance(value, str) else json.dumps(value, default=dict)))


class DomainRule(Rule):
    def __init__(self, text: str, domain: str) -> None:
        super().__init__(text, "WebFetch")
        if not re.fullmatch(r"[\w*.-]+", domain):
            raise ValueError("a domain is only a host's name, as in WebFetch(domain:example.com)")
        pattern = re.escape(domain.lower().rstrip(".")).replace(r"\*", "[^.]*")
        self._hosts = re.compile(re.sub(r"^\[\^\.]\*(?=\\\.|$)", ".+", pattern))

    def _covers(self, call: Call) -> bool:
        try:
            host = urlsplit(str(call.input.get("url"))).hostname
        except ValueError:
            host = None
        return host is None or bool(self._hosts.fullmatch(host.rstrip(".")))


def parse_rule(text: str, *, denies: bool, base: Path | None = None) -> Rule:
    """`base` is what a path's leading `/` stands for, if not the project. Raises `ValueError`."""
    if not (parts := split_rule(text)):
        raise ValueError('a rule is a tool\'s name, alone or with a pattern, such as "Bash(git push *)"')
    tool, pattern = parts
    field, colon, value = (part.strip() for part in pattern.partition(":"))
    if pattern == "*":
        return Rule(text, tool)
    if tool == "Bash" and not (colon and field in _SWITCHES_OF_BASH):
        return CommandRule(text, pattern)
    if tool in (*READERS, *WRITERS):
        path = PathPattern(pattern.removeprefix("!"), nested=True, base=base)
        return PathRule(text, tool, path, denies=denies)
    if tool == "WebFetch":
        if field != "domain":
            raise ValueError("WebFetch takes a domain, as in WebFetch(domain:example.com)")
        return DomainRule(text, value)
    if tool in _MAIN_FIELDS and not (tool == "Agent" and field in _FIELDS_OF_AGENT):
        return FieldRule(text, tool, _MAIN_FIELDS[tool], re.sub(r"^skill:|:(?=\*$)", "", pattern))
    if tool.capitalize() in (*READERS, *SHELLS, *WRITERS) and tool not in SHELLS and not colon:
        raise ValueError(f"case counts, so write {tool.capitalize()}({pattern})")
    if not (colon and re.fullmatch(r"[\w-]+", field)):
        raise ValueError(f"write {tool} for every call, or {tool}(FIELD:VALUE) to look at its input")
    return FieldRule(text, tool, field, value)
