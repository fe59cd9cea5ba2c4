"""How an event is declared."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar, dataclass_transform

from treadle._annotations import signature
from treadle._errors import SetupError

R_co = TypeVar("R_co", covariant=True)
T = TypeVar("T")


class Event(Generic[R_co]):
    """An optional base for events: `Event[Verdict]` tells a type checker what `api.emit` returns."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class EventSpec:
    name: str
    cls: type
    result: type  # NoneType for a notice
    default: Any
    acts: bool
    fields: Mapping[str, object]
    """Each one's type."""
    fixed: tuple[str, ...]


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def event(
    name: str, *, result: type | None = None, acts: bool = False, fixed: bool | tuple[str, ...] = ()
) -> Callable[[type[T]], type[T]]:
    """Declare an event, making the class a frozen, keyword-only dataclass.

    With no `result` it is a notice. `acts` says that running it has an effect, so its result stands when a
    hook fails afterwards. Hooks cannot rewrite ids, nor the fields that `fixed` names; True is all.
    """

    def declare(cls: type[T]) -> type[T]:
        if "__dataclass_params__" not in vars(cls):
            cls = dataclass(frozen=True, kw_only=True)(cls)
        elif not vars(cls)["__dataclass_params__"].frozen:
            raise SetupError(f"event {name!r}: {cls.__name__} must be @dataclass(frozen=True, kw_only=True)")
        try:
            default = result() if result else None
        except TypeError as error:
            raise SetupError(f"event {name!r}: every field of its result needs a default ({error})") from None
        kinds = {f.name: f.type for f in fields(cls)}  # type: ignore[arg-type]
        kept = tuple(f for f in kinds if fixed is True or f.endswith("_id") or f in (fixed or ()))
        kinds |= _properties(cls)
        cls.__treadle_event__ = EventSpec(name, cls, type(default), default, acts, kinds, kept)  # type: ignore[attr-defined]
        return cls

    return declare


def _properties(cls: type) -> dict[str, object]:
    """A matcher may name a property as it names a field."""
    found = inspect.getmembers_static(cls, lambda member: isinstance(member, property))
    return {name: signature(member.fget).return_annotation for name, member in found}


def spec_of(cls: object) -> EventSpec:
    spec = getattr(cls, "__treadle_event__", None)
    if not isinstance(spec, EventSpec):
        raise SetupError(f"{cls!r} is not an event: declare it with @event(name, result=...)")
    return spec
