"""The ids that boxes had when a task carried no context, so that a list imported then adds nothing now.

Stored queues hold these ids. This scanner must therefore stay as it is, with its blind spots.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from textwrap import dedent

_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s*\[(?:\s*|\s*[xX]\s*)\](?!\()\s*(.*)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")


@dataclass
class _Item:
    line: int
    indent: int
    title: str
    details: list[str] = field(default_factory=list)


def former_ids(text: str) -> dict[int, str]:
    """The former id of each box that had one, by the number of its line."""
    seen: Counter[str] = Counter()
    ids = {}
    for item in _items(text):
        if whole := "\n".join([item.title, dedent("\n".join(item.details))]).strip():
            name = f"i{sha256(whole.encode(errors='replace')).hexdigest()[:10]}"
            seen[name] += 1
            ids[item.line] = name if seen[name] == 1 else f"{name}-{seen[name]}"
    return ids


def _items(text: str) -> list[_Item]:
    items: list[_Item] = []
    within: list[_Item] = []
    fence = ""
    in_comment = False
    for number, line in enumerate(text.split("\n"), 1):
        words = line.strip()
        indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        if in_comment or (not fence and words.startswith("<!--")):
            in_comment = "-->" not in line
            continue
        while words and not fence and within and indent <= within[-1].indent:
            within.pop()
        if fence:
            fence = "" if words.startswith(fence) and not words.strip(fence[0]) else fence
        elif opening := _FENCE.match(words):
            fence = opening[0]
        elif box := _ITEM.match(words):
            items.append(_Item(number, indent, box[1]))
            within.append(items[-1])
            continue
        if within:
            within[-1].details.append(line.rstrip())
    return items
