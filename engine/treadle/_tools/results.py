"""How Glob and Grep choose files by name, and order and show what they find."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

LINE_LIMIT = 500
SCREENED_LINE_LIMIT = 10_000
"""How much of a line hooks read before it is cut."""
TEXT_LIMIT = 30_000
NO_MATCHES = "No matches found."

_VENDORED = re.compile(r"(?:^|/)(?:node_modules|\.?venv|vendor|third[_-]party|site-packages)/")


class Found(NamedTuple):
    text: str
    uncut: dict[str, str]
    """What each line that `text` shows cut was before."""


def is_vendored(relative: str) -> bool:
    """Whether the path leads through a folder that by custom holds other people's code."""
    return _VENDORED.search(relative) is not None


def own_first(relative: str) -> tuple[bool, str]:
    """A key for sorting by path. The NUL keeps a folder's files together."""
    return is_vendored(relative), relative.replace("/", "\0")


def split_globs(text: str) -> list[str]:
    """Models list several as `*.js,*.ts` or `*.js *.ts`. A comma inside braces belongs to its glob."""
    globs = re.split(r",\s*(?![^{]*\})|\s+(?=[*!])", text.strip())
    return [glob.removeprefix("./") for glob in globs if glob]


def shown(path: Path, cwd: Path) -> str:
    return str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)


class LineCutter:
    """Cuts the long lines of one search. It owns what they held, which hooks on `model.read` must see."""

    def __init__(self) -> None:
        self._uncut: dict[str, str] = {}

    def content_line(self, name: str, number: int | None, text: str, *, matches: bool) -> str:
        body = cut_line(text)
        if body != text:
            self._uncut[body] = text[:SCREENED_LINE_LIMIT]
        return (":" if matches else "-").join([name, body] if number is None else [name, str(number), body])

    def found(self, text: str) -> Found:
        return Found(text, {body: line for body, line in self._uncut.items() if body in text})


def cut_line(text: str) -> str:
    return text if len(text) <= LINE_LIMIT else f"{text[:LINE_LIMIT]} [line cut]"


def page(results: Iterable[str], limit: int) -> str:
    lines: list[str] = []
    size = 0
    for result in results:
        if (limit and len(lines) == limit) or size > TEXT_LIMIT:
            return "\n".join([*lines, f"[Only the first {len(lines)} are shown. Narrow the search.]"])
        lines.append(result)
        size += len(result) + 1
    return "\n".join(lines)
