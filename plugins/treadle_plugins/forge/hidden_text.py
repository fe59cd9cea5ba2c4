"""The HTML comments of an issue. The page hides them, so whoever labelled the issue has not read them."""

import re
from itertools import count

from markdown_it import MarkdownIt

_OPENING = "<!--"


def without_comments(markdown: str) -> str:
    """What only looks like a comment, in a code span or a code block, stays."""
    kept, at, shown = [], 0, _openings_in_code(markdown)
    for number, opening in enumerate(re.finditer(_OPENING, markdown)):
        if opening.start() >= at and number not in shown:
            kept.append(markdown[at : opening.start()])
            end = markdown.find("-->", opening.end())
            at = len(markdown) if end < 0 else end + len("-->")
    return "".join([*kept, markdown[at:]])


def _openings_in_code(markdown: str) -> set[int]:
    """The parser gives no positions within a line, so each opening is numbered first."""
    numbers = count()
    numbered = re.sub(_OPENING, lambda _: f"{_OPENING}{next(numbers)};", markdown)
    blocks = MarkdownIt().enable("table").parse(numbered)
    tokens = (token for block in blocks for token in (block, *(block.children or ())))
    code = (token.content for token in tokens if token.type in ("code_inline", "code_block", "fence"))
    return {int(number) for text in code for number in re.findall(rf"{_OPENING}([0-9]+);", text)}
