"""A word of a shell command, as the program will get it."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Word:
    text: str
    """Without quotes. An expansion, such as `$HOME`, stays as it was written."""
    start: str | None = None
    """The text before the first expansion, and None if there is no expansion."""
    splits: bool = False
    """Whether it may become any number of words."""

    def __add__(self, rest: Self) -> "Word":
        start = self.start
        if start is None and rest.start is not None:
            start = self.text + rest.start
        return Word(self.text + rest.text, start, self.splits or rest.splits)

    def could_be(self, text: str) -> bool:
        if self.start is None:
            return self.text == text
        if text.startswith("-") and not (self.start or self.splits):
            return False  # A quoted variable holds a name, so `rm "$file"` is not taken for `rm -rf`.
        return text.startswith(self.start)


Words = tuple[Word, ...]


def spelled(words: Words) -> str:
    return " ".join(word.text for word in words)
