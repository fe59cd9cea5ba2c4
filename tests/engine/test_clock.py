import asyncio
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from support import records, until
from support.engines import engine_in
from treadle import _clock
from treadle.testing import FakeClock

HOUR, DAY = 3600, 86400


async def firings(folder, start, seconds, expr, tz="UTC", show="%a %d %H:%M"):
    clock, fired = FakeClock(datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(tz))), []

    async def note():
        fired.append(clock.now().astimezone(ZoneInfo(tz)).strftime(show))

    async with engine_in(folder, clock=clock) as engine:
        engine.api.clock.cron(expr, note, tz=tz)
        await clock.advance(seconds)
    return fired


@pytest.mark.parametrize(
    ("expr", "wanted"),
    [
        ("0 9 * * 1", "Mon 08, Mon 15"),
        ("0 9 * * 7", "Sun 07, Sun 14"),
        ("0 9 * * 0", "Sun 07, Sun 14"),
        ("0 9 13 * 5", "Fri 05, Fri 12, Sat 13"),
        ("0 9 * JUN fri-sun", "Fri 05, Sat 06, Sun 07, Fri 12, Sat 13, Sun 14"),
        ("0 9 */2 * 1", "Mon 15"),
        ("0 9 1-9/4,16 * *", "Fri 05, Tue 09"),
        ("@weekly", "Sun 07, Sun 14"),
    ],
)
async def test_cron_means_what_it_means_in_crontab(tmp_path, expr, wanted):
    assert ", ".join(await firings(tmp_path, "2026-06-02", 14 * DAY, expr, show="%a %d")) == wanted


@pytest.mark.parametrize(
    ("day", "expr", "wanted"),
    [
        ("2026-10-25", "30 2 * * *", ["02:30 CEST"]),
        ("2026-10-25", "30 * * * *", ["00:30 CEST", "01:30 CEST", "02:30 CEST", "02:30 CET"]),
        ("2026-03-29", "30 2 * * *", ["03:30 CEST"]),
        ("2026-03-29", "30 * * * *", ["00:30 CET", "01:30 CET", "03:30 CEST", "04:30 CEST"]),
    ],
)
async def test_cron_when_the_clocks_change(tmp_path, day, expr, wanted):
    assert await firings(tmp_path, day, 4 * HOUR, expr, "Europe/Berlin", "%H:%M %Z") == wanted


@pytest.mark.parametrize(
    ("expr", "tz", "message"),
    [
        ("* * * *", "UTC", "five fields"),
        ("60 * * * *", "UTC", "minute must be from 0 to 59"),
        ("*/0 * * * *", "UTC", "cannot read the minute"),
        ("0 17-9 * * *", "UTC", "runs backwards"),
        ("0 0 30 2 *", "UTC", "never comes"),
        ("* * * * *", "Berlin", "unknown time zone"),
    ],
)
async def test_a_bad_cron_is_refused_at_once(tmp_path, expr, tz, message):
    async with engine_in(tmp_path) as engine:
        with pytest.raises(ValueError, match=message):
            engine.api.clock.cron(expr, asyncio.sleep, 0, tz=tz)
        await engine.idle()


async def test_an_hourly_cron_fires_once_after_the_machine_slept(tmp_path, monkeypatch):
    class Sleepy(_clock.SystemClock):
        slept = 0

        def time(self):
            return datetime(2026, 1, 1, 0, 5, tzinfo=UTC).timestamp() + self.slept

    monkeypatch.setattr(_clock, "_LONGEST_WAIT", 0.01)
    clock, fired = Sleepy(), []

    async def note():
        fired.append(clock.now().hour)

    async with engine_in(tmp_path, clock=clock) as engine:
        engine.api.clock.cron("0 * * * *", note)
        clock.slept = 8 * HOUR
        await until(lambda: fired)
        await asyncio.sleep(0.1)
    assert fired == [8]


async def test_every_never_overlaps_and_outlives_a_crash(tmp_path):
    clock, starts = FakeClock(), []
    zero = clock.time()

    async def slow(api):
        starts.append(clock.time() - zero)
        await asyncio.wait_for(api.clock.sleep(25), 600)
        raise ValueError("boom")

    async with engine_in(tmp_path, clock=clock) as engine:
        timer = engine.api.clock.every(10, slow, engine.api)
        await clock.advance(75)
        timer.cancel()
        await clock.advance(HOUR)
    assert starts == [10, 40, 70]
    errors = records(tmp_path, "timer.error")
    assert [r["at"][11:] for r in errors] == ["00:00:35.000Z", "00:01:05.000Z", "00:01:35.000Z"]


async def test_advance_fires_in_order_and_waits_for_real_work(tmp_path):
    clock, fired = FakeClock(), []

    async def note(api, word):
        fired.append(((await api.process.run(["echo", word])).stdout.strip(), clock.now().second))

    async with engine_in(tmp_path, clock=clock) as engine:
        api = engine.api
        api.clock.after(7, note, api, "late")
        api.clock.after(3, note, api, "early")
        api.clock.after(5, note, api, "cancelled").cancel()
        await clock.advance(10)
        assert fired == [("early", 3), ("late", 7)]


async def test_only_after_timers_hold_idle(tmp_path):
    fired = []

    async def chain(api, left):
        fired.append(left)
        if left:
            api.clock.after(0.01, chain, api, left - 1)

    async with engine_in(tmp_path) as engine:
        engine.api.clock.every(HOUR, chain, engine.api, 0)
        engine.api.clock.cron("@yearly", chain, engine.api, 0)
        engine.api.clock.after(0.01, chain, engine.api, 2)
        await engine.idle()
        assert fired == [2, 1, 0]


async def test_callbacks_that_share_a_queue_take_turns_on_the_fake_clock(tmp_path):
    clock, fired = FakeClock(), []

    async def visit(api):
        async with api.queue("q", 1):
            await api.process.run(["true"])
            fired.append(clock.now().second)
            await api.clock.sleep(10)

    async with engine_in(tmp_path, clock=clock) as engine:
        for seconds in (1, 2, 3):
            engine.api.clock.after(seconds, visit, engine.api)
        await clock.advance(59)
    assert fired == [1, 11, 21]
