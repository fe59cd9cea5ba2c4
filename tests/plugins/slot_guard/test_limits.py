"""The guard's limits. test_tables.py tries each on an agent's own commands."""

import os

import pytest

from support import need, until
from support.guarded import bash
from support.limit_rows import CROWD, HOG, LIMITS, fill
from support.processes import Sleeper, running_container
from treadle import SetupError, on
from treadle.backends import Claude
from treadle.testing import Call, Say
from treadle_plugins import Container, Gate, GateRun, SlotGuard

RUNAWAYS = {
    "max_file_size": "yes | head -c 8M > debug.log",
    "max_memory": HOG,
    "max_processes": CROWD,
    "max_disk": fill("many"),
}


class Seen:
    @on("process.run")
    async def note(self, api, e, next):
        self.sandbox = e.sandbox
        return await next(e)


async def sandbox_of(yard, **options):
    seen = Seen()
    async with yard.engine(SlotGuard(sandbox="none", **options), seen) as engine:
        await engine.api.process.run(["true"], slot=yard.slot)
    return seen.sandbox


async def test_every_limit_is_on_by_default(yard):
    sandbox = await sandbox_of(yard)
    assert (sandbox.max_file_size, sandbox.max_disk, sandbox.max_processes) == (16 << 30, 100 << 30, 8192)
    assert 0.79 < sandbox.max_memory / os.sysconf("SC_PHYS_PAGES") / os.sysconf("SC_PAGE_SIZE") <= 0.8


async def test_zero_turns_a_limit_off(yard):
    sandbox = await sandbox_of(yard, **dict.fromkeys(LIMITS, 0))
    assert [getattr(sandbox, name) for name in LIMITS] == [None] * 4


@pytest.mark.parametrize(("given", "size"), [("1.5 GiB", 3 << 29), ("2gb", 2 * 10**9), (1 << 30, 1 << 30)])
async def test_a_size_is_taken_as_people_type_it(yard, given, size):
    assert (await sandbox_of(yard, max_disk=given)).max_disk == size


@pytest.mark.parametrize(
    "options",
    [
        {"max_memory": 8},
        {"max_memory": 8192},
        {"max_disk": "20480"},
        {"max_memory": "plenty"},
        {"max_disk": "-1 GiB"},
        {"max_disk": False},
        {"max_file_size": "99999 PiB"},
        {"max_processes": -1},
    ],
)
async def test_a_limit_that_means_nothing_stops_the_start(yard, options):
    with pytest.raises(SetupError, match=next(iter(options))):
        await sandbox_of(yard, **options)


@pytest.mark.parametrize("option", RUNAWAYS)
async def test_a_gate_that_goes_over_a_limit_fails_and_names_the_option(yard, option):
    async with yard.engine(SlotGuard(**LIMITS), Gate(commands=[RUNAWAYS[option]])) as engine:
        gate = await engine.api.emit(GateRun(slot=yard.slot))
    assert (gate.result, gate.timed_out) == ("fail", False)
    assert f"`{option}`" in gate.output.splitlines()[-1]


async def test_short_commands_add_up_to_the_slots_limit(yard):
    async with yard.engine(SlotGuard(max_disk="5 MiB")) as engine:
        seen = await yard.play(engine, *(bash(f"head -c 2M /dev/zero > {n}") for n in range(3)))
    assert ["`max_disk`" in text for text in seen] == [False, False, True]


async def test_a_full_slot_stops_no_command_in_another(yard):
    async with yard.engine(SlotGuard(**LIMITS)) as engine:
        slots = {yard.slot: fill("many"), yard.other: "head -c 2M /dev/zero > f"}
        done = [await engine.api.process.run(["sh", "-c", text], slot=slot) for slot, text in slots.items()]
    assert [one.exit_code == 0 for one in done] == [False, True]


async def test_the_agent_hears_of_a_background_command_with_its_next_result(yard):
    sleeper, seen = Sleeper(), []

    def script(prompt):
        yield Call(
            "Bash", command=f"{sleeper} & until [ -e go ]; do sleep 0.05; done; {HOG}", run_in_background=True
        )
        while "Limit" not in "".join(seen) and len(seen) < 300:
            seen.append((yield bash("touch go; sleep 0.3")))
        yield Say("Done.")

    async with yard.engine(SlotGuard(**LIMITS)) as engine:
        agent = await engine.api.agent.spawn("Work.", model=script, slot=yard.slot)
        await engine.api.agent.wait(agent.id)
        await until(lambda: not sleeper.count())
    assert "`max_memory`" in seen[-1] and ".output" in seen[-1]


async def test_claude_code_outlives_its_own_command_and_reads_the_limit(yard):
    guard = SlotGuard(max_file_size="8 MiB", max_disk="40 MiB")
    many = "for n in 1 2 3 4 5 6; do head -c 7M /dev/zero > $n; done; sleep 100"
    calls = map(bash, ["yes | head -c 9M > log", many, "rm ? log; echo still here"])
    async with yard.engine(guard, backend=Claude(), model=lambda prompt: iter(())) as engine:
        large, filled, after = await yard.play(engine, *calls)
    assert ("`max_file_size`" in large, "`max_disk`" in filled, "still here" in after) == (True,) * 3


@pytest.fixture(scope="module")
def contained(tmp_path_factory):
    need("podman")
    top = tmp_path_factory.mktemp("contained")
    with running_container(f"{top}:{top}") as name:
        yield top, Container(name, "podman", {top: top})


@pytest.mark.parametrize("option", ["max_file_size", "max_disk"])
async def test_a_container_is_held_to_the_limits_on_files(yard, contained, option):
    top, container = contained
    (slot := top / option).mkdir()
    async with yard.engine(SlotGuard(**{option: LIMITS[option]}), container) as engine:
        done = await engine.api.process.run(["sh", "-c", f"{RUNAWAYS[option]} && sleep 100"], slot=slot)
    assert done.exit_code and f"`{option}`" in done.stderr
    assert max(file.stat().st_size for file in slot.rglob("*")) <= 2 << 20


@pytest.mark.parametrize(("option", "flag"), [("max_memory", "--memory"), ("max_processes", "--pids-limit")])
async def test_a_limit_that_a_container_would_ignore_stops_the_start(yard, contained, option, flag):
    with pytest.raises(SetupError, match=f"`{option}` cannot be enforced.*{flag}"):
        async with yard.engine(SlotGuard(**{option: LIMITS[option]}), contained[1]):
            pass
