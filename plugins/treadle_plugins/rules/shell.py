"""Reading a command line with tree-sitter-bash: the commands that it runs, and the files that it names.

The grammar was made for editors, and reads a few things otherwise than bash does. Each is put right here,
with a comment, and a test compares the result with what bash really runs.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from treadle_plugins.rules import programs
from treadle_plugins.rules.words import Word, Words, spelled

MAX_BYTES = 200_000
"""Of a line together with the scripts inside it, each of which counts as at least 100."""

_BASH = Language(tree_sitter_bash.language())
_COMMANDS = ("command", "declaration_command", "unset_command")
_CHAINS = ("list", "pipeline", "negated_command")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_JOINED = ("command_name", "concatenation", "variable_assignment")
# The grammar drops some escaped characters, and takes some for spaces that bash does not.
_PLAIN_TO_BASH = re.compile(rb"(?<!<<)(?<!<<[ -])\\[^'\n]|[^\t\n -~]")
_SUBSTITUTION = re.compile(r"\\.|`((?:\\.|[^\\`])*)`|\$\(", re.DOTALL)


@dataclass
class Line:
    """All that one call of a shell does, as far as its text shows."""

    commands: list[Words] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    """The text of each pipeline, list and redirected command."""
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    hidden: str | None = None
    """Why it may run commands that are not in its text."""
    fault: str | None = None
    """Why it could not be parsed."""

    @cached_property
    def spellings(self) -> list[str]:
        return [*map(spelled, self.commands)]

    @cached_property
    def expanding(self) -> list[Words]:
        """The commands that have a word which only the shell can tell."""
        return [words for words in self.commands if any(word.start is not None for word in words)]


def read_line(text: str) -> Line:
    reading = _Reading()
    try:
        reading.script(text, "")
    except RecursionError:
        reading.line.fault = "it is nested too deeply to be parsed"
    except _TooLong:
        reading.line.fault = f"it is longer than {MAX_BYTES:,} bytes, with the scripts inside it"
    return reading.line


class _TooLong(Exception):
    pass


class _Reading:
    """Owns the line that is being filled, and what is left of its limit."""

    def __init__(self) -> None:
        self.line = Line()
        self._left = MAX_BYTES

    def parse(self, text: str) -> tuple[bytes, Node]:
        source = text.encode(errors="replace")
        self._left -= max(len(source), 100)
        if self._left < 0:
            raise _TooLong
        # The parser sees stand-ins of the same length, and every text is then cut from the real source.
        shown = _PLAIN_TO_BASH.sub(lambda found: b"x" * len(found[0]), source).replace(b"<>", b">>")
        return source, Parser(_BASH).parse(shown + b"\n").root_node

    def script(self, text: str, folder: str) -> None:
        source, root = self.parse(text)
        if root.has_error:
            self.line.fault = "it cannot be parsed as a shell command"
        self.line.statements.append(text)
        _Script(self, source, folder).visit(root)

    def substitutions(self, text: str, folder: str) -> None:
        """Follow the commands in text that expands as if it stood in double quotes."""
        at = 0
        while found := _SUBSTITUTION.search(text, at):
            at = found.end()
            if found[1] is not None:
                self.script(re.sub(r"\\([\\`$])", r"\1", found[1]), folder)
            elif found[0] == "$(":
                at = self._end_of_substitution(text, found.start())
                self.script(f"_={text[found.start() : at]}", folder)

    def _end_of_substitution(self, text: str, start: int) -> int:
        end = start
        while end := text.find(")", end) + 1:
            if not self.parse(f"_={text[start:end]}")[1].has_error:
                return end
        return len(text)


class _Script:
    """Walks the tree of one script. It owns the folder that the script's `cd` commands have reached."""

    def __init__(self, reading: _Reading, source: bytes, folder: str) -> None:
        self._reading, self._line, self._source, self._folder = reading, reading.line, source, folder

    def visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """The grammar hangs redirects on a whole list or pipeline, so they are handed to its last command."""
        kind, children = node.type, node.named_children
        if kind in (*_CHAINS, "redirected_statement"):
            self._line.statements.append(self._text(node))
        if kind in _COMMANDS:
            self._command([*node.children, *redirects])
        elif kind in _REDIRECTS:
            self._command([node, *redirects])
        elif kind == "redirected_statement":
            self.visit(children[0], [*children[1:], *redirects])
        elif kind in _CHAINS and children:
            for child in children[:-1]:
                self.visit(child)
            self.visit(children[-1], redirects)
        elif kind == "expansion" or (kind == "command_substitution" and self._text(node).endswith("`")):
            # The grammar misses backticks that are nested or inside `${...}`, and joins two in a row.
            self._reading.substitutions(self._text(node), self._folder)
        else:
            if redirects:
                self._command(redirects)
            folder = self._folder
            for child in children:
                self.visit(child)
            if kind in _SUBSHELLS:
                self._folder = folder

    def _command(self, nodes: Sequence[Node]) -> None:
        words: list[Word] = []
        stdin, end, joins = None, nodes[0].start_byte, False
        later: list[Node] = []
        for node, is_word in _parts(nodes, later):
            gap = self._source[end : node.start_byte].replace(b"\\\n", b"")
            if b"\n" in gap or self._source.startswith(b"\n", node.start_byte):
                # After a long pipeline, the grammar can take the next line for more arguments.
                self._run(tuple(words), stdin)
                words, stdin, joins = [], None, False
            if is_word:
                self.visit(node)
                word = self._word(node)
                words.append(words.pop() + word if joins and not gap else word)
            elif node.type in _REDIRECTS:
                given = self._redirect(node)
                stdin = stdin if given is None else given
            end, joins = _own_end(node), is_word
        self._run(tuple(words), stdin)
        for node in later:
            self.visit(node)

    def _run(self, words: Words, stdin: str | None) -> None:
        for command in programs.commands_in(words):
            self._line.commands.append(command)
            reads, writes = programs.files_of(command)
            self._line.reads += map(self._from_here, reads)
            self._line.writes += map(self._from_here, writes)
            script = programs.script_of(command, stdin)
            if isinstance(script, Word):
                self._line.hidden = f"`{spelled(command):.80}` runs commands that it gets from elsewhere"
            elif script:
                self._reading.script(script, self._folder)
            if command[0].text in ("cd", "pushd"):
                self._enter(programs.Options().after(command[1:]))

    def _enter(self, operands: Words) -> None:
        folder = operands[0] if operands else Word("~")
        if folder.start != "" or re.match(r"\$\{?HOME\b", folder.text):
            self._folder = self._from_here(folder.text)

    def _from_here(self, name: str) -> str:
        return name if re.match(r"~|\$\{?HOME\b", name) else os.path.join(self._folder, name)  # noqa: PTH118

    def _redirect(self, node: Node) -> str | None:
        """Note the file that it opens, or return the text that it gives the command to read."""
        if node.type == "heredoc_redirect":
            return self._here_document(node)
        if (target := _target(node)) is None:
            return None
        self.visit(target)
        name = self._word(target).text
        operator = self._source[node.start_byte : target.start_byte].strip(b"0123456789 \t")
        if node.type == "herestring_redirect":
            return name
        if not (operator.endswith(b"&") and name.rstrip("-").isdigit()):
            (self._line.writes if b">" in operator else self._line.reads).append(self._from_here(name))
        return None

    def _here_document(self, node: Node) -> str:
        texts = {child.type: self._text(child) for child in node.named_children}
        body = texts.get("heredoc_body", "")
        if re.search(r"""['"\\]""", texts.get("heredoc_start", "")):
            return body
        # The grammar misses backticks here, and a substitution that follows an indent.
        self._reading.substitutions(body, self._folder)
        return re.sub(r"\\([\\`$])", r"\1", body)

    def _word(self, node: Node) -> Word:
        kind, text = node.type, self._text(node).lstrip("\n")
        if kind in _EXPANSIONS or kind == "process_substitution":
            return Word(text, start="", splits=kind != "process_substitution")
        if kind in _JOINED:
            return sum(map(self._word, node.children), Word(""))
        if kind == "translated_string":
            return self._word(node.children[-1])
        if kind == "string":
            return self._quoted(node)
        if kind == "raw_string":
            return Word(text[1:-1])
        if kind == "ansi_c_string":
            return Word(re.sub(r"\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}|[nt\\'\"])", _unescaped, text[2:-1]))
        return Word(re.sub(r"\\(?:\n|(.))", r"\1", text))

    def _quoted(self, node: Node) -> Word:
        def plain(start: int, end: int) -> Word:
            text = self._source[start:end].decode(errors="replace")
            return Word(re.sub(r'\\(?:\n|([\\"`$]))', r"\1", text))

        word, at = Word(""), node.start_byte + 1
        for child in node.named_children:
            if child.type in _EXPANSIONS:
                text = self._text(child)
                spaces = len(text) - len(text.lstrip())  # The grammar counts them to the expansion.
                word += plain(at, child.start_byte + spaces) + Word(text[spaces:], "", splits="@" in text)
                at = child.end_byte
        return word + plain(at, node.end_byte - 1)

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")


def _parts(nodes: Sequence[Node], later: list[Node]) -> Iterator[tuple[Node, bool]]:
    """Each part of a command, and whether it is a word. Other commands that turn up go to `later`.

    The grammar puts whatever follows a redirect inside it: `push` in `git 2>&1 push`, and after `<<EOF` even
    the rest of the line.
    """
    for node in nodes:
        if node.type == "subshell":
            later.append(node)
        elif node.type != "$":
            yield node, node.type not in (*_REDIRECTS, "comment")
        if node.type == "heredoc_redirect":
            for at, child in enumerate(node.children):
                if node.field_name_for_child(at) in ("argument", "redirect") or child.type in _REDIRECTS:
                    yield from _parts([child], later)
                elif child.is_named and not child.type.startswith("heredoc_"):
                    later.append(child)
        elif node.type in _REDIRECTS:
            yield from _parts([c for c in node.named_children if c.start_byte >= _own_end(node)], later)


def _target(redirect: Node) -> Node | None:
    if any(child.type in (">&-", "<&-") for child in redirect.children):
        return None
    return next((child for child in redirect.named_children if child.type != "file_descriptor"), None)


def _own_end(node: Node) -> int:
    """Where a part ends, without what the grammar has put inside it."""
    if node.type not in _REDIRECTS:
        return node.end_byte
    return (_target(node) or next(child for child in node.children if not child.is_named)).end_byte


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape")
