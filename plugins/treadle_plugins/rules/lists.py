"""A list of rules as a person wrote it, and the slips that would keep one from ever matching."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from treadle import SetupError
from treadle_plugins.rules.call import READERS, SHELLS, WRITERS
from treadle_plugins.rules.paths import fixed_part
from treadle_plugins.rules.rule import CommandRule, PathRule, Rule, parse_rule, split_rule

_KNOWN_TOOLS = (
    *(*READERS, *SHELLS, *WRITERS),
    *("Agent", "AskUserQuestion", "EnterPlanMode", "EnterWorktree", "ExitPlanMode", "PowerShell", "Skill"),
    *("TaskOutput", "TaskStop", "TodoWrite", "WebFetch", "WebSearch"),
)
_COMMAND_SLIPS = {
    r":\*\s*\S": "`:*` counts only at the end. Elsewhere, write a space and `*`",
    r"^command\s*:(?!\*$)": "leave `command:` out",
    r"^(:\*|''|\"\")$": "it names no command",
    r"^\^": "a pattern is no regular expression: only `*` is special",
    r"\{[\w-]+(,[\w-]+)+}": "a pattern has no {a,b}: write a rule for each",
    r"[\u2013\u2014\u2018\u2019\u201c\u201d]": "it has a typographic dash or quote: use a plain one",
}
_PATH_SLIPS = {
    r"(^|/)\.\.(/|$)": "a path cannot hold `..`. Begin it with `//` for the root, or `~/` for your home",
    r"\{[^{}]*,[^{}]*}": "a path has no {a,b}: write a rule for each",
    r"^\$|^~\w+/": "names are not expanded. Begin the path with `~/` for your home, or `/` for the project",
    r"[\x00-\x1f]": "it holds a control character, such as `\\t` makes. Folders are separated by `/`",
    r"\\[\w.]|^[\w.-]+\\\*\*": "folders are separated by `/`",
    r"^(file_path|notebook_path|path)\s*:|:\*$": "write only the path, with `*` or `**` for any name",
    r"""^(["']).*\1$""": "leave out the quotes around the path",
    r"^(\.|~)$": "to cover all that a folder holds, end the path with `/**`",
}


@dataclass(frozen=True, kw_only=True)
class RuleList:
    where: str
    """Names the list in a message."""
    texts: Iterable[str]
    denies: bool
    base: Path | None = None
    """What a path's leading `/` stands for, if not the project."""

    def parse(self, project: Path) -> list[Rule]:
        """Raises `SetupError`."""
        rules: list[Rule] = []
        for text in self.texts:
            try:
                rule = parse_rule(text, denies=self.denies, base=self.base)
                _, pattern = split_rule(text) or ("", "")
                _refuse_slips(rule, pattern, self.base or project)
                if isinstance(rule, PathRule) and pattern.startswith("!"):
                    _except_from(rules, rule)
                else:
                    rules.append(rule)
            except ValueError as error:
                raise never_matches(self.where, text, str(error)) from None
        return rules


def never_matches(where: str, text: str, cause: str) -> SetupError:
    return SetupError(f"rules: {text!r:.120} in {where} could never match: {cause}.")


def unknown_tool(rule: Rule, offered: Collection[str]) -> str | None:
    """What is wrong with the rule's tool. A server's tools may come late, so their names are not checked."""
    names = {name.lower(): name for name in (*offered, *_KNOWN_TOOLS)}
    if rule.tool in (*offered, *_KNOWN_TOOLS) or "*" in rule.tool or "__" in rule.tool:
        return None
    if any(name.startswith(f"{rule.tool}__") for name in offered):
        return None
    near = get_close_matches(rule.tool.lower(), names, n=1, cutoff=0.7)
    return f"no tool is named {rule.tool!r}" + (f", but one is named {names[near[0]]!r}" if near else "")


def _refuse_slips(rule: Rule, pattern: str, base: Path) -> None:
    if re.search(r"^[^(]*\)[\s,;|]*[A-Z]\w+\(", pattern):
        raise ValueError("it holds several rules. Give each its own string")
    slips = (
        _COMMAND_SLIPS if isinstance(rule, CommandRule) else _PATH_SLIPS if isinstance(rule, PathRule) else {}
    )
    for slip, cause in slips.items():
        if re.search(slip, pattern):
            raise ValueError(cause)
    if isinstance(rule, PathRule) and re.match("/[^/]", pattern) and _looks_absolute(pattern, base):
        raise ValueError(f"one `/` stands for {base}. For an absolute path, write {rule.tool}(/{pattern})")


def _looks_absolute(pattern: str, base: Path) -> bool:
    """A single name such as `/tmp` or `/lib` may well be a folder that the project has yet to make."""
    first, *rest = fixed_part(pattern).split("/")
    if pattern.startswith(f"{base}/"):
        return True
    if not first or os.path.lexists(base / first):
        return False
    return (
        os.path.lexists(f"/{first}/{rest[0]}") if rest else first in ("etc", "home", "root", "usr", "Users")
    )


def _except_from(rules: list[Rule], exception: PathRule) -> None:
    earlier = [
        rule.pattern
        for rule in rules
        if isinstance(rule, PathRule) and rule.tool == exception.tool and rule.pattern.is_relative
    ]
    if not (earlier and exception.pattern.is_relative):
        raise ValueError(f"`!` takes a relative path out of the relative {exception.tool} rules before it")
    for pattern in earlier:
        pattern.exceptions.append(exception.pattern)
