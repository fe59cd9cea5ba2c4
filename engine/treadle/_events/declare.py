"""How an event is declared, and with it how the event fails closed."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar, dataclass_transform

from treadle._annotations import signature
from treadle._errors import SetupError
from treadle._events.results import Stop, Verdict

R_co = TypeVar("R_co", covariant=True)
T = TypeVar("T")


class Event(Generic[R_co]):
    """An optional base for events: `Event[Verdict]` tells a type checker what `api.emit` returns."""

    __slots__ = ()


@dataclass(frozen=True, kw_only=True)
class HookFailure:
    """A hook raised, spent its budget or gave a bad result, and no `catch` handler made up for it."""

    plugin: str
    hook: str
    error: str

    @property
    def reason(self) -> str:
        return f"The hook {self.hook} of the plugin {self.plugin} failed: {self.error}"


@dataclass(frozen=True, slots=True, kw_only=True)
class EventSpec:
    """All that dispatch knows of an event. `event` explains the fields."""

    name: str
    cls: type
    result: type
    default: Any
    """The result when nothing answers, which is None for a notice."""
    acts: bool
    fields: Mapping[str, object]
    """The type of each field and property."""
    fixed: tuple[str, ...]
    on_failure: Callable[[HookFailure], Any] | None
    veto: bool
    refusals: tuple[type[Exception], ...]

    @property
    def is_notice(self) -> bool:
        return self.default is None


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def event(
    name: str,
    *,
    result: type | None = None,
    acts: bool = False,
    fixed: bool | tuple[str, ...] = (),
    on_failure: Callable[[HookFailure], Any] | None = None,
    veto: bool | None = None,
    refusals: tuple[type[Exception], ...] = (),
) -> Callable[[type[T]], type[T]]:
    """Declare an event, making the class a frozen, keyword-only dataclass.

    With no `result` it is a notice. `acts` says that running it has an effect, so its result stands when a
    hook fails afterwards. Hooks cannot rewrite ids, nor the fields that `fixed` names; True is all.

    `on_failure` makes the result that stands in for a hook that has failed. Without it, a result that has
    `deny` denies, a `Stop` ends the turn, and any other raises `HookError` to whoever emitted the event.
    `veto` says that the result has `allows`, and that no hook may allow what the hooks beneath it did not.
    It is on for a `Verdict` and a `Stop`. `refusals` are errors that a hook raises on purpose: they are no
    failure, and reach whoever emitted the event.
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
        if on_failure is not None and default is None:
            raise SetupError(f"event {name!r}: a notice always goes on, so on_failure needs a result")
        if veto and not hasattr(default, "allows"):
            raise SetupError(f"event {name!r}: veto needs a result that has the property `allows`")
        kinds = {f.name: f.type for f in fields(cls)}  # type: ignore[arg-type]
        cls.__treadle_event__ = EventSpec(  # type: ignore[attr-defined]
            name=name,
            cls=cls,
            result=type(default),
            default=default,
            acts=acts,
            fields=kinds | _properties(cls),
            fixed=tuple(f for f in kinds if fixed is True or f.endswith("_id") or f in (fixed or ())),
            on_failure=on_failure or _usual_failure(default),
            veto=isinstance(default, Verdict | Stop) if veto is None else veto,
            refusals=refusals,
        )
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


def _usual_failure(default: Any) -> Callable[[HookFailure], Any] | None:
    if isinstance(default, Stop):
        return lambda failure: Stop(outcome="hook_failed", reason=failure.reason)
    if hasattr(default, "deny"):
        return lambda failure: type(default)(deny=failure.reason)
    return None
