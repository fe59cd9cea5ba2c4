"""Masking secrets in what is about to be stored."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, TypeVar

T = TypeVar("T")

_FREE_TEXT = {
    *("concerns", "detail", "headline", "last_words", "names", "paths", "question"),
    *("remark", "report", "text", "why", "words"),
}
"""The fields that can hold the words of an agent or of a program that it wrote."""


def masked(value: T, mask: Callable[[str], str]) -> T:
    """A happening, a reason or a draft, or a sequence of them. One with no secret in it is given back."""
    result: T = _masked(value, mask, is_text=False)
    return result


def _masked(value: Any, mask: Callable[[str], str], *, is_text: bool) -> Any:
    if isinstance(value, str):
        return mask(value) if is_text and mask(value) != value else value
    if type(value) in (list, tuple):
        items = [_masked(item, mask, is_text=is_text) for item in value]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else type(value)(items)
    # What is not frozen, such as a running attempt, is no data to store.
    if getattr(getattr(value, "__dataclass_params__", None), "frozen", False):
        old = {field.name: getattr(value, field.name) for field in fields(value)}
        new = {name: _masked(item, mask, is_text=name in _FREE_TEXT) for name, item in old.items()}
        changed = {name: item for name, item in new.items() if item is not old[name]}
        return replace(value, **changed) if changed else value
    return value
