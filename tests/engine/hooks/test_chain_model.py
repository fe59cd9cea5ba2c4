"""Random chains of well and badly behaved hooks, against a plain model of the rules."""

import asyncio
import random
from dataclasses import replace

import pytest

from support import records
from support.engines import engine_in, hook
from treadle import ToolResult, Verdict, event, skip

HABITS = ["pass", "rewrite", "deny", "allow", "raise", "raise-late", "junk", "hang", "hang-late"]


@event("model.decides", result=Verdict)
class Decides:
    trail: str = ""


@event("model.acts", result=ToolResult, acts=True)
class Acts:
    trail: str = ""


@event("model.notice")
class Notice:
    trail: str = ""


ALLOW = {Decides: Verdict, Acts: ToolResult, Notice: lambda deny=None: None}


def plugin(name, habit, skips, kind):
    async def behave(api, e, next):
        if habit in ("pass", "rewrite"):
            return await next(replace(e, trail=e.trail + name) if habit == "rewrite" else e)
        if habit in ("deny", "allow"):
            return ALLOW[kind](deny=name if habit == "deny" else None)
        if habit.endswith("late"):
            await next(e)
        if habit.startswith("hang"):
            await asyncio.sleep(600)
        if habit == "junk":
            return 42
        raise RuntimeError(name)

    return hook(kind, name, catch=skip if skips else None, budget=0.15 if "hang" in habit else 10)(behave)


def model(chain, kind, trail, cores, failures):
    """Who denies, or None. Fills in what reached the core and who failed."""
    if not chain:
        cores.append(trail)
        return None
    (name, habit, skips), rest = chain[0], chain[1:]
    if habit in ("pass", "rewrite"):
        return model(rest, kind, trail + name * (habit == "rewrite"), cores, failures)
    if habit in ("deny", "allow") and kind is Notice:
        return model(rest, kind, trail, cores, failures)
    if habit == "deny":
        return name
    if habit == "allow" and kind is Acts:
        return None
    if habit.endswith("late"):
        beneath = model(rest, kind, trail, cores, failures)
        failures.append(name)
        return beneath if skips or kind is not Decides else name
    failures.append(name)
    return model(rest, kind, trail, cores, failures) if skips or kind is Notice else name


async def agrees(folder, seed):
    rng = random.Random(seed)
    kind = rng.choice(list(ALLOW))
    chain = [
        (f"<{n}>", rng.choices(HABITS, [4, 4, 1, 1, 1, 2, 1, 1, 1])[0], rng.random() < 0.5)
        for n in range(rng.randint(1, 7))
    ]
    wanted_cores, wanted_failures, cores = [], [], []
    denier = model(chain, kind, "", wanted_cores, wanted_failures)

    async def core(e):
        cores.append(e.trail)
        return ALLOW[kind]()

    folder.mkdir()
    async with engine_in(folder, *(plugin(*link, kind) for link in chain)) as engine:
        result = await engine.api.emit(kind(), core)
    deny = getattr(result, "deny", None)
    assert deny is None if denier is None else denier in deny, (seed, chain)
    assert cores == wanted_cores, (seed, chain)
    assert [r["source"] for r in records(folder, "hook.error")] == wanted_failures, (seed, chain)


@pytest.mark.parametrize("batch", range(4))
async def test_random_chains_follow_the_rules(tmp_path, batch):
    await asyncio.gather(*(agrees(tmp_path / str(seed), seed) for seed in range(batch * 60, batch * 60 + 60)))
