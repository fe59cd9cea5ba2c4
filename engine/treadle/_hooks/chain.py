"""The chain: one hook runs, and what happens when it fails.

Every call of a hook gets a `Next`, which is also the record of that call. Calling it runs the hook beneath.
The path of a hook that passes its event on is kept free of helpers, because it is the hot one.
"""

import asyncio
import sys
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from treadle._errors import HookError, SetupError, describe, unwrap
from treadle._events.declare import EventSpec
from treadle._events.events import SessionStart
from treadle._events.results import Stop, Verdict

if TYPE_CHECKING:
    from treadle._hooks.dispatcher import Dispatcher

# Python 3.11's current_task is a slow wrapper around this lookup: a fifth of a hook's whole cost.
_current_task: Callable[[asyncio.AbstractEventLoop], asyncio.Task[Any] | None] = (
    asyncio.current_task if sys.version_info >= (3, 12) else vars(asyncio.tasks)["_current_tasks"].get
)

E = TypeVar("E")
R = TypeVar("R")
HookFunction = Callable[[Any, Any, "Next[Any, Any]"], Awaitable[Any]]


@dataclass(frozen=True, slots=True, eq=False)
class Link:
    """One hook in one event's chain."""

    plugin: str
    name: str
    fn: HookFunction
    api: object
    catch: HookFunction | None
    budget: float
    matches: Callable[[Any], bool] | None
    below: "Link | None"


@dataclass(frozen=True, kw_only=True)
class HookFailure:
    """A hook raised, spent its budget or gave a bad result, and no `catch` handler made up for it."""

    plugin: str
    hook: str
    error: str


class Run:
    """What all the hooks of one emitted event share."""

    __slots__ = ("core", "depth", "dispatcher", "failures", "loop", "origin", "spec")
    core: Callable[[Any], Awaitable[Any]] | None
    depth: int
    dispatcher: "Dispatcher"
    failures: list[HookFailure] | None
    loop: asyncio.AbstractEventLoop
    origin: str
    spec: EventSpec


@dataclass(frozen=True, slots=True)
class _Raised:
    error: BaseException | None


_NOTHING = _Raised(None)


class Next(Generic[E, R]):
    """Everything beneath a hook. `await next(e)` runs it."""

    __slots__ = (
        "_away",
        "_event",
        "_inner",
        "_link",
        "_result",
        "_run",
        "_spent",
        "_task",
        "called",
    )
    called: bool
    """Whether it has been called."""
    error: BaseException | None = None
    """In a `catch` handler, the failure."""

    _link: Link
    _run: Run
    _event: E
    _task: asyncio.Task[Any] | None
    _inner: "Next[E, R] | None"  # the hook that runs beneath right now
    _result: Any  # what came from beneath: a result, or a _Raised
    _away: int  # how many cores and api calls it waits for, which costs no budget
    _spent: float  # the watchdog's count of its own time; infinite once it has ended

    @property
    def origin(self) -> str:
        """The plugin that caused the event, or "engine"."""
        return self._run.origin

    async def __call__(self, e: E) -> R:
        if self.called or self._spent or e is not self._event:
            self._admit(e)
        self.called = True
        link = self._link.below
        result: R
        try:
            while link is not None and link.matches is not None and not link.matches(e):
                link = link.below
            if link is None and self._run.core is None:
                result = self._run.spec.default
            elif link is None or self._inner is not None:  # the core, or a second call beside the first
                result = await self._run.dispatcher.aside(self, link, e)
            else:
                call: Next[E, R] = Next()
                call._link = link
                call._run = run = self._run
                call._event = e
                call._task = _current_task(run.loop)
                call._inner = None
                call._result = _NOTHING
                call._away = call._spent = call.called = False
                self._inner = call  # last, because the watchdog's thread may look at any moment
                hook = link.fn
                try:
                    result = await hook(link.api, e, call)
                except BaseException as error:
                    result = await self._recover(call, call._blame(error))
                else:
                    if call._spent or result is not call._result:
                        result = await self._accept(call, result)
                finally:
                    call._spent = inf
                    self._inner = None
        except BaseException as error:
            self._result = _Raised(error)
            raise
        self._result = result
        return result

    def _admit(self, e: E) -> None:
        spec = self._run.spec
        if self._spent > self._link.budget:
            raise HookError(f"{self._link.plugin} called next after its hook had ended or spent its budget")
        if type(e) is not type(self._event):
            raise TypeError(f"next takes the {spec.cls.__name__} event, not {e!r}")
        for name in spec.fixed:
            if getattr(e, name) != getattr(self._event, name):
                raise TypeError(f"{name} cannot be rewritten on {spec.name}")

    async def _accept(self, call: "Next[E, R]", result: R) -> R:
        """Judge what the hook beneath returned."""
        if failure := call._fault(result):
            return await self._recover(call, failure)
        if result is None:  # a notice goes on, and so does a refusal to start
            return await self._resume(call, None)(call._event)
        return result

    def _fault(self, result: object) -> tuple[str, BaseException] | None:
        if self._spent > self._link.budget:
            return self._blame(None)
        expected = self._run.spec.result
        if not isinstance(result, expected):
            hint = ""
            if isinstance(result, Coroutine):
                result.close()
                hint = ": is an await missing?"
            name = "None" if expected is type(None) else f"a {expected.__name__}"
            return "result", TypeError(f"returned {result!r:.100}, not {name}{hint}")
        if (
            isinstance(result, Verdict | Stop)
            and result.allows
            and not getattr(self._result, "allows", False)
        ):
            how = "what next did not allow" if self.called else "without calling next"
            return "result", TypeError(f"allowed {how}: return await next(e) to allow")
        return None

    def _blame(self, error: BaseException | None) -> tuple[str, BaseException]:
        """The kind of failure and its cause. Raises `error` if that is not this hook's doing."""
        cancelled = self._run.dispatcher.watchdog.release(self)
        cause = unwrap(error) if error else None
        if error is not None:
            if isinstance(cause, KeyboardInterrupt | GeneratorExit):
                raise error
            if cancelled and not isinstance(error, Exception):
                raise error
            if isinstance(cause, SetupError) and isinstance(self._event, SessionStart):
                raise cause
            if (
                isinstance(self._result, _Raised)
                and cause is self._result.error
                and isinstance(cause, Exception)
            ):
                raise cause
        if cause is None or self._spent > self._link.budget:
            late = TimeoutError(f"spent its budget of {self._link.budget:g} s")
            return "timeout", late.with_traceback(cause.__traceback__ if cause else None)
        return "raise", cause

    async def _recover(self, call: "Next[E, R]", failure: tuple[str, BaseException]) -> R:
        """Decide the event after the hook beneath has failed."""
        link, spec, error = call._link, self._run.spec, failure[1]
        call._record(link.name, *failure)
        call = self._resume(call, error)
        fault: tuple[str, BaseException] | None = failure
        if link.catch is not None:
            try:
                result: R = await link.catch(link.api, call._event, call)
            except BaseException as second:
                fault = call._blame(second)
            else:
                fault = call._fault(result)
            if fault is not None:
                call._record(f"{link.name} (catch)", *fault)
            elif result is not None:
                call._spent = inf
                return result
            call = self._resume(call, error)
        if fault is not None and self._run.failures is not None:
            self._run.failures.append(HookFailure(plugin=link.plugin, hook=link.name, error=describe(error)))
        if spec.default is None or (spec.acts and not isinstance(call._result, _Raised)):
            return await call(call._event)
        reason = f"The hook {link.name} of the plugin {link.plugin} failed: {describe(error)}"
        closed: Any
        if isinstance(spec.default, Stop):
            closed = Stop(outcome="hook_failed", reason=reason)
        elif hasattr(spec.default, "deny"):
            closed = spec.result(deny=reason)
        else:
            raise HookError(reason) from error
        return closed  # type: ignore[no-any-return]

    def _resume(self, call: "Next[E, R]", error: BaseException | None) -> "Next[E, R]":
        """End `call`, and go on from its place with a fresh budget."""
        replay: _Replay[E, R] = _Replay()
        for name in Next.__slots__:
            setattr(replay, name, getattr(call, name))
        replay.error, replay._inner, replay._away, replay._spent = error, None, 0, 0
        call._spent, self._inner = inf, replay
        return replay

    def _record(self, hook: str, kind: str, error: BaseException) -> None:
        fields = {"agentId": self._event.agent_id} if hasattr(self._event, "agent_id") else {}
        self._run.dispatcher.observe(
            "hook.error",
            source=self._link.plugin,
            hook=hook,
            event=self._run.spec.name,
            kind=kind,
            error=describe(error),
            traceback="".join(traceback.format_exception(error)),
            **fields,
        )


class _Replay(Next[E, R]):
    """A `next` that runs what is beneath at most once."""

    async def __call__(self, e: E) -> R:
        if not self.called:
            return await super().__call__(e)
        if not isinstance(self._result, _Raised):
            return self._result  # type: ignore[no-any-return]
        if isinstance(self._result.error, Exception):
            raise self._result.error
        if self._run.spec.default is not None:
            raise HookError("next was cut short, and cannot run twice")
        return None  # type: ignore[return-value]


async def skip(api: Any, e: E, next: Next[E, R]) -> R:
    """The `catch` handler for observers: the event goes on as if the hook were not there."""
    return await next(e)
