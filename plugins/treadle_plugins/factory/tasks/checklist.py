"""The boxes of a Markdown checklist, with their details and context, and a note on all that is left out.

What belongs to what goes by indenting, as the eye reads it. CommonMark is stricter: it makes a box that is
indented by two spaces under `1.` a sibling, which nobody who types it means.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from textwrap import dedent

from treadle_plugins.factory.tasks.markdown import Line

CONTEXT = "Context from the task list, outermost first:"

_BULLET = r"(?:[-*+]|\d++[.)])"
_BULLETS = rf"\s*+(?:{_BULLET}\s++(?={_BULLET}))*(?P<bullet>{_BULLET})"
_ITEM = re.compile(rf"{_BULLETS}(?:\s+|$)(?P<title>.*)")
# A digit in brackets is a citation, and brackets before `(` are a link.
_MARK = r"\[\s*+(?P<mark>[^\s\d\]]?)\ufe0f?\s*+\](?!\()"
_BOX = re.compile(rf"{_BULLETS}\s*+{_MARK}(?P<optional>\\?\*(?!\S))?\s*(?P<title>.*)")
_TICKS = frozenset("xX✓✔☑✅√")
_LEADING_BOX = re.compile(rf"^(?:{_BULLET}\s*)?{_MARK}\s*")
# Obsidian adds the date to a box as it is ticked or cancelled.
_TICK_DATE = re.compile(r" [✅❌] ?\d{4}-\d\d-\d\d")

_OTHER_BOX = r"\\?\[(?:\s++|[-~/>?!_.]|(?i:todo|wip))\\?\]|[☐□◻⬜🔲❏]|\uff3b\s*+\uff3d|:white_large_square:"
_BEGINS_LIKE_A_BOX = re.compile(
    rf"[\s>#*_|.)\d•\u2013\u2014+-]*+(?:[a-zA-Z][.)]\s+)?(?:{_OTHER_BOX}|(?:\[\]|\( \))\s+\w)"
)
_HOLDS_A_BOX = re.compile(
    rf"(?<![\w\]`])(?:{_OTHER_BOX})(?!`)|[-*+|] ?\[\] |(?i:type=.?checkbox(?![^<>]{{0,80}}checked))"
)
_TODO_WORD = re.compile(r"[\s<!*_.)\d+-]*+(?:TODO|FIXME|DOING)\b[:*_]*\s+\S")

_HTML_HEADING = re.compile(
    r"<(?:h(?P<level>[1-6])|summary)\b[^<>]*>(?P<title>.{0,500}?)</(?:h\d|summary)>", re.I
)
_TAG = re.compile(r"</?(?:b|strong|i|em|h\d)>", re.I)
_LEAD_IN = re.compile(r"\*\*[^*]+\*\*:?|__[^_]+__:?|[^<|].*:|\[!\w+\].+")
# Both rank below the six levels of headings.
_SUMMARY_LEVEL = 7
_LEAD_IN_LEVEL = 8


@dataclass(frozen=True)
class _Heading:
    quotes: int
    level: int
    title: str


@dataclass
class Item:
    """A list item, with or without a box."""

    line: Line
    indent: int
    mark: str | None
    """What is in its box: nothing if it is open, and None if it has no box."""
    headings: tuple[_Heading, ...]
    parents: tuple["Item", ...]
    opening: list[str]
    """Its first paragraph, which is what the boxes beneath it carry."""
    details: list[str] = field(default_factory=list)
    holds_boxes: bool = False

    @property
    def is_open(self) -> bool:
        return self.mark == ""

    @property
    def text(self) -> str:
        """Its own words, then its context. Empty if it has no words."""
        own = "\n".join([self.opening[0], dedent("\n".join(self.details))]).strip()
        if not own:
            return ""
        context = [f"- Heading: {heading.title}" for heading in self.headings if heading.title]
        for parent in self.parents:
            if words := " ".join(parent.opening).strip():
                context.append(f"- Parent item: {words}")
        return "\n".join([own, "", CONTEXT, *context]) if context else own

    def holds(self, line: Line) -> bool:
        if line.quotes < self.line.quotes:
            return False
        text = line.inside(self.line.quotes)
        return not text or _width(text[: len(text) - len(text.lstrip())]) > self.indent


class Checklist:
    """Reads the lines once, from the top, and keeps the headings and items that the current line lies in."""

    def __init__(self, lines: list[Line]) -> None:
        self.boxes: list[Item] = []
        self.notes: list[tuple[int, str]] = []
        self._headings: list[_Heading] = []
        self._within: list[Item] = []
        self._plain_items: list[Item] = []
        self._in_paragraph = False
        """Whether the line above was prose of the innermost item, which this line may continue."""
        self._in_opening = False
        for line, following in _with_following(lines):
            self._read(line, following)
        self._note_items_without_boxes()

    def _read(self, line: Line, following: Line | None) -> None:
        while self._headings and self._headings[-1].quotes > line.quotes:
            self._headings.pop()
        is_words = line.kind in ("text", "heading")
        box = _BOX.match(line.text) if is_words else None
        plain = _ITEM.match(line.text) if is_words and not box else None
        is_prose = line.kind == "text" and bool(line.text) and not box and not plain
        continues = is_prose and self._continues_paragraph(line, following)
        # Code belongs where its fence opened, and a comment in the margin ends no item.
        stays = continues or line.kind == "comment" or 0 < line.opened_at < line.number
        if not stays:
            while self._within and not self._within[-1].holds(line):
                self._within.pop()

        if box:
            self._add_box(line, box)
        else:
            is_heading = not self._within and not plain and self._track_headings(line, following)
            self._add_detail(line)
            self._note_lookalike(line, is_heading)
            if plain:
                self._plain_items.append(self._enter(line, plain, None))

        self._in_opening = bool(box or plain) or (self._in_opening and continues)
        if self._in_opening and continues:
            self._within[-1].opening.append(line.text.strip())
        self._in_paragraph = bool(self._within) and bool(box or plain or is_prose)

    def _continues_paragraph(self, line: Line, following: Line | None) -> bool:
        """In Markdown, a wrapped line belongs to its item even if it is not indented."""
        if not self._in_paragraph or line.quotes > self._within[-1].line.quotes:
            return False
        if self._within[-1].holds(line):
            return True
        if len(self._within) > 1 and self._within[0].holds(line):
            return False
        words = line.text.strip()
        leads_in = _LEAD_IN.fullmatch(words) and following and _BOX.match(following.text)
        return not leads_in and not words.startswith(("<", "|"))

    def _enter(self, line: Line, found: re.Match[str], mark: str | None) -> Item:
        indent = _width(line.text[: found.start("bullet")])
        title = _TICK_DATE.sub("", found["title"])
        item = Item(line, indent, mark, tuple(self._headings), tuple(self._within), [title])
        self._within.append(item)
        return item

    def _add_box(self, line: Line, found: re.Match[str]) -> None:
        for parent in self._within:
            parent.holds_boxes = True
        box = self._enter(line, found, found["mark"])
        self.boxes.append(box)
        if box.is_open:
            if found["optional"]:
                self._note(line, "queued, though its `*` marks it as optional")
        elif box.mark not in _TICKS:
            self._note(line, "left out, as its box is neither open nor ticked. Write `[ ]` to queue it")
        elif _HOLDS_A_BOX.search(found["title"]):
            self._note(line, "left out, as its first box is ticked. Give each box a line")

    def _owner(self) -> Item | None:
        """The box whose details the current line is among."""
        return next((item for item in reversed(self._within) if item.mark is not None), None)

    def _add_detail(self, line: Line) -> None:
        if line.kind != "comment" and (owner := self._owner()):
            owner.details.append(line.inside(min(owner.line.quotes, line.quotes)))

    def _track_headings(self, line: Line, following: Line | None) -> bool:
        """For a line outside any item. Whether it is a heading, or stands in for one."""
        words = line.text.strip()
        if not words or line.kind not in ("text", "heading", "rule"):
            return False
        self._end_headings(line, _SUMMARY_LEVEL if "</details>" in words.lower() else _LEAD_IN_LEVEL)
        if line.kind == "heading":
            level, title = line.level, line.title
        elif html := _HTML_HEADING.search(words[:1000]):
            level, title = int(html["level"] or _SUMMARY_LEVEL), _TAG.sub("", html["title"])
        elif _LEAD_IN.fullmatch(words) and following and (following.list_at or _BOX.match(following.text)):
            level, title = _LEAD_IN_LEVEL, words
        else:
            return False
        self._end_headings(line, level)
        # A heading may have a box of its own, and ticking it must not rename the tasks beneath it.
        self._headings.append(_Heading(line.quotes, level, _LEADING_BOX.sub("", title.strip())))
        return True

    def _end_headings(self, line: Line, level: int) -> None:
        while self._headings and (self._headings[-1].quotes, self._headings[-1].level) >= (
            line.quotes,
            level,
        ):
            self._headings.pop()

    def _note_lookalike(self, line: Line, is_heading: bool) -> None:
        owner = self._owner()
        is_carried = owner is not None and owner.is_open and line.kind != "comment"
        if not _looks_open(line, is_carried=is_carried, is_heading=is_heading):
            return
        if line.kind == "code":
            self._note(line, f"no task, as it is in the code fence that opens on line {line.opened_at}")
        elif line.kind == "comment":
            self._note(line, f"left out, as it is in the comment that opens on line {line.opened_at}")
        elif line.kind == "front matter":
            self._note(line, "left out, as it is in the front matter")
        elif owner and is_carried:
            self._note(line, f"taken as a detail of line {owner.line.number}, as a task begins with `- [ ]`")
        else:
            self._note(line, "left out, as a task begins with `- [ ]`")

    def _note_items_without_boxes(self) -> None:
        """Among boxes, an item with none is likely to be work too. In a list of its own it is prose."""
        checklists = {box.line.list_at for box in self.boxes if box.line.list_at}
        noted = {number for number, _ in self.notes}
        for item in self._plain_items:
            is_used = item.holds_boxes or any(parent.is_open for parent in item.parents)
            is_among_boxes = item.line.list_at in checklists
            if is_among_boxes and item.opening[0] and not is_used and item.line.number not in noted:
                self._note(item.line, "left out, as it has no box")

    def _note(self, line: Line, why: str) -> None:
        self.notes.append((line.number, f"{why}: {line.text.strip()[:60]!r}"))


def _looks_open(line: Line, *, is_carried: bool, is_heading: bool) -> bool:
    """Less is enough to count where the line is in no task, as nobody would read it otherwise."""
    if _BEGINS_LIKE_A_BOX.match(line.text):
        return True
    if is_carried or line.kind == "code":
        return False
    return bool(_HOLDS_A_BOX.search(line.text) or (not is_heading and _TODO_WORD.match(line.text)))


def _with_following(lines: list[Line]) -> Iterator[tuple[Line, Line | None]]:
    """Each line, with the next one that is not blank."""
    pairs: list[tuple[Line, Line | None]] = []
    following: Line | None = None
    for line in reversed(lines):
        pairs.append((line, following))
        following = line if line.text else following
    return reversed(pairs)


def _width(margin: str) -> int:
    return len(margin.expandtabs(4))
