import re
from pathlib import Path

import pytest

from support import records
from support.engines import engine_in, hook, one_turn, writes
from treadle import Engine, SetupError, ToolCheck, Verdict, event


def guard(path, pattern="tool.check", **match):
    @hook(pattern, path=path, **match)
    async def keeps(api, e, next):
        return Verdict(deny="kept")

    return keeps


def write(name, cwd, slot=None):
    return ToolCheck(agent_id="a", call_id="c", tool="Write", input={"file_path": name}, cwd=cwd, slot=slot)


@pytest.fixture
def slot(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    slot = tmp_path / "slot [1]"
    for folder in ("tests", "src", "real"):
        (slot / folder).mkdir(parents=True)
    (slot / "alias").symlink_to("tests")
    (slot / "linked").symlink_to("real")
    return slot


@pytest.mark.parametrize(
    ("glob", "kept", "free"),
    [
        (
            "tests/**",
            ["tests/a", "tests/x/.y", "./src/../tests/a", "{slot}/tests/a", "alias/a", "tests", "tests/a\nb"],
            ["src/tests/a", "tests2/a", "../tests/a"],
        ),
        ("./tests/", ["tests/a"], ["src/tests/a"]),
        ("/tests/**", ["tests/a"], ["src/tests/a"]),
        (Path("tests/a"), ["tests/a"], ["tests/b"]),
        ("*.lock", ["a.lock", "src/x\ny/a.lock"], ["a.lock.txt", "../a.lock"]),
        ("src/*.py", ["src/a.py"], ["src/x/a.py"]),
        ("src/**/*.py", ["src/a.py", "src/x/y/a.py"], ["a.py"]),
        ("src/[id]/*.ts", ["src/[id]/a.ts", "src/i/a.ts"], ["src/x/a.ts"]),
        ("linked/**", ["linked/a", "real/a"], ["src/a"]),
        (("tests/**", ".env"), ["tests/a", "src/.env"], ["src/a"]),
        ("~/.ssh/**", ["~/.ssh/key", "../home/.ssh/key"], [".ssh/key"]),
        ("/**/*.pem", ["../a.pem", "a.pem"], ["../a"]),
        (re.compile("^tests/"), ["tests/a"], ["src/tests/a"]),
    ],
    ids=str,
)
async def test_a_glob_is_relative_to_the_slot(tmp_path, slot, glob, kept, free):
    async with engine_in(tmp_path, guard(glob)) as engine:
        calls = {name: write(name.format(slot=slot), slot, slot) for name in (*kept, *free)}
        assert [name for name, e in calls.items() if (await engine.api.emit(e)).deny] == kept


async def test_the_slot_counts_and_not_the_folder_that_the_agent_is_in(tmp_path, slot):
    async with engine_in(tmp_path, guard("tests/**")) as engine:
        assert (await engine.api.emit(write("../tests/a", slot / "src", slot))).deny
        assert (await engine.api.emit(write("tests/a", slot / "src", slot))).allows


@pytest.mark.parametrize(("name", "is_written"), [("tests/a", False), ("src/a", True)])
async def test_with_no_slot_an_agents_call_is_judged_from_its_folder(tmp_path, slot, name, is_written):
    await one_turn(tmp_path, guard("tests/**"), model=writes(name), cwd=slot)
    assert (slot / name).exists() is is_written


async def test_a_call_with_no_file_passes_a_glob_by(tmp_path):
    e = ToolCheck(agent_id="a", call_id="c", tool="Bash", input={"command": "ls"}, cwd=tmp_path)
    async with engine_in(tmp_path, guard("**")) as engine:
        assert (await engine.api.emit(e)).allows


def test_a_slip_in_a_glob_stops_the_start(tmp_path):
    slips = [
        *("", " tests/**", "tests\\**", "tests/**.py", "*.{js,ts}", "a/**, b/**", "a/** b/**", "a|b"),
        *("^tests/", r".*\.py", "!tests/**", "../tests/**", "$HOME/x", "tests/[ab", "Edit(tests)"),
        *(b"tests", 3, (), ("src/**", "tests\\a"), re.compile(b"tests")),
    ]
    for slip in slips:
        with pytest.raises(SetupError, match=r"hook keeps: .*path"):
            Engine([guard(slip)], run_dir=tmp_path)


def test_a_glob_on_a_tool_that_has_no_path_stops_the_start(tmp_path):
    with pytest.raises(SetupError, match="a call of Bash has no path"):
        Engine([guard("tests/**", tool=("Write", "Bash"))], run_dir=tmp_path)


async def test_a_folder_that_is_not_there_is_named_once(tmp_path, slot):
    async with engine_in(tmp_path, guard(("Test/**", "src/**", "*.lock"))) as engine:
        for name in ("tests/a", "tests/b"):
            await engine.api.emit(write(name, slot, slot))
    (note,) = records(tmp_path, "note")
    assert "path='Test/**' matches nothing yet" in note["text"] and "Did you mean 'tests'?" in note["text"]


async def test_the_path_of_another_event_is_still_compared_as_a_value(tmp_path):
    @event("page.open", result=Verdict)
    class Open:
        path: str

    async with engine_in(tmp_path, guard("/a|*", Open)) as engine:
        assert [(await engine.api.emit(Open(path=path))).deny for path in ("/a|*", "/a|b")] == ["kept", None]
