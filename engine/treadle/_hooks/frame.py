"""One call of one hook, and what happens when it fails.

The frame of a call is also the `next` that the hook is given, because a second object for each call would
slow every event. For the same reason, the path of a hook that passes its event on uses no helper.
"""

import asyncio
import sys
import traceback
from asyncio import current_task
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from math import inf
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from treadle._errors import HookError, describe, unwrap
from treadle._events.declare import EventSpec, HookFailure
from treadle._hooks.chain import Link, Next

if TYPE_CHECKING:
    from treadle._hooks.dispatcher import Dispatcher

ENDED = inf
"""What a frame has spent once its hook has ended. It is more than any budget, so one test covers both."""


class Emission:
    """Owns what all the hooks of one emitted event share."""

    __slots__ = ("core", "depth", "dispatcher", "failures", "loop", "origin", "spec")
    core: Callable[[Any], Awaitable[Any]] | None
    depth: int
    dispatcher: "Dispatcher"
    failures: list[HookFailure] | None
    loop: asyncio.AbstractEventLoop
    origin: str
    spec: EventSpec


class _Fault(NamedTuple):
    kind: Literal["raise", "timeout", "result"]
    error: BaseException


@dataclass(frozen=True, slots=True)
class _NoResult:
    """`next` raised this error, or has not come back."""

    error: BaseException | None


_NOT_CALLED = _NoResult(None)
_STILL_RUNNING = _NoResult(None)


class _NoDriver:
    cr_running = False


_NO_DRIVER = _NoDriver()
_TASKS_CAN_NEST = sys.version_info >= (3, 12)


def _driver_of(task: asyncio.Task[Any] | None) -> Any:
    """The task's own coroutine, whose `cr_running` says that the task is the current one.

    On Python 3.11 reading that is far quicker than `current_task`, which would add a seventh to the cost of
    each hook. Later versions have a quick `current_task`, and can start one task inside another.
    """
    coroutine = task and task.get_coro()
    return coroutine if type(coroutine) is CoroutineType and not _TASKS_CAN_NEST else _NO_DRIVER


class Frame(Next[Any, Any]):
    """Owns the state of one call of a hook. Calling it runs the hook beneath, in a new frame."""

    __slots__ = ("driver", "emission", "event", "from_beneath", "inner", "link", "spent", "task", "waits")

    link: Link
    emission: Emission
    event: Any
    task: asyncio.Task[Any] | None
    driver: Any
    """See `_driver_of`."""
    inner: "Frame | None"
    """The frame that runs beneath right now."""
    from_beneath: Any
    """What the last call of `next` returned, or a `_NoResult`."""
    waits: int
    """How many cores and api calls the hook waits for. While there are any, it spends no budget."""
    spent: float
    """The hook's own time in seconds, as the watchdog counts it, or `ENDED`."""

    @property
    def called(self) -> bool:
        return self.inner is not None or self.from_beneath is not _NOT_CALLED

    @property
    def origin(self) -> str:
        return self.emission.origin

    async def __call__(self, e: Any) -> Any:
        if self.spent or e is not self.event:
            self._admit(e)
        link = self.link.below
        try:
            while link is not None and link.matches is not None and not link.matches(e):
                link = link.below
            if link is not None and self.inner is None:
                frame = Frame()
                frame.link = link
                frame.emission = self.emission
                frame.event = e
                frame.inner = None
                frame.from_beneath = _NOT_CALLED
                frame.waits = frame.spent = 0
                if self.driver.cr_running:
                    frame.task = self.task
                    frame.driver = self.driver
                else:
                    frame.task = task = current_task(self.emission.loop)
                    frame.driver = _driver_of(task)
                # This comes last, because the watchdog's thread may look at any moment.
                self.inner = frame
                hook = link.fn
                try:
                    result = await hook(link.api, e, frame)
                except BaseException as error:
                    result = await self._recover(frame, frame._blame(error))
                else:
                    if frame.spent or result is not frame.from_beneath:
                        result = await self._accept(frame, result)
                finally:
                    frame.spent = ENDED
                    self.inner = None
            elif link is None and self.emission.core is None:
                result = self.emission.spec.default
            else:
                # This is the core, or a second call of `next` while the first still runs.
                if self.from_beneath is _NOT_CALLED:
                    self.from_beneath = _STILL_RUNNING
                result = await self.emission.dispatcher.run_apart(self, link, e)
        except BaseException as error:
            self.from_beneath = _NoResult(error)
            raise
        self.from_beneath = result
        return result

    def _admit(self, e: Any) -> None:
        """Raise unless the hook may pass this event on."""
        link, spec = self.link, self.emission.spec
        if self.spent > link.budget:
            raise HookError(f"{link.plugin} called next after its hook had ended or spent its budget")
        if type(e) is not type(self.event):
            raise TypeError(f"next takes the {spec.cls.__name__} event, not {e!r}")
        for name in spec.fixed:
            if getattr(e, name) != getattr(self.event, name):
                raise TypeError(f"{name} cannot be rewritten on {spec.name}")
        if spec.is_notice and self.emission.core is None and e is not self.event and e != self.event:
            self.emission.dispatcher.tell(
                link.plugin,
                f"plugin {link.plugin}, hook {link.name}: {spec.name} is a notice, so rewriting it changes "
                "only what the hooks beneath see, and nothing that happens.",
            )

    async def _accept(self, frame: "Frame", result: Any) -> Any:
        """Judge what the hook beneath returned."""
        if fault := frame._fault_in(result):
            return await self._recover(frame, fault)
        if result is None:
            # A notice goes on if the hook did not call `next`, and so does a refusal that it swallowed.
            return await self._resume(frame, None)(frame.event)
        return result

    def _fault_in(self, result: Any) -> _Fault | None:
        if self.spent > self.link.budget:
            return self._blame(None)
        spec = self.emission.spec
        if not isinstance(result, spec.result):
            hint = ""
            if isinstance(result, Coroutine):
                result.close()
                hint = ": is an await missing?"
            expected = "None" if spec.is_notice else f"a {spec.result.__name__}"
            return _Fault("result", TypeError(f"returned {result!r:.100}, not {expected}{hint}"))
        if spec.veto and getattr(result, "allows", False) and not getattr(self.from_beneath, "allows", False):
            how = "what next did not allow" if self.called else "without calling next"
            return _Fault("result", TypeError(f"allowed {how}: return await next(e) to allow"))
        return None

    def _blame(self, error: BaseException | None) -> _Fault:
        """Name the fault. An `error` that is not this hook's doing is raised again instead."""
        is_cancelled = self.emission.dispatcher.watchdog.release(self)
        cause = unwrap(error) if error else None
        if error is not None:
            if isinstance(cause, KeyboardInterrupt | GeneratorExit):
                raise error
            if is_cancelled and not isinstance(error, Exception):
                raise error
            if isinstance(cause, self.emission.spec.refusals):
                raise cause
            came_up = isinstance(self.from_beneath, _NoResult) and cause is self.from_beneath.error
            if came_up and isinstance(cause, Exception):
                raise cause
        if cause is None or self.spent > self.link.budget:
            late = TimeoutError(f"spent its budget of {self.link.budget:g} s")
            return _Fault("timeout", late.with_traceback(cause.__traceback__ if cause else None))
        return _Fault("raise", cause)

    async def _recover(self, frame: "Frame", fault: _Fault) -> Any:
        """Decide the event after the hook beneath has failed, by the table in `Next`."""
        link, spec, error = frame.link, self.emission.spec, fault.error
        frame._record(link.name, fault)
        frame = self._resume(frame, error)
        unhandled: _Fault | None = fault
        if link.catch is not None:
            try:
                result = await link.catch(link.api, frame.event, frame)
            except BaseException as second:
                unhandled = frame._blame(second)
            else:
                unhandled = frame._fault_in(result)
            if unhandled is not None:
                frame._record(f"{link.name} (catch)", unhandled)
            elif result is not None:
                frame.spent = ENDED
                return result
            frame = self._resume(frame, error)
        failure = HookFailure(plugin=link.plugin, hook=link.name, error=describe(error))
        if unhandled is not None and self.emission.failures is not None:
            self.emission.failures.append(failure)
        has_acted = spec.acts and not isinstance(frame.from_beneath, _NoResult)
        if spec.is_notice or has_acted:
            return await frame(frame.event)
        if spec.on_failure is None:
            raise HookError(failure.reason) from error
        return spec.on_failure(failure)

    def _resume(self, frame: "Frame", error: BaseException | None) -> "Frame":
        """End `frame`, and go on from its place with a fresh budget."""
        replay = _Replay.idle(frame.emission, frame.link, frame.event)
        replay.task = frame.task
        replay.from_beneath = frame.from_beneath
        if frame.called and not replay.called:
            replay.from_beneath = _STILL_RUNNING
        replay.error = error
        frame.spent = ENDED
        self.inner = replay
        return replay

    @classmethod
    def idle(cls, emission: Emission, link: Link, e: Any) -> Self:
        """A frame in which no hook runs. Calling it runs the hooks below `link`."""
        frame = cls()
        frame.link = link
        frame.emission = emission
        frame.event = e
        frame.task = None
        frame.driver = _NO_DRIVER
        frame.inner = None
        frame.from_beneath = _NOT_CALLED
        frame.waits = frame.spent = 0
        return frame

    def _record(self, hook: str, fault: _Fault) -> None:
        fields = {"agentId": self.event.agent_id} if hasattr(self.event, "agent_id") else {}
        self.emission.dispatcher.observe(
            "hook.error",
            source=self.link.plugin,
            hook=hook,
            event=self.emission.spec.name,
            kind=fault.kind,
            error=describe(fault.error),
            traceback="".join(traceback.format_exception(fault.error)),
            **fields,
        )


class _Replay(Frame):
    """A `next` that runs what is beneath at most once."""

    async def __call__(self, e: Any) -> Any:
        if not self.called:
            return await super().__call__(e)
        if not isinstance(self.from_beneath, _NoResult):
            return self.from_beneath
        if isinstance(self.from_beneath.error, Exception):
            raise self.from_beneath.error
        if not self.emission.spec.is_notice:
            raise HookError("next was cut short, and cannot run twice")
        return None
