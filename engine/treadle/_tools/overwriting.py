"""What Write keeps of the file that it replaces: all that Read does not show."""

from collections import defaultdict, deque
from pathlib import Path

from treadle._errors import TreadleError

BOM = "\ufeff"
LINE_LIMIT = 2000
"""Read cuts a line after this many characters."""


def keeping_the_unseen(old: bytes, new: str, path: Path) -> str:
    """`new` with the BOM and the line endings of `old`. Raises if it would change other bytes unseen."""
    try:
        text = old.decode()
    except UnicodeDecodeError:
        raise TreadleError(
            f"{path} is not UTF-8, so Write would change bytes that Read cannot show. Use Edit, which leaves "
            "them as they are. To replace the whole file, remove it first."
        ) from None
    for line in text.removeprefix(BOM).split("\n"):
        if len(line.removesuffix("\r")) > LINE_LIMIT and _has_cut_copy(new, line):
            raise TreadleError(
                f"Read cut a long line of {path}, and this content has only its start, so Write would lose "
                "the rest. Use Edit."
            )
    if "\r\n" in text and "\r\n" not in new:
        new = with_endings(text.removeprefix(BOM), new, crlf=has_crlf(text))
    return BOM + new.removeprefix(BOM) if text.startswith(BOM) else new


def has_crlf(text: str) -> bool:
    """Whether most of its lines end so."""
    return 2 * text.count("\r\n") > text.count("\n")


def _has_cut_copy(new: str, line: str) -> bool:
    end = line[LINE_LIMIT - 100 : LINE_LIMIT]
    copied = f"{end} [line cut]" in new or f"{line[:LINE_LIMIT]}\n" in f"{new}\n"
    return copied and line.removesuffix("\r") not in new


def _alike(one: list[str], other: list[str]) -> int:
    """How many lines they have in common at their start."""
    return next(
        (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


def with_endings(old: str, new: str, *, crlf: bool) -> str:
    """A line that was there keeps its own ending, and a new one gets the usual one."""
    ended = old.split("\n")[:-1]
    before = [line.removesuffix("\r") for line in ended]
    *lines, last = new.split("\n")
    # The unchanged end is set aside, so that a line removed above it does not shift the endings of its like.
    start = _alike(before, lines)
    same = _alike(before[start:][::-1], lines[start:][::-1])
    known: defaultdict[str, deque[str]] = defaultdict(deque)
    for plain, line in zip(before[: len(before) - same], ended, strict=False):
        known[plain].append(line)
    usual = "\r" if crlf else ""
    top = [known[line].popleft() if known[line] else line + usual for line in lines[: len(lines) - same]]
    return "\n".join([*top, *ended[len(ended) - same :], last])
