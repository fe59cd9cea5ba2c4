"""The instructions that a repository holds for its agents, with their imports and rules."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from treadle._events.agent import Agent
from treadle._tools.fence import Fence

NAMES = ("CLAUDE.md", "AGENTS.md")
MORE_NAMES = (".claude/CLAUDE.md", "CLAUDE.local.md")
RULES = ".claude/rules"
FILE_LIMIT = 200_000
TOTAL_LIMIT = 400_000
IMPORT_DEPTH = 5

_FENCED = re.compile(
    r"^[ \t]*(`{3,}(?=[^`\n]*$)|~{3,}).*?(?:^[ \t]*\1[`~]*[ \t]*$|\Z)", re.MULTILINE | re.DOTALL
)
_CODE_SPAN = re.compile(r"``[^\n]+?``|`[^`\n]+`")
_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |\S)+)")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)


def repository_instructions(agent: Agent) -> Iterator[str]:
    """Those of each folder from the repository's root down to the agent's. An import follows its file."""
    cwd = agent.cwd.resolve()
    folders = [cwd, *cwd.parents]
    slot = agent.slot.resolve() if agent.slot else None
    # A slot that does not hold the agent's folder sets no bounds.
    slot = slot if slot in folders else None
    root = next((f for f in folders if os.path.lexists(f / ".git")), slot) or cwd
    bounds = slot if slot and slot.is_relative_to(root) else root
    reader = _Reader(Fence.around(agent.sandbox), root, bounds)
    for folder in reversed(folders[: folders.index(root) + 1]):
        for path in (*(folder / name for name in (*NAMES, *MORE_NAMES)), *reader.rules(folder / RULES)):
            yield from reader.read(path, 0)
    if reader.left_out:
        yield f"The repository has more instructions than fit here. Read: {', '.join(reader.left_out[:50])}"


class _Reader:
    """Reads each file once. The engine does that outside the sandbox, so nothing may lead it to a secret."""

    def __init__(self, fence: Fence, root: Path, bounds: Path) -> None:
        self._fence, self._root, self._bounds = fence, root, bounds
        self._seen: set[Path] = set()
        self._room = TOTAL_LIMIT
        self.left_out: list[str] = []

    def read(self, named: Path, depth: int) -> Iterator[str]:
        path = Path(os.path.realpath(named))
        # Above a slot that is a part of its repository, only these two names count.
        above = not depth and path.name in NAMES and self._bounds.is_relative_to(path.parent)
        if path in self._seen or not self._allowed(path, self._root if above else self._bounds):
            return
        try:
            with self._fence.open(path) as file:
                data = file.read(FILE_LIMIT + 1) if self._room > 0 else b""
        except OSError:
            return
        name = str(path.relative_to(self._root)).encode(errors="replace").decode()
        if self._room <= 0 or depth > IMPORT_DEPTH:
            self.left_out += [] if name in self.left_out else [name]
            return
        self._seen.add(path)
        text = data[:FILE_LIMIT].decode("utf-8-sig", "replace").replace("\r\n", "\n")
        if "\0" in text:
            yield f"The repository's instructions name {name}, which is not UTF-8 text."
            return
        scope, text = _scoped(text) if f"/{RULES}/" in str(named) else ("", text)
        cut = "\n[the rest is cut]" if len(data) > FILE_LIMIT else ""
        if cut:  # Half of a line may hold half of a secret, which no hook would know.
            text = text.rpartition("\n")[0] or text
        part = f"The repository's instructions{scope}, from {name}:\n\n{text}{cut}"
        self._room -= len(part)
        yield part
        for imported in _imports(text, path.parent):
            yield from self.read(imported, depth + 1)

    def rules(self, top: Path) -> Iterator[Path]:
        """The Markdown files below `top`, by way of links too."""
        folders, visited = [top], set()
        for folder in folders:
            real = Path(os.path.realpath(folder))
            if real not in visited and self._allowed(real, self._bounds):
                visited.add(real)
                with suppress(OSError):
                    for path, _ in self._fence.entries(real):
                        if os.path.isdir(path):  # noqa: PTH112 (pathlib's raises for what it may not look at)
                            folders.append(folder / path.name)
                        elif path.suffix == ".md":
                            yield folder / path.name

    def _allowed(self, real: Path, bounds: Path) -> bool:
        if not real.is_relative_to(bounds) or self._fence.hides(str(real)):
            return False
        # These hold passwords by custom, also where nobody has named them as secrets.
        return not any(
            part in (".git", ".env") or part.startswith(".env.") for part in real.relative_to(bounds).parts
        )


def _imports(text: str, folder: Path) -> Iterator[Path]:
    """What each `@path` outside code names. A sentence may end right after one."""
    for word in dict.fromkeys(_IMPORT.findall(_CODE_SPAN.sub("", _FENCED.sub("", text)))):
        name = word.replace("\\ ", " ")
        if not os.path.lexists(folder / name):
            name = name.partition("#")[0].rstrip(".,;:!?)*")
        yield folder / name


def _scoped(text: str) -> tuple[str, str]:
    """Words for the files that a rule's `paths` name, and the rule without its front matter."""
    if (front := _FRONT_MATTER.match(text)) is None:
        return "", text
    # Globs such as **/*.ts often have no quotes, which YAML refuses, so they are passed on as text.
    paths = re.search(r"^paths:(.*(?:\n[ \t-].*)*)", front[1], re.MULTILINE)
    globs = (
        [line.strip().removeprefix("- ") for line in paths[1].split("\n") if line.strip()] if paths else []
    )
    return f" for files that match {', '.join(globs)}" if globs else "", text[front.end() :]
