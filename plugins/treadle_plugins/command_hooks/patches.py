"""The `structuredPatch` of a Write or an Edit."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any

CONTEXT = 3
MOST_COMPARED = 3000
"""The time to compare lines grows with their square, so a longer stretch of changes is one replacement."""


def structured_patch(before: str, after: str) -> list[dict[str, Any]]:
    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    skipped = max(_same_at_start(old, new) - CONTEXT, 0)
    old, new = old[skipped:], new[skipped:]
    tail = max(_same_at_start(old[CONTEXT:][::-1], new[CONTEXT:][::-1]) - CONTEXT, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    groups: Sequence[Sequence[tuple[str, int, int, int, int]]] = [[("replace", 0, len(old), 0, len(new))]]
    if max(len(old), len(new)) <= MOST_COMPARED:
        groups = [*SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT)]
    hunks = []
    for group in groups:
        lines: list[str] = []
        for change, old_from, old_to, new_from, new_to in group:
            lines += _marked(" " if change == "equal" else "-", old[old_from:old_to])
            if change != "equal":
                lines += _marked("+", new[new_from:new_to])
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        hunks.append(
            {
                "oldStart": skipped + old_start + 1,
                "oldLines": old_end - old_start,
                "newStart": skipped + new_start + 1,
                "newLines": new_end - new_start,
                "lines": lines,
            }
        )
    return hunks


def _same_at_start(old: Sequence[str], new: Sequence[str]) -> int:
    return len([*takewhile(bool, map(str.__eq__, old, new))])


def _marked(mark: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        # Claude Code shows each tab of the indentation as two spaces.
        text = line.lstrip("\t")
        yield mark + "  " * (len(line) - len(text)) + text.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
