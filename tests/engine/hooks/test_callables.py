"""Whatever `@on` accepts runs, or stops the start."""

import asyncio
import importlib
from dataclasses import dataclass, replace
from functools import partial, wraps
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from support import records, until
from support.engines import engine_in, hook
from support.faulty import Bell, Door, emit, faulty, raises
from treadle import Engine, HookError, SetupError, Verdict, load_plugin, on


class Denier:
    async def __call__(self, api, e, next):
        return Verdict(deny="shut")


async def deny_with(text, api, e, next):
    return Verdict(deny=text)


def passing_on(fn, keep=wraps):
    @keep(fn)
    async def wrapper(*args):
        return await fn(*args)

    return wrapper


def hiding(fn):
    return passing_on(fn, lambda fn: lambda wrapper: wrapper)


class AnObject:
    guard = on(Door)(Denier())


class APartial:
    guard = on(Door)(partial(deny_with, "shut"))


class APartialOfAMethod:
    def __init__(self):
        self.guard = on(Door)(partial(Denier().__call__))


class APartialOfAnObject:
    guard = on(Door)(partial(Denier()))


@dataclass(slots=True)
class InASlot:
    guard: object = None

    def __post_init__(self):
        self.guard = on(Door)(Denier())


class AboveStaticmethod:
    @on(Door)
    @staticmethod
    async def guard(api, e, next):
        return Verdict(deny="shut")


class AboveClassmethod:
    @on(Door)
    @classmethod
    async def guard(cls, api, e, next):
        return Verdict(deny="shut")


class BelowAWrapper:
    client = MagicMock()

    @passing_on
    @on(Door)
    async def guard(self, api, e, next):
        return Verdict(deny="shut")


@pytest.mark.parametrize(
    "cls",
    [
        *(AnObject, APartial, APartialOfAMethod, APartialOfAnObject, InASlot),
        *(AboveStaticmethod, AboveClassmethod, BelowAWrapper),
    ],
)
async def test_a_guard_of_any_shape_runs(tmp_path, cls):
    assert (await emit(tmp_path, Door(), cls())).deny == "shut"


async def test_a_catch_handler_may_be_an_object(tmp_path):
    assert (await emit(tmp_path, Door(), faulty(raises, Door, catch=Denier()))).deny == "shut"


class Hidden:
    @hiding
    @on(Door)
    async def guard(self, api, e, next): ...


class NamedTwice:
    @on(Door)
    async def guard(self, api, e, next): ...

    @on(Bell)
    async def guard(self, api, e, next): ...  # noqa: F811


class NotAsync:
    def __call__(self, api, e, next): ...


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Hidden(), r"plugin hidden: the hook guard \(line \d+\) would never run"),
        (NamedTwice(), r"the hook guard \(line \d+\) would never run"),
        (SimpleNamespace(guards=[on(Door)(Denier())]), "guards holds a hook that would never run"),
        (SimpleNamespace(guard=partial(on(Door)(Denier()))), "guard holds a hook"),
        (SimpleNamespace(guard=on(Door)(NotAsync())), "Make it async"),
        (SimpleNamespace(guard=on(Door)(partial(deny_with))), r"must take \(api, e, next\)"),
        (on(Door)(Denier()), "is not a plugin"),
    ],
)
def test_a_guard_that_would_not_run_stops_the_start(tmp_path, plugin, message):
    with pytest.raises(SetupError, match=message):
        Engine([plugin], run_dir=tmp_path)


@pytest.mark.parametrize("unfit", [Denier, Denier().__call__, property(print), "text"])
def test_what_cannot_be_a_hook_is_refused_at_once(unfit):
    with pytest.raises(TypeError, match="@on "):
        on(Door)(unfit)


ONE_HOOK = "from treadle import on\n@on('turn.start')\nasync def look(api, e, next): ...\n"


def test_a_module_that_names_two_hooks_alike_stops_the_start(tmp_path):
    (tmp_path / "twice.py").write_text(ONE_HOOK * 2)
    with pytest.raises(SetupError, match=r"look \(line 2\) would never run"):
        Engine([load_plugin("twice.py", cwd=tmp_path)], run_dir=tmp_path)


def test_a_module_that_is_reloaded_has_lost_nothing(tmp_path, monkeypatch):
    (tmp_path / "reloaded_plugin.py").write_text(ONE_HOOK)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.reload(importlib.import_module("reloaded_plugin"))
    assert [*Engine([module], run_dir=tmp_path)._plugins] == ["reloaded-plugin"]


async def test_a_hook_with_no_budget_can_wait_for_years(tmp_path):
    entered, answered = [], asyncio.Event()

    @hook(Door, budget=None)
    async def waits(api, e, next):
        entered.append(next)
        await answered.wait()
        return await next(e)

    async with engine_in(tmp_path, waits) as engine:
        emitting = asyncio.ensure_future(engine.api.emit(Door()))
        await until(lambda: entered)
        # The watchdog's thread is stopped, and the test samples in its place, a year at a time.
        watchdog = engine.api._hooks.watchdog
        watchdog.close()
        for _ in range(3):
            await asyncio.sleep(0)
            watchdog._sample(0, 365 * 86400, 0)
        assert entered[0].spent > 365 * 86400
        answered.set()
        assert await emitting == Verdict()
    with pytest.raises(HookError, match="after its hook had ended"):
        await entered[0](Door())


async def test_the_budget_of_a_hook_in_another_task_cancels_only_that_task(tmp_path):
    @hook(Door)
    async def forks(api, e, next):
        return await asyncio.shield(next(e))

    @hook(Door, budget=0.05)
    async def sleeps(api, e, next):
        await asyncio.Future()

    assert "plugin sleeps failed: TimeoutError" in (await emit(tmp_path, Door(), forks, sleeps)).deny


async def test_a_rewritten_notice_is_named_once(tmp_path, capsys):
    @hook("turn.*")
    async def rewrites(api, e, next):
        await next(replace(e, text="other") if type(e).__name__ == "TurnStart" else replace(e))

    async with engine_in(tmp_path, rewrites) as engine:
        for _ in range(2):
            await engine.api.agent.spawn("go")
        await engine.idle()
    (note,) = records(tmp_path, "note")
    assert "hook rewrites: turn.start is a notice" in note["text"]
    assert capsys.readouterr().err.count("is a notice") == 1
