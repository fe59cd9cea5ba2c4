"""Shell text as a tree, from tree-sitter-bash.

The grammar was made for editors, and reads some things otherwise than bash does. So it is shown a stand-in
of the same length, in which those are spelled plainly, and every text is then cut from the real source.
"""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_BYTES = 200_000
MAX_SECONDS = 1
"""Of CPU. On some broken text the parser's time grows with the square of the length."""

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 256
_ORDINARY = re.compile(
    rb"""\\[^'\n]               # An escaped character, which the grammar may drop.
    | [^\t\n\x20-~]             # It takes some of these for spaces.
    | (?<!\$)\$(?=[/.,:=+%^~)|;&])  # A dollar that expands nothing.
    | (?<![^\s;&|(])\[(?=\s)    # To bash, `[` is a program like any other.""",
    re.VERBOSE,
)
_HERE = re.compile(rb"""(?<!<)(<<-?)[ \t]*((?:[^\s;&|<>()'"=]|'[^'\n]*'|"[^"\n]*")+)""")
_LINE_END = re.compile(rb"(?<!\\)\n")


class TooMuch(Exception):
    """Says which limit a line has passed."""


class Allowance:
    """Owns what is left of the limits of one line, together with the scripts inside it."""

    def __init__(self) -> None:
        self._bytes, self._deadline = MAX_BYTES, time.thread_time() + MAX_SECONDS

    @property
    def is_late(self) -> bool:
        return time.thread_time() > self._deadline

    def spend(self, size: int = 0) -> None:
        self._bytes -= size
        if self._bytes < 0:
            raise TooMuch(f"it is longer than {MAX_BYTES:,} bytes, with the scripts inside it")
        if self.is_late:
            raise TooMuch("it takes too long to parse")


@dataclass(frozen=True)
class HereDocument:
    start: int
    end: int
    """After its last line, which holds only the delimiter."""
    text: str
    expands: bool


@dataclass(frozen=True)
class Tree:
    source: bytes
    root: Node
    documents: Mapping[int, HereDocument]
    """By the position of their `<<`. In the tree, each is a redirect from a file."""
    is_sound: bool

    def text(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")


def parse(text: str, allowance: Allowance) -> Tree:
    """Raises `TooMuch`.

    The grammar fails on common here-documents, such as `<<EOF 2>&1 | tail`, so it never sees one. Each `<<`
    is taken for the start of one, until the tree shows that it stands in quotes or in a comment.
    """
    source = text.encode(errors="replace") + b"\n"
    plain = _ORDINARY.sub(lambda found: b"x" * len(found[0]), source).replace(b"<>", b">>")
    plain = re.sub(rb"(?<!<)<<(?![<=])-?", lambda found: b"<".ljust(len(found[0])), plain)
    # Even after `echo`, the grammar wants an operand for `==`. It wants none for `!=`, which fits a test too.
    plain = re.sub(rb"(?<=\s)==(?=[\s;&|)])", b"!=", plain)
    quoted: set[int] = set()
    while True:
        allowance.spend(len(source))
        found = dict(_here_documents(source, quoted, allowance))
        documents = {at: document for at, document in found.items() if document}
        root = _parsed(plain, documents, allowance)
        if (mistake := next((at for at in documents if not _is_redirect(root, at)), None)) is None:
            sound = all(_is_placed(root, at, document) for at, document in found.items())
            return Tree(source, root, documents, sound and not _has_fault(root))
        quoted.add(mistake)


def _parsed(plain: bytes, documents: Mapping[int, HereDocument], allowance: Allowance) -> Node:
    shown = bytearray(plain)
    for document in documents.values():
        shown[document.start : document.end] = b" " * (document.end - document.start)

    def read(at: int, point: object) -> bytes:
        return b"" if allowance.is_late else bytes(shown[at : at + _CHUNK])

    root = Parser(_BASH).parse(read).root_node
    allowance.spend()
    return root


def _here_documents(
    source: bytes, quoted: set[int], allowance: Allowance
) -> Iterator[tuple[int, HereDocument | None]]:
    """Each `<<` outside the documents themselves, with None if no line ends its document."""
    at, first_body, after_bodies = 0, 0, 0
    while opening := _HERE.search(source, at):
        allowance.spend()
        at = opening.end(1)
        if first_body <= opening.start() < after_bodies:
            at = after_bodies
        elif opening.start() not in quoted and (line_end := _LINE_END.search(source, at)):
            first_body = line_end.end()
            document = _document(source, opening, max(first_body, after_bodies))
            after_bodies = document.end if document else after_bodies
            yield opening.start(), document


def _document(source: bytes, opening: re.Match[bytes], start: int) -> HereDocument | None:
    delimiter = re.sub(rb"""['"\\]""", b"", opening[2])
    indent = rb"\t*" if opening[1] == b"<<-" else b""
    last = re.compile(rb"(?m)^" + indent + re.escape(delimiter) + rb"\n").search(source, start)
    if last is None:
        return None
    body = re.sub(rb"(?m)^" + indent, b"", source[start : last.start()])
    return HereDocument(start, last.end(), body.decode(errors="replace"), expands=delimiter == opening[2])


def _is_redirect(root: Node, at: int) -> bool:
    token = root.descendant_for_byte_range(at, at + 1)
    return bool(token and token.type == "<" and token.parent and token.parent.type != "binary_expression")


def _is_placed(root: Node, at: int, document: HereDocument | None) -> bool:
    """A document must end, and must not begin in quotes or a substitution that opens after its `<<`."""
    if document is None:
        return not _is_redirect(root, at)
    node = root.descendant_for_byte_range(document.start, document.start + 1)
    while node and node.start_byte > at:
        if node.type.endswith(("string", "substitution", "expansion")):
            return False
        node = node.parent
    return True


def _has_fault(node: Node) -> bool:
    if node.type == "command_name" and node.start_byte == node.end_byte:
        return False  # Bash needs no program in `a=$(b) 2>/dev/null`.
    faulty = [child for child in node.children if child.has_error] if node.has_error else []
    return node.has_error and (node.is_error or not faulty or any(map(_has_fault, faulty)))
