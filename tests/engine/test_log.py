import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import records
from support.engines import engine_in, one_turn
from treadle._log import Log
from treadle.testing import Call


def strict_lines(path):
    def refuse(constant):
        raise ValueError(constant)

    return [json.loads(line.decode(), parse_constant=refuse) for line in path.read_bytes().split(b"\n")[:-1]]


class Hostile:
    def __repr__(self):
        raise RuntimeError("no")


@dataclass
class Point:
    where: Path


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        ("x\ud83d", "x\\ud83d"),
        (2**70, 2**70),
        (float("nan"), None),
        (b"\xff", "\\xff"),
        (Path("/a"), "/a"),
        ({3}, [3]),
        ({1: 2}, {"1": 2}),
        (Point(Path("b")), {"where": "b"}),
        (LOOP, ["[nested too deeply]"]),
        pytest.param(Hostile(), "[a Hostile that cannot be shown]", id="hostile"),
    ],
)
async def test_no_value_makes_observe_raise(tmp_path, value, wanted):
    async with engine_in(tmp_path) as engine:
        engine.api.observe("odd", value=value, at="mine", check=1)
        record = strict_lines(tmp_path / "log.jsonl")[-1]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", record.pop("at"))
    assert list(record.items()) == [
        ("plugin", "engine"),
        ("check", "odd"),
        ("value", wanted),
        ("at_", "mine"),
        ("check_", 1),
    ]


LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.binary(),
    st.text(st.characters()),
    st.datetimes(),
    st.decimals(),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(st.characters()) | st.integers(), inner)
    ),
)


def test_any_value_gives_one_line_that_the_reader_takes(tmp_path, capsys):
    log, written = Log(tmp_path / "log.jsonl", lambda: 0, None), []

    @settings(
        max_examples=200,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(VALUES)
    def write(value):
        log.write("p", "any", {"n": len(written), "value": value})
        written.append(value)

    write()
    log.close()
    assert [r["n"] for r in strict_lines(tmp_path / "log.jsonl")] == list(range(len(written)))
    shown = subprocess.run([sys.executable, "-m", "treadle", "log", tmp_path, "--json"], capture_output=True)
    assert (shown.stdout.count(b"\n"), shown.stderr) == (len(written), b"")


async def test_a_new_run_starts_on_its_own_line_after_a_torn_one(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"at":"2026')
    async with engine_in(tmp_path):
        torn, first, _ = (tmp_path / "log.jsonl").read_text().split("\n")
    assert (torn, json.loads(first)["check"]) == ('{"at":"2026', "engine.start")


async def test_secrets_are_masked_wherever_they_stand(tmp_path):
    secret = 'hunter"2\nsecret'

    def script(prompt):
        yield Call("Write", file_path="f", content="x" * 1990 + secret + "y" * 9000)  # across the cut

    async with engine_in(tmp_path, model=script) as engine:
        engine.api.redact(secret)
        engine.api.observe("one", deep={secret: [f"a {secret} b", secret.encode(), Path(secret)]})
        await engine.api.agent.wait((await engine.api.agent.spawn(secret)).id)
        engine.api.redact(re.compile(r"tok-\d+"))
        engine.api.observe("two", text="tok-123 stays out")
    assert "hunter" not in (tmp_path / "log.jsonl").read_text()
    assert records(tmp_path, "two")[0]["text"] == "[redacted] stays out"
    assert "[cut 7000 characters]" in records(tmp_path, "tool.call")[0]["input"]["content"]


async def test_a_full_disk_is_reported_once_and_the_turn_ends_truly(tmp_path, capsys):
    (tmp_path / "log.jsonl").symlink_to("/dev/full")
    assert (await one_turn(tmp_path)).outcome == "done"
    assert capsys.readouterr().err.count("No space left on device") == 1


SQUEEZED = """
import resource, sys, time
from pathlib import Path
from treadle._log import Log
log = Log(Path(sys.argv[1]), time.time, None)
roomy = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (20, roomy[1]))
log.write("p", "cut", {})
resource.setrlimit(resource.RLIMIT_FSIZE, roomy)
log.write("p", "whole", {})
"""


def test_a_record_that_fits_only_in_part_is_reported_and_spoils_no_other(tmp_path):
    done = subprocess.run([sys.executable, "-c", SQUEEZED, tmp_path / "log"], capture_output=True, text=True)
    assert "only part of a record" in done.stderr
    torn, whole = (tmp_path / "log").read_text().splitlines()
    assert (len(torn), json.loads(whole)["check"]) == (20, "whole")


WRITER = """
import sys, time
from pathlib import Path
from treadle._log import Log
log = Log(Path(sys.argv[1]), time.time, None)
print(flush=True), sys.stdin.read()
for n in range(1000):
    log.write(sys.argv[2], "line", {"n": n, "pad": "x" * (n * 17)})
"""


def test_eight_processes_lose_and_tear_nothing(tmp_path):
    argv = [sys.executable, "-c", WRITER, tmp_path / "log.jsonl"]
    writers = [
        subprocess.Popen([*argv, str(n)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) for n in range(8)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait() == 0
    lines = records(tmp_path)
    for n in range(8):
        assert [r["n"] for r in lines if r["plugin"] == str(n)] == list(range(1000))
