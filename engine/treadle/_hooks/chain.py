"""A chain: one event's hooks, each linked to the one beneath it, and the `Next` that a hook is given."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from treadle._events.declare import HookFailure as HookFailure

E = TypeVar("E")
R = TypeVar("R")


class Next(Generic[E, R]):
    """Everything beneath a hook. `await next(e)` runs it.

    A hook fails when it raises, returns the wrong type, spends its budget, or allows what `next` did not.
    An error that comes up from `next` is not the hook's failure. After a failure, the first row that fits
    decides the event:

    | Case                                           | Result                                        |
    |------------------------------------------------|-----------------------------------------------|
    | The hook has a `catch` handler that works      | What the handler returns                      |
    | The event is a notice                          | It goes on to the hooks beneath               |
    | The event `acts`, and `next` has returned      | What `next` returned                          |
    | The event declares `on_failure`                | What that makes of the failure                |
    | The result has `deny`                          | A denial that names the plugin                |
    | The result is a `Stop`                         | The turn ends as `hook_failed`                |
    | Any other                                      | Whoever emitted the event gets a `HookError`  |
    """

    __slots__ = ()

    error: BaseException | None = None
    """In a `catch` handler, the failure."""

    @property
    def called(self) -> bool:
        """Whether it has been called."""
        raise NotImplementedError

    @property
    def origin(self) -> str:
        """The plugin that caused the event, or "engine"."""
        raise NotImplementedError

    async def __call__(self, e: E) -> R:
        raise NotImplementedError


async def skip(api: Any, e: E, next: Next[E, R]) -> R:
    """The `catch` handler for observers: the event goes on as if the hook were not there."""
    return await next(e)


HookFunction = Callable[[Any, Any, Next[Any, Any]], Awaitable[Any]]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Link:
    """One hook in one event's chain. A chain's top is a link that is no hook, and only has others below."""

    plugin: str = ""
    name: str = ""
    fn: HookFunction = skip
    api: object = None
    catch: HookFunction | None = None
    budget: float = 0
    matches: Callable[[Any], bool] | None = None
    below: "Link | None"


def without(top: Link, skipped: Link) -> Link:
    """The chain below `top`, less one hook."""
    if top.below is None:
        return top
    rest = without(top.below, skipped)
    below = rest.below if (rest.plugin, rest.name) == (skipped.plugin, skipped.name) else rest
    return top if below is top.below else replace(top, below=below)


def among(top: Link, plugins: Collection[str]) -> Link:
    """The chain below `top`, with the hooks of these plugins alone."""
    below = top.below
    while below is not None and below.plugin not in plugins:
        below = below.below
    return replace(top, below=below and among(below, plugins))
