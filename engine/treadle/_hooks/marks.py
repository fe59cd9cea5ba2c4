"""What `@on` leaves on a hook, and in the class or module where it is written."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

HOOKS = "__treadle_hooks__"
_WRITTEN = "__treadle_written__"


@dataclass(frozen=True, eq=False, kw_only=True)
class Mark:
    """One use of `@on` on one hook."""

    pattern: str | type
    catch: Callable[..., Awaitable[Any]] | None
    budget: float | None
    tryfirst: bool
    trylast: bool
    match: Mapping[str, object]


@dataclass(frozen=True)
class _Written:
    """The marks that one run of a class's or module's body has made, each with its hook's name and line."""

    body: CodeType
    marks: dict[Mark, str]


def put(mark: Mark, hook: object, caller: FrameType | None) -> None:
    """Mark `hook`, and note it in the caller's class or module, so that it cannot get lost unnoticed."""
    target = hook.__func__ if isinstance(hook, staticmethod | classmethod) else hook
    if not callable(target) or isinstance(target, type):
        raise TypeError(f"@on takes an async function, or an object that is called as one, not {hook!r:.80}")
    try:
        setattr(target, HOOKS, (mark, *marks(target)))
    except AttributeError:
        raise TypeError(
            f"@on cannot mark {hook!r:.80}, which takes no attribute. Pass functools.partial(it) instead."
        ) from None
    if caller is not None and not caller.f_code.co_flags & inspect.CO_OPTIMIZED:
        written = caller.f_locals.get(_WRITTEN)
        if written is None or written.body is not caller.f_code:  # A module may be run again, by a reload.
            written = caller.f_locals[_WRITTEN] = _Written(caller.f_code, {})
        written.marks[mark] = f"{getattr(target, '__name__', type(target).__name__)} (line {caller.f_lineno})"


def marks(hook: object) -> tuple[Mark, ...]:
    found = getattr(hook, HOOKS, ())
    return found if isinstance(found, tuple) else ()


def written_in(namespace: Mapping[str, Any]) -> Mapping[Mark, str]:
    """The marks that the body of a class or module has made."""
    return namespace[_WRITTEN].marks if _WRITTEN in namespace else {}
