"""How Glob and Grep choose files by name, and order and show what they find."""

import re
from collections.abc import Iterable
from pathlib import Path

LINE_LIMIT = 500
TEXT_LIMIT = 30_000
NO_MATCHES = "No matches found."

_VENDORED = re.compile(r"(?:^|/)(?:node_modules|\.?venv|vendor|third[_-]party|site-packages)/")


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


def content_line(name: str, number: int | None, text: str, *, matches: bool) -> str:
    body = text if len(text) <= LINE_LIMIT else f"{text[:LINE_LIMIT]} [line cut]"
    return (":" if matches else "-").join([name, body] if number is None else [name, str(number), body])


def page(results: Iterable[str], limit: int) -> str:
    lines: list[str] = []
    size = 0
    for result in results:
        if (limit and len(lines) == limit) or size > TEXT_LIMIT:
            return "\n".join([*lines, f"[Only the first {len(lines)} are shown. Narrow the search.]"])
        lines.append(result)
        size += len(result) + 1
    return "\n".join(lines)
