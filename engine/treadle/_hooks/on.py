"""`@on`, which marks a function as a hook."""

# The overloads for the engine's events are meant to shadow the general ones.
# mypy: disable-error-code="overload-overlap"

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

from treadle._events import events as ev
from treadle._events.results import Answer, Completed, Reminder, Sent, Shown, Stop, ToolResult, Verdict
from treadle._hooks.chain import Next
from treadle._hooks.marks import Mark, put

if TYPE_CHECKING:
    from treadle._engine.api import Api

E = TypeVar("E")
R = TypeVar("R")
S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Awaitable[Any]])
Catch = Callable[["Api", Any, Next[Any, Any]], Awaitable[Any]] | None
Function = Callable[["Api", E, Next[E, R]], Coroutine[Any, Any, R]]
Method = Callable[[S, "Api", E, Next[E, R]], Coroutine[Any, Any, R]]
Budget = float | None


class Hook(Protocol[E, R]):
    """A decorator for a hook on an event of type `E`, whose result is `R`."""

    @overload
    def __call__(self, hook: Method[S, E, R], /) -> Method[S, E, R]: ...
    @overload
    def __call__(self, hook: Function[E, R], /) -> Function[E, R]: ...


class HookOn(Protocol[E]):
    """The same, where only the event's type is known."""

    @overload
    def __call__(self, hook: Method[S, E, R], /) -> Method[S, E, R]: ...
    @overload
    def __call__(self, hook: Function[E, R], /) -> Function[E, R]: ...


# fmt: off
@overload
def on(pattern: Literal["session.start"] | type[ev.SessionStart], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.SessionStart, None]: ...
@overload
def on(pattern: Literal["session.end"] | type[ev.SessionEnd], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.SessionEnd, None]: ...
@overload
def on(pattern: Literal["session.send"] | type[ev.SessionSend], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.SessionSend, Sent]: ...
@overload
def on(pattern: Literal["agent.spawn"] | type[ev.AgentSpawn], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.AgentSpawn, Verdict]: ...
@overload
def on(pattern: Literal["turn.start"] | type[ev.TurnStart], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.TurnStart, None]: ...
@overload
def on(pattern: Literal["turn.step"] | type[ev.TurnStep], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.TurnStep, None]: ...
@overload
def on(pattern: Literal["tool.call"] | type[ev.ToolCall], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.ToolCall, ToolResult]: ...
@overload
def on(pattern: Literal["tool.check"] | type[ev.ToolCheck], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.ToolCheck, Verdict]: ...
@overload
def on(pattern: Literal["model.request"] | type[ev.ModelRequest], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.ModelRequest, ev.ModelReply]: ...
@overload
def on(pattern: Literal["model.read"] | type[ev.ModelRead], /, *, catch: Catch = ...,
       budget: float = ..., **match: object) -> Hook[ev.ModelRead, Shown]: ...
@overload
def on(pattern: Literal["agent.compact"] | type[ev.AgentCompact], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.AgentCompact, Reminder]: ...
@overload
def on(pattern: Literal["agent.stop"] | type[ev.AgentStop], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.AgentStop, Stop]: ...
@overload
def on(pattern: Literal["turn.complete"] | type[ev.TurnComplete], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.TurnComplete, None]: ...
@overload
def on(pattern: Literal["process.run"] | type[ev.ProcessRun], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.ProcessRun, Completed]: ...
@overload
def on(pattern: Literal["network.connect"] | type[ev.NetworkConnect], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.NetworkConnect, Verdict]: ...
@overload
def on(pattern: Literal["user.ask"] | type[ev.UserAsk], /, *, catch: Catch = ...,
       budget: Budget = ..., **match: object) -> Hook[ev.UserAsk, Answer]: ...
@overload
def on(pattern: type[E], /, *, catch: Catch = ..., budget: Budget = ..., **match: object) -> HookOn[E]: ...
@overload
def on(pattern: str, /, *, catch: Catch = ..., budget: Budget = ...,
       **match: object) -> Callable[[F], F]: ...
# fmt: on


def on(
    pattern: str | type,
    /,
    *,
    catch: Catch = None,
    budget: Budget = 10.0,
    tryfirst: object = False,
    trylast: object = False,
    **match: object,
) -> Any:
    """Make an async `(api, e, next)` a hook on an event, given by name, glob or class.

    `match` compares the event's fields with values, tuples of values or compiled regexes, and a call's
    `path` with globs. `budget` bounds the hook's own time, in seconds, and None lifts the bound.
    `catch(api, e, next)` decides after a failure. `tryfirst` nests the hook outside the others, and
    `trylast` inside them.
    """
    if not isinstance(pattern, str | type):
        raise TypeError('@on needs an event: write @on("tool.call")')

    def decorate(hook: F) -> F:
        mark = Mark(
            pattern=pattern,
            catch=catch,
            budget=budget,
            tryfirst=bool(tryfirst),
            trylast=bool(trylast),
            match=match,
        )
        put(mark, hook, getattr(inspect.currentframe(), "f_back", None))
        return hook

    return decorate
