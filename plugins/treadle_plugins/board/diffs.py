"""A change as git prints it, taken apart into files and numbered lines."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_SAYS_NOTHING = ("index ", "--- ", "+++ ", "similarity index", "dissimilarity index")
_PLAIN_WORDS = {
    "new file mode 100644": "new",
    "new file mode 100755": "new, executable",
    "new file mode 120000": "new symbolic link",
    "new file mode 160000": "new submodule",
}


class Line(NamedTuple):
    kind: Literal["same", "added", "removed", "hunk"]
    old: int | None
    new: int | None
    text: str


@dataclass
class File:
    path: str
    notes: list[str] = field(default_factory=list)
    """What changed beside its lines, such as its name or its mode."""
    lines: list[Line] = field(default_factory=list)
    added: int = 0
    removed: int = 0


def parse(diff: str) -> list[File]:
    # Each line of a file's content has a sign before it, so none can pass for a header.
    return [_file(part) for part in f"\n{diff}".removesuffix("\n").split("\ndiff --git ")[1:]]


def _file(part: str) -> File:
    head, first_hunk, body = part.partition("\n@@")
    names, *headers = head.split("\n")
    # Both halves name the same path, unless a later header says otherwise.
    file = File(_unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/"))
    for header in headers:
        if moved := re.match(r"(rename|copy) (from|to) (.*)", header):
            if moved[2] == "to":
                file.path = _unquoted(moved[3])
            else:
                file.notes.append(
                    f"{'renamed' if moved[1] == 'rename' else 'copied'} from {_unquoted(moved[3])}"
                )
        elif header.startswith("deleted file"):
            file.notes.append("deleted")
        elif header.startswith("Binary files"):
            file.notes.append("binary, not shown")
        elif not header.startswith(_SAYS_NOTHING):
            file.notes.append(_PLAIN_WORDS.get(header, header))
    if first_hunk:
        file.lines = [*_numbered(f"@@{body}".split("\n"))]
    file.added = sum(line.kind == "added" for line in file.lines)
    file.removed = sum(line.kind == "removed" for line in file.lines)
    return file


def _numbered(lines: list[str]) -> Iterator[Line]:
    old = new = 0
    for line in lines:
        sign, text = line[:1], line[1:].removesuffix("\r")
        if sign == "+":
            yield Line("added", None, new, text)
            new += 1
        elif sign == "-":
            yield Line("removed", old, None, text)
            old += 1
        elif sign in ("@", "\\"):
            if hunk := _HUNK.match(line):
                old, new = int(hunk[1]), int(hunk[2])
            yield Line("hunk", None, None, sign + text)
        else:
            yield Line("same", old, new, text)
            old, new = old + 1, new + 1


def _unquoted(name: str) -> str:
    """Git spells an unusual name as C would spell its bytes."""
    if not (quoted := _QUOTED.fullmatch(name)):
        return name
    return (
        codecs.decode(quoted[1].encode(), "unicode_escape")
        .encode("latin-1")
        .decode(errors="backslashreplace")
    )
