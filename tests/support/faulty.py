"""Hooks that fail in each way, and events to try them on."""

import asyncio
import sys

from support import records
from support.engines import engine_in, hook
from treadle import Verdict, event


@event("door.open", result=Verdict)
class Door:
    door_id: str = "front"
    who: str = "cat"


@event("bell.rung")
class Bell:
    pass


async def raises(api, e, next):
    raise ValueError("boom")


async def exits(api, e, next):
    sys.exit(2)


async def hangs(api, e, next):
    await asyncio.sleep(600)


async def returns_42(api, e, next):
    return 42


async def forgets_await(api, e, next):
    return next(e)


FAULTS = [
    (raises, "raise"),
    (exits, "raise"),
    (hangs, "timeout"),
    (returns_42, "result"),
    (forgets_await, "result"),
]


def faulty(fn, pattern, **options):
    async def guard(api, e, next):
        return await fn(api, e, next)

    return hook(pattern, "faulty", budget=0.05 if fn is hangs else 10, **options)(guard)


async def emit(folder, e, *plugins, core=None):
    async with engine_in(folder, *plugins) as engine:
        return await engine.api.emit(e, core)


def kinds(folder):
    return [(r["source"], r["kind"]) for r in records(folder, "hook.error")]
