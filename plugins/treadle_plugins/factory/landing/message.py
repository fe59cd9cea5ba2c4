"""The message of the one commit in which a task lands."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from treadle import printable
from treadle_plugins.factory.merging import UNFINISHED
from treadle_plugins.factory.tasks.checklist import CONTEXT
from treadle_plugins.factory.tasks.model import Task

WIDTH = 72
LONGEST_OWN_SUBJECT = 100
LONGEST_PART = 4000
MOST_COMMITS = 50

_TRAILER = re.compile(r"[A-Za-z][A-Za-z0-9-]*: +\S.*(\n[ \t]+\S.*)*")
_KNOWN_TRAILER = re.compile(r"([a-z-]+-by|bug|cc|change-id|closes|fixes|link|refs|resolves): ", re.IGNORECASE)
_CREDIT = re.compile(r"^[a-z-]+-by: [^<\n]*<.*>$\n?", re.IGNORECASE | re.MULTILINE)
_OURS = re.compile(r"^(?=[ \t]*treadle-[\w-]*[ \t]*:)", re.IGNORECASE | re.MULTILINE)
# At the start of a line, git takes these for a comment, or for the start of a patch.
_SPECIAL = re.compile(r"^(?=#|---(\s|$)|diff -|Index: )", re.MULTILINE)
_AUTOSQUASH = re.compile(r"((fixup|squash|amend)! +)+")
_REVERT = re.compile(r"^This reverts commit ([0-9a-f]{40,64})", re.MULTILINE)
_SAYS_NOTHING = re.compile(r"\W*+(wip|te?mp|checkpoint|work in progress)?\W*", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?:\.|(?<=[?!])) (?=[^a-z])")
_CLAUSE_END = re.compile(
    r"[,;:] | [-\u2013\u2014]+ | (?=\(|(and|because|but|if|instead|so|unless|when|which|while|without) )"
)


@dataclass(frozen=True)
class _Part:
    """A task's text, or one commit's message."""

    subject: str
    body: str
    trailers: Sequence[str]


def compose(task: Task, commits: Mapping[str, str], *, with_text: bool = True) -> str:
    """`commits` has the work's own messages by id, oldest first.

    Without `with_text`, the message of a single commit stands alone.
    """
    given = _parse(task.text.partition(f"\n\n{CONTEXT}\n")[0], is_commit=False)
    parts = _standing(commits)
    own = _distinct(part for part in parts if part.subject)
    title = re.sub(r"^#+ ", "", _without_autosquash(given.subject)) or task.id
    if len(own) == 1:
        is_whole = len(own[0].subject) <= LONGEST_OWN_SUBJECT or own[0].subject.startswith('Revert "')
        subject, rest = (own[0].subject, "") if is_whole else _shorten(own[0].subject)
        said, blocks = [own[0].subject], [_cut(_wrap(rest)), *(_cut(part.body) for part in parts)]
        if with_text:
            blocks.append(_cut(_wrap(_text_beneath(own[0].subject, title, given))))
    else:
        subject, rest = _shorten(title)
        said, blocks = [title], [_cut(_wrap(_joined(rest, given.body)))]
        for part in parts[-MOST_COMMITS:]:
            blocks += [f"* {part.subject}" if part.subject else "", _cut(part.body)]
    trailers = [trailer for part in (given, *parts) for trailer in part.trailers]
    return _assemble(task, [subject, *_unrepeated(blocks, [subject, *said])], trailers)


def restore(task: Task, edited: str) -> str:
    """A message that a command has edited, with our trailers at its end whatever became of them."""
    lines = [line for line in edited.split("\n") if line not in _own_trailers(task)]
    part = _parse("\n".join(lines), is_commit=True)
    return _assemble(task, [part.subject, part.body.strip("\n")], part.trailers)


def _assemble(task: Task, paragraphs: Sequence[str], trailers: Sequence[str]) -> str:
    prose = _SPECIAL.sub(" ", _OURS.sub("> ", "\n\n".join(filter(None, paragraphs))))
    once: dict[str, str] = {}
    for trailer in trailers:
        once.setdefault(trailer.casefold(), trailer)
    return "\n".join([prose, "", *once.values(), *_own_trailers(task)])


def _own_trailers(task: Task) -> list[str]:
    return [f"Treadle-Task: {task.id}", f"Treadle-Work: {task.work}"]


def _parse(text: str, *, is_commit: bool) -> _Part:
    """A task is no commit, so there a last line such as `Hint: ...` is prose."""
    subject, _, body = "\n".join(map(str.rstrip, printable(text).strip().split("\n"))).partition("\n")
    prose, _, last = body.rpartition("\n\n")
    entries = re.split(r"\n(?![ \t])", last.strip("\n"))
    trailers = []
    if all(_TRAILER.fullmatch(entry) for entry in entries) or any(map(_CREDIT.match, entries)):
        trailers = [entry for entry in entries if _is_trailer(entry, is_commit=is_commit)]
    if trailers:
        body = "\n".join([prose, "", *(entry for entry in entries if entry not in trailers)])
    # Each `-m` makes a paragraph, so credits are often spread over several.
    credits = [line.strip() for line in _CREDIT.findall(body) if not _OURS.match(line)]
    body = _CREDIT.sub(lambda line: line[0] if _OURS.match(line[0]) else "", body)
    return _Part(" ".join(subject.split()), body.rstrip(), [" ".join(t.split()) for t in credits + trailers])


def _is_trailer(entry: str, *, is_commit: bool) -> bool:
    if not _TRAILER.fullmatch(entry) or _OURS.match(entry) or _SPECIAL.match(entry):
        return False
    return is_commit or _KNOWN_TRAILER.match(entry) is not None


def _standing(commits: Mapping[str, str]) -> list[_Part]:
    """The messages as a tidied history would have them. One that is no step of its own has no subject."""
    parts: dict[str, _Part] = {}
    undone: dict[str, dict[str, _Part]] = {}
    for id, text in commits.items():
        part, reverted = _parse(text, is_commit=True), _REVERT.search(text)
        if part.subject == UNFINISHED:
            continue
        if reverted and reverted[1] in parts:  # The target will have neither commit.
            undone[id] = {reverted[1]: parts.pop(reverted[1])}
        elif reverted and reverted[1] in undone:
            parts |= undone[reverted[1]]
            undone[id] = {}
        elif part.subject.startswith("amend! ") and part.body:
            amended = _without_autosquash(part.subject)
            old = next((key for key, other in parts.items() if other.subject == amended), id)
            new = _parse(part.body, is_commit=True)
            parts[old] = _Part(_without_autosquash(new.subject), new.body, part.trailers)
        elif _AUTOSQUASH.match(part.subject) or _SAYS_NOTHING.fullmatch(part.subject):
            parts[id] = replace(part, subject="")
        else:
            parts[id] = part
    return [*parts.values()]


def _distinct(parts: Iterable[_Part]) -> list[_Part]:
    return [*{_gist(part.subject): part for part in parts}.values()]


def _without_autosquash(subject: str) -> str:
    """A later `rebase --autosquash` would fold a commit with such a subject into another."""
    return subject[found.end() :] if (found := _AUTOSQUASH.match(subject)) else subject


def _text_beneath(subject: str, title: str, given: _Part) -> str:
    """The task's text, but for the opening words that an agent's subject has already."""
    opening = subject.rstrip(".")
    if _gist(title) in (_gist(subject), _gist(subject.partition(": ")[2])):
        title = ""
    elif title.casefold().startswith(f"{opening.casefold()}. "):
        title = title[len(opening) + 2 :]
    return _joined(title, given.body)


def _joined(first_line: str, body: str) -> str:
    return f"{first_line}\n{body}".strip("\n")


def _shorten(line: str) -> tuple[str, str]:
    """A subject, and the rest of the line. It ends with a sentence, a clause, or at worst a word."""
    if len(line) <= WIDTH:
        return line, ""
    if (end := _SENTENCE_END.search(line, WIDTH // 6)) and end.start() <= WIDTH:
        return line[: end.start()], line[end.end() :]
    if ends := [end for end in _CLAUSE_END.finditer(line, WIDTH // 3) if end.start() <= WIDTH]:
        end = next((end for end in reversed(ends) if end[0] != " "), ends[-1])
        return line[: end.start()], f"... {line[end.end() :]}"
    at = line.rfind(" ", 0, WIDTH - 3)
    if (at := at if at > 0 else line.find(" ")) < 0:
        return line, ""
    return f"{line[:at]} ...", f"... {line[at + 1 :]}"


def _wrap(text: str) -> str:
    """Long lines of prose are folded. Code and tables stay as they are."""
    lines, is_fenced = [], False
    for line in text.split("\n"):
        is_fenced ^= line.lstrip().startswith(("```", "~~~"))
        if is_fenced or len(line) <= WIDTH or line.startswith(("    ", "\t", "|")):
            lines.append(line)
            continue
        bullet = re.match(r" *([-*+] |\d+[.)] )?", line)
        indent = " " * (bullet.end() if bullet else 0)
        lines += textwrap.wrap(
            line, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    return "\n".join(lines)


def _cut(text: str) -> str:
    if len(text) <= LONGEST_PART:
        return text
    words = text[: LONGEST_PART + 1]
    return f"{words[: max(words.rfind(' '), words.rfind(chr(10)), 0)]} [...]".strip("\n")


def _unrepeated(blocks: Iterable[str], said: Iterable[str]) -> list[str]:
    """The blocks, without each paragraph that an earlier block or the subject has."""
    seen, kept = set(map(_gist, said)), []
    for block in blocks:
        paragraphs = [paragraph for paragraph in re.split(r"\n{2,}", block.strip("\n")) if paragraph]
        kept += [paragraph for paragraph in paragraphs if _gist(paragraph) not in seen]
        seen.update(map(_gist, paragraphs))
    return kept


def _gist(text: str) -> str:
    return " ".join(text.removeprefix("* ").casefold().split()).rstrip(".")
