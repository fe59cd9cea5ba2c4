"""What each line of a Markdown file is part of, according to markdown-it.

The parser is set up for lists as people type them. Indenting never makes code, and no paragraph or HTML tag
swallows the lines after it, so a list, a fence or a heading is found wherever it begins.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from treadle import SetupError

MAX_LINES = 200_000
MAX_DEPTH = 50
# The parser counts a list and its item as two levels.
_MAX_LEVEL = 2 * MAX_DEPTH
# A nested list on every line would otherwise take the parser minutes.
_MAX_TOKENS = 3 * MAX_LINES
_LONGEST_RULE = 200

_FRONT_MATTER = re.compile(r"(---|\+\+\+) *\n(?:#.*\n|\n)*+[\w-]+ *[:=].*\n(?:.*\n)*?(?:\1|\.\.\.) *$", re.M)
# Text that is pasted from a web page, or joined from two files, has these where a line begins.
_ODD_MARGIN = re.compile(
    r"^[ \t>]*+[\xa0\u2000-\u200b\u202f\u3000\ufeff][ \t\xa0\u2000-\u200b\u202f\u3000]*", re.M
)
_PLAIN_SPACES = {
    **dict.fromkeys([0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000], " "),
    **dict.fromkeys([0x200B, 0xFEFF], ""),
}

Kind = Literal["text", "heading", "rule", "code", "comment", "front matter"]


@dataclass(slots=True)
class Line:
    number: int
    source: str
    kind: Kind = "text"
    quotes: int = 0
    """How many quotations it lies in."""
    opened_at: int = 0
    """For code and comments, the number of the block's first line."""
    list_at: int = 0
    """If an item begins on this line, the number of its list's first line."""
    level: int = 0
    title: str = ""
    """A heading has a level and a title."""

    def inside(self, quotes: int) -> str:
        """The line without the marks of its outermost `quotes` quotations."""
        return self.source.split(">", quotes)[-1].removeprefix(" ") if quotes else self.source

    @property
    def text(self) -> str:
        return self.inside(self.quotes)


def read_lines(path: Path, text: str) -> list[Line]:
    if text.count("\n") > MAX_LINES:
        raise SetupError(f"{path}: longer than the limit of {MAX_LINES:,} lines. Split the list.")
    text = _ODD_MARGIN.sub(lambda margin: margin[0].translate(_PLAIN_SPACES), text)
    lines = [Line(number, source.rstrip()) for number, source in enumerate(text.split("\n"), 1)]
    if front := _FRONT_MATTER.match("\n".join(line.source for line in lines)):
        for line in lines[: front[0].count("\n") + 1]:
            line.kind = "front matter"
    body = "".join("\n" if line.kind == "front matter" else f"{line.source}\n" for line in lines)
    _mark(lines, _parser().parse(body, {"path": path}))
    return lines


def _mark(lines: list[Line], tokens: list[Token]) -> None:
    quotes = 0
    lists: list[int] = []
    for index, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        match token.type:
            case "blockquote_open":
                quotes += 1
                for line in lines[start:end]:
                    line.quotes = quotes
            case "blockquote_close":
                quotes -= 1
            case "bullet_list_open" | "ordered_list_open":
                lists.append(start + 1)
            case "bullet_list_close" | "ordered_list_close":
                lists.pop()
            case "list_item_open":
                lines[start].list_at = lists[-1]
            case "heading_open":
                # The last line is the underline, or else the heading itself.
                lines[end - 1].kind = "rule"
                lines[start].kind = "heading"
                lines[start].level = int(token.tag[1])
                lines[start].title = tokens[index + 1].content
            case "hr":
                lines[start].kind = "rule"
            case "fence" | "html_block":
                for line in lines[start:end]:
                    line.kind = "code" if token.type == "fence" else "comment"
                    line.opened_at = start + 1


def _parser() -> MarkdownIt:
    # Past `maxNesting` the parser skips text without a word, so `_refuse_excess` must come first.
    parser = MarkdownIt("commonmark", {"maxNesting": _MAX_LEVEL + 10})
    parser.disable(["code", "reference", "inline", "text_join"])
    rules = parser.block.ruler
    rules.before("fence", "excess", _refuse_excess)
    rules.at("hr", _short_rule, {"alt": ["list"]})
    rules.at("html_block", _comment)
    rules.at("lheading", _underlined_heading)
    rules.at("paragraph", _one_line, {"alt": ["blockquote"]})
    return parser


def _refuse_excess(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    if state.level > _MAX_LEVEL:
        problem = f"nested deeper than the limit of {MAX_DEPTH} levels"
    elif len(state.tokens) > _MAX_TOKENS:
        problem = "too many items for one file. Split the list before this line."
    else:
        return False
    raise SetupError(f"{state.env['path']}:{start + 1}: {problem}")


def _short_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The parser looks for a rule at each level of `- - - -`, and would read a long line as many times."""
    is_short = state.eMarks[start] - state.bMarks[start] <= _LONGEST_RULE
    return is_short and rules_block.hr(state, start, end, silent)


def _comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    is_comment = state.src.startswith("<!--", state.bMarks[start] + state.tShift[start])
    return is_comment and rules_block.html_block(state, start, end, silent)


def _underlined_heading(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return rules_block.lheading(state, start, min(start + 2, end), silent)


def _one_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Takes any line, in place of a paragraph. It also ends a quotation at the first line with no `>`."""
    if not silent:
        state.line = start + 1
    return True
