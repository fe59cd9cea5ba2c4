"""Making somebody else's words inert on a forge, so that they close no issue and mention nobody."""

import re
import textwrap

from treadle import printable

WIDTH = 110
_ISSUE = r"(?:[\w.-]+/[\w.-]+)?[#!]\d|gh-\d|https?://\S+/(?:issues|pulls?)/\d"
# A keyword counts even in "does not fix #3", and through emphasis or brackets.
_CLOSING = re.compile(
    rf"(?<![a-z])((?:clos(?:e|es|ed|ing)|fix(?:es|ed|ing)?|resolv(?:e|es|ed|ing)|reopen(?:s|ed)?)"
    rf"[\s:*_~`(\[<]{{0,40}})(?={_ISSUE})",
    re.IGNORECASE,
)
# The other side of an address such as a@example.com mentions nobody.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[\w-])")
_WORD_JOINER = "\u2060"


def plain(text: str) -> str:
    """For a title or a commit's message, where nothing can be marked as a quotation."""
    return _MENTION.sub(f"@{_WORD_JOINER}", _CLOSING.sub(r"\1issue ", text))


def block(text: str, limit: int = 6000) -> str:
    """For Markdown. In a fence, text can also load no picture, hide nothing and fake no heading."""
    text = printable(text).replace("\r", "").strip()
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"
    lines = (
        textwrap.fill(line, WIDTH, break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n")
    )
    text = plain("\n".join(lines)).replace("<!--", f"<{_WORD_JOINER}!--")
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"
