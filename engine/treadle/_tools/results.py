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


class Source(NamedTuple):
    """Where a line of Grep's result is from."""

    name: str
    number: int
    prefix: str
    """What the result has before the file's own text."""
    uncut: str


class Found(NamedTuple):
    text: str
    sources: dict[str, Source]
    """For each line of `text` that quotes a file."""


def is_vendored(relative: str) -> bool:
    """Whether the path leads through a folder that by custom holds other people's code."""
    return _VENDORED.search(relative) is not None


def own_first(relative: str) -> tuple[bool, str]:
    """A key for sorting by path. The NUL keeps a folder's files together."""
    return is_vendored(relative), relative.replace("/", "\0")


def split_globs(text: str, folder: Path, cwd: Path) -> list[str]:
    """The globs of a search in `folder`, from there. A model may also write one from `cwd`, or from the root.

    Models list several as `*.js,*.ts` or `*.js *.ts`. A comma inside braces belongs to its glob.
    """
    way_there = re.compile(rf"^(!?)(?:{re.escape(shown(folder, cwd))}|{re.escape(str(folder))})(?=/)")
    globs = [glob.removeprefix("./") for glob in re.split(r",\s*(?![^{]*\})|\s+(?=[*!])", text.strip())]
    return [form for glob in globs if glob for form in dict.fromkeys((glob, way_there.sub(r"\1", glob)))]


def shown(path: Path, cwd: Path) -> str:
    return str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)


class Quoter:
    """Words the lines that one search quotes. It owns their sources, which hooks on `model.read` must see."""

    def __init__(self, *, with_numbers: bool) -> None:
        self._with_numbers = with_numbers
        self._sources: dict[str, Source] = {}

    def quote(self, name: str, number: int, text: str, *, matches: bool) -> str:
        prefix = (":" if matches else "-").join([name, str(number), ""] if self._with_numbers else [name, ""])
        line = prefix + cut_line(text)
        self._sources[line] = Source(name, number, prefix, text[:SCREENED_LINE_LIMIT])
        return line

    def found(self, text: str) -> Found:
        return Found(text, {line: source for line, source in self._sources.items() if line in text})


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
