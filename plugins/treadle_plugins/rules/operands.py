"""Which files well-known programs read and change, as far as their arguments show."""

from dataclasses import dataclass

from treadle_plugins.rules.programs import FROM_INPUT, Options
from treadle_plugins.rules.words import Words

_READERS = {".", "base64", "cat", "cmp", "cut", "diff", "head", "less", "more", "nl", "od", "sort", "source"}
_READERS |= {"strings", "tac", "tail", "uniq", "wc", "xxd"}
_WRITERS = {"mkdir", "rm", "rmdir", "tee", "touch", "truncate", "unlink"}
_COPIERS = dict.fromkeys(("cp", "ln", "mv"), Options("St", "suffix target-directory"))
_SEARCH_OPTIONS = "after-context before-context context file max-count regexp"
_GREP = Options("ABCDdefm", f"{_SEARCH_OPTIONS} exclude exclude-dir include")
_READERS_WITH_A_SCRIPT = {
    **dict.fromkeys(("egrep", "fgrep", "grep"), _GREP),
    "awk": Options("Ffv", "assign field-separator file"),
    "jq": Options("f", "from-file indent"),
    "rg": Options("ABCEMTdefgjmrt", f"{_SEARCH_OPTIONS} glob iglob max-depth replace sort type type-not"),
    "sed": Options("efl", "expression file"),
}
_SCRIPT_TEXT, _SCRIPT_FILE = ("-e", "--expression", "--regexp"), ("-f", "--file", "--from-file")


@dataclass(frozen=True)
class _Arguments:
    options: list[tuple[str, str]]
    """Each with its value. A cluster such as `-ni` gives one for each letter."""
    operands: list[str]

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


def files_of(words: Words) -> tuple[list[str], list[str]]:
    """The files that a command reads, and those that it changes."""
    program = words[0].text
    if program in _READERS:
        return _arguments(words, Options()).operands, []
    if program in _WRITERS:
        return [], _arguments(words, Options()).operands
    if program in _READERS_WITH_A_SCRIPT:
        return _read_by_script(program, _arguments(words, _READERS_WITH_A_SCRIPT[program]))
    if program in _COPIERS:
        return _copied(program, _arguments(words, _COPIERS[program]))
    return [], []


def _read_by_script(program: str, given: _Arguments) -> tuple[list[str], list[str]]:
    # An option with no value gives no script, as `-e` does not for jq.
    has_script = given.values(*_SCRIPT_FILE) or any(given.values(*_SCRIPT_TEXT))
    files = given.operands if has_script else given.operands[1:]
    in_place = program == "sed" and given.values("-i", "--in-place")
    return [*files, *given.values(*_SCRIPT_FILE)], files if in_place else []


def _copied(program: str, given: _Arguments) -> tuple[list[str], list[str]]:
    names = [*given.operands, *given.values("-t", "--target-directory")]
    if len(names) < 2:
        return [], names if program == "mv" else []
    *sources, target = names
    made = [f"{target}/{source.rstrip('/').rpartition('/')[2]}" for source in sources]
    return [] if program == "ln" else sources, [target, *made, *(sources if program == "mv" else ())]


def _arguments(words: Words, valued: Options) -> _Arguments:
    """As GNU's programs take them: options may follow operands, up to a `--`."""
    given = _Arguments([], [])
    rest = (word.text for word in words[1:] if word != FROM_INPUT)
    for text in rest:
        if text == "--":
            given.operands.extend(rest)
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            takes_next = not equals and name[2:] in valued.long.split()
            given.options.append((name, next(rest, "") if takes_next else value))
        elif text.startswith("-") and text != "-":
            for at, letter in enumerate(text[1:], 2):
                if letter in valued.short:
                    given.options.append((f"-{letter}", text[at:] or next(rest, "")))
                    break
                given.options.append((f"-{letter}", ""))
                if letter == "i" and words[0].text == "sed":  # What follows is a backup's suffix.
                    break
        else:
            given.operands.append(text)
    return given
