"""Reading a command line: the commands that it runs, and the files that it names.

Where the grammar's tree differs from what bash does, a comment says so. A test compares the two.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add

from tree_sitter import Node

from treadle_plugins.rules import programs
from treadle_plugins.rules.operands import files_of
from treadle_plugins.rules.syntax import Allowance, TooMuch, Tree, parse
from treadle_plugins.rules.whereabouts import Whereabouts
from treadle_plugins.rules.words import Word, Words, spelled

_COMMANDS = ("command", "declaration_command", "unset_command")
_CHAINS = ("list", "pipeline", "negated_command")
_REDIRECTS = ("file_redirect", "herestring_redirect")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_JOINED = ("command_name", "concatenation", "variable_assignment")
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
        reading.script(text, Whereabouts())
    except RecursionError:
        reading.line.fault = "it is nested too deeply to be parsed"
    except TooMuch as limit:
        reading.line.fault = str(limit)
    return reading.line


class _Reading:
    """Owns the line that is being filled, from its own text and from each script inside that."""

    def __init__(self) -> None:
        self.line, self.allowance = Line(), Allowance()

    def script(self, text: str, where: Whereabouts) -> None:
        tree = parse(text, self.allowance)
        if not tree.is_sound:
            self.line.fault = "it cannot be parsed as a shell command"
        self.line.statements.append(text)
        _Script(self, tree, where).visit(tree.root)

    def substitutions(self, text: str, where: Whereabouts) -> None:
        """Follow the commands in text that expands as if it stood in double quotes."""
        at = 0
        while found := _SUBSTITUTION.search(text, at):
            at = found.end()
            if found[1] is not None:
                self.script(_unescaped_once(found[1]), where)
            elif found[0] == "$(":
                at = self._end_of_substitution(text, found.start())
                self.script(f"_={text[found.start() : at]}", where)

    def _end_of_substitution(self, text: str, start: int) -> int:
        end = start
        while end := text.find(")", end) + 1:
            if parse(f"_={text[start:end]}", self.allowance).is_sound:
                return end
        return len(text)


class _Script:
    """Walks the tree of one script. It owns the folder that the script's `cd` commands have reached."""

    def __init__(self, reading: _Reading, tree: Tree, where: Whereabouts) -> None:
        self._reading, self._line, self._tree, self._where = reading, reading.line, tree, where

    def visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """The grammar hangs redirects on a whole list or pipeline, so they are handed to its last command."""
        kind, children = node.type, node.named_children
        if kind == "word" and not redirects:
            return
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
            self._reading.substitutions(self._text(node), self._where)
        else:
            if redirects:
                self._command(redirects)
            where = self._where
            for child in children:
                self.visit(child)
            if kind in _SUBSHELLS:
                self._where = where

    def _command(self, nodes: Sequence[Node]) -> None:
        words: list[Word] = []
        stdin, end, follows_word = None, nodes[0].start_byte, False
        for node in _parts(nodes):
            gap = self._tree.text(end, node.start_byte).replace("\\\n", "")
            if "\n" in gap or self._tree.source.startswith(b"\n", node.start_byte):
                # After a long pipeline, the grammar can take the next line for more arguments.
                self._run(tuple(words), stdin)
                words, stdin, follows_word = [], None, False
            if node.type in _REDIRECTS:
                stdin = self._redirect(node, stdin)
            else:
                self.visit(node)
            if is_word := node.type not in (*_REDIRECTS, "comment", "subshell"):
                word = self._word(node)
                words.append(words.pop() + word if follows_word and not gap else word)
            end, follows_word = _own_end(node), is_word
        self._run(tuple(words), stdin)

    def _run(self, words: Words, stdin: str | None) -> None:
        for command in programs.commands_in(words):
            self._reading.allowance.spend()
            self._line.commands.append(command)
            reads, writes = files_of(command)
            self._line.reads += self._from_here(reads)
            self._line.writes += self._from_here(writes)
            script = programs.script_of(command, stdin)
            if isinstance(script, Word):
                self._line.hidden = f"`{spelled(command):.80}` runs commands that it gets from elsewhere"
            elif script:
                self._reading.script(script, self._where)
            self._where = self._where.after(command)

    def _from_here(self, names: Sequence[str]) -> list[str]:
        return [path for name in names if name not in ("", "-") for path in self._where.paths(name)]

    def _redirect(self, node: Node, stdin: str | None) -> str | None:
        """Note the file that it opens. Returns the text that the command now reads, if that is known."""
        if (target := _target(node)) is None:
            return stdin
        operator = next(child for child in node.children if not child.is_named)
        if document := self._tree.documents.get(operator.start_byte):
            if not document.expands:
                return document.text
            self._reading.substitutions(document.text, self._where)
            return _unescaped_once(document.text)
        self.visit(target)
        name = self._word(target).text
        if node.type == "herestring_redirect":
            return name
        if not (operator.type.endswith("&") and name.rstrip("-").isdigit()):
            (self._line.writes if ">" in operator.type else self._line.reads).extend(self._from_here([name]))
        return stdin if ">" in operator.type else None

    def _word(self, node: Node) -> Word:
        kind, text = node.type, self._text(node).lstrip("\n")
        if kind == "word" and "\\" not in text:
            return Word(text)
        if kind in _EXPANSIONS or kind == "process_substitution":
            return Word(text, start="", splits=kind != "process_substitution")
        if kind in _JOINED:
            return reduce(add, map(self._word, node.children)) if node.children else Word(text)
        if kind == "translated_string":
            return self._word(node.children[-1])
        if kind == "string":
            return self._quoted(node)
        if kind == "raw_string":
            return Word(text[1:-1])
        if kind == "ansi_c_string":
            return Word(re.sub(r"\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}|[nt\\'\"])", _character, text[2:-1]))
        return Word(re.sub(r"\\(?:\n|(.))", r"\1", text))

    def _quoted(self, node: Node) -> Word:
        def plain(start: int, end: int) -> Word:
            text = self._tree.text(start, end)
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
        return self._tree.text(node.start_byte, node.end_byte)


def _parts(nodes: Sequence[Node]) -> Iterator[Node]:
    """The grammar puts the words that follow a redirect inside it, such as `push` in `git 2>&1 push`."""
    for node in nodes:
        if node.type != "$":
            yield node
        if node.type in _REDIRECTS:
            yield from (child for child in node.named_children if child.start_byte >= _own_end(node))


def _target(redirect: Node) -> Node | None:
    if any(child.type in (">&-", "<&-") for child in redirect.children):
        return None
    return next((child for child in redirect.named_children if child.type != "file_descriptor"), None)


def _own_end(node: Node) -> int:
    """Where a part ends, without what the grammar has put inside it."""
    if node.type not in _REDIRECTS:
        return node.end_byte
    return (_target(node) or next(child for child in node.children if not child.is_named)).end_byte


def _unescaped_once(text: str) -> str:
    """As bash reads the inside of backticks or of a here-document."""
    return re.sub(r"\\([\\`$])", r"\1", text)


def _character(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape")
