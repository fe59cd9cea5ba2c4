import json
import os
import pty
import re
import subprocess
import sys
import tracemalloc
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from support import until
from support.logs import command, line, write_log
from treadle import Engine
from treadle._cli import records, summary
from treadle._cli.log import log
from treadle._cli.trace import Trace
from treadle.testing import Call, Say
from treadle_plugins import Gate

TREADLE = Path(sys.executable).with_name("treadle")
HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b31m\u202e\r[bold red]markup[/]\n00:00:00.000 turn.complete done"


def checks(*words):
    return [json.loads(text)["check"] for text in command("log", "--json", *words).out.splitlines()]


async def test_a_run_reads_as_what_happened(treadle):
    def script(prompt):
        yield Call("Bash", command="echo oops; exit 3")
        yield Say("Done.")
        yield Call("Write", file_path="ok", content="")
        yield Say("Mended.")

    await treadle.start(Gate(commands=["test -e ok"]))
    await treadle.run(script, prompt="Fix it.", slot=treadle.cwd, labels={"task": "build"})
    await treadle.stop()
    shown = command("log", treadle.run_dir)
    assert (shown.code, shown.err) == (0, "")
    story = [
        r"build  turn\.start +Fix it\.",
        r"tool\.call +Bash echo oops; exit 3",
        r"Bash failed, .*\| oops",
        r"gate-end +fail, .*exit 1: test -e ok",
        r"gate-end +pass",
        r"turn\.complete +done.*\| Mended\.",
        r"engine\.end +exit",
    ]
    assert re.search(".*".join(story), shown.out, re.DOTALL), shown.out
    assert "=" not in shown.out, "a record of the engine's fell back to NAME=VALUE"


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--agent a1", ["tool.call", "gate-end"]),
        ("--agent a1 --plugin gate", ["gate-end"]),
        ("--agent a1 --agent a2", ["tool.call", "tool.result", "gate-end"]),
        ("--check tool.*", ["tool.call", "tool.result"]),
        ("--task t[1]", ["tool.call", "task-state", "land"]),
        ("--task 7", ["tool.result", "land"]),
        ("--agent None", []),
    ],
)
def test_filters_narrow_each_other_and_repeats_widen(tmp_path, filters, expected):
    path = write_log(
        tmp_path,
        line(0, "tool.call", agentId="a1", labels={"task": "t[1]"}),
        line(1, "tool.result", agentId="a2", labels={"task": 7}),
        line(2, "gate-end", "gate", agentId="a1"),
        line(3, "task-state", "factory", taskId="t[1]", agentId=None),
        line(4, "land", "factory", taskIds=["t[1]", "7"]),
    )
    assert checks(path, *filters.split()) == expected


async def test_a_torn_line_is_named_and_the_next_run_is_read(tmp_path):
    path = write_log(tmp_path, line(0, "before"), '{"at":"2026-01-01T00:00:01.000Z","plu')
    async with Engine(run_dir=tmp_path):
        pass
    assert checks(path) == ["before", "engine.start", "engine.end"]
    shown = command("log", path)
    assert shown.code == 0
    assert shown.err == f"treadle: {path}:2: skipped a line that is torn, or not a record\n"


async def test_awkward_values_come_back_whole(treadle):
    await treadle.start()
    treadle.api.observe("odd", half="x\ud83d", big=2**70, nan=float("nan"), raw=b"\xff", keys={1: 2})
    assert "big=1180591620717411303424" in command("log", treadle.run_dir).out
    record = json.loads(command("log", treadle.run_dir, "--json", "--check", "odd").out)
    assert (record["big"], record["nan"], record["keys"]) == (2**70, None, {"1": 2})
    assert record == treadle.records("odd")[0]


def test_damage_of_any_kind_is_passed_over_and_does_not_flood(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "LINE_LIMIT", 1 << 20)
    long = line(0, "long", text="x" * (3 << 20)).encode()
    damage = [long, b"\xff\xfe\n", b"[1]\n", b'{"at": 1}\n', b"[" * 100_000 + b"\n", *[b"\0\0\n"] * 50]
    path = tmp_path / "log.jsonl"
    path.write_bytes(b"".join(damage) + line(1, "last").encode())
    warnings = command("log", path).err.splitlines()
    assert checks(path) == ["last"]
    assert warnings[0].endswith(":1: skipped a line that is longer than 1 MB")
    assert warnings[10:] == [f"treadle: {path}: skipped 55 lines in all"]


def test_a_log_saved_by_an_editor_reads_the_same(tmp_path):
    clean = write_log(tmp_path, line(0, "one"), line(1, "two"))
    saved = tmp_path / "saved.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().strip().replace(b"\n", b"\r\n\r\n"))
    assert command("log", saved) == command("log", clean)
    assert checks(saved) == ["one", "two"]


def test_the_log_is_found_from_the_working_folder_or_the_error_says_why_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    missing = command("log")
    assert (missing.code, "there is no log at .treadle" in missing.err) == (2, True)
    Path(".treadle").mkdir()
    write_log(Path(".treadle"), line(0, "found"))
    assert checks() == checks(".") == checks(".treadle") == ["found"]
    Path("notes.txt").write_text("Not a log.\n")
    wrong = command("log", "notes.txt")
    assert (wrong.code, "notes.txt holds no records" in wrong.err) == (2, True)


@pytest.mark.parametrize(
    "odd", [HOSTILE, None, 7, [HOSTILE], {HOSTILE: HOSTILE}], ids=lambda v: type(v).__name__
)
def test_no_value_in_any_field_drives_the_terminal_or_forges_a_line(tmp_path, odd):
    names = "agentId taskId text tool input deny reason outcome answer output error traceback usage source ms"
    fields = dict.fromkeys([*names.split(), "isError", "cwd", "state", HOSTILE], odd)
    kinds = [*summary._KNOWN, ("factory", "task-state"), ("factory", "hold"), (HOSTILE, HOSTILE)]
    lines = [line(1, check, plugin, **fields) for plugin, check in kinds]
    path = write_log(tmp_path, *lines)
    shown, as_json = command("log", path).out, command("log", path, "--json").out
    assert (shown + as_json).replace("\n", "").isprintable()
    starts = [text[:12] for text in shown.splitlines()[1:] if not text.startswith(" " * 14 + "|")]
    assert starts == ["00:00:01.000"] * len(lines)
    assert "[bold red]markup[/]" in shown
    assert list(map(json.loads, as_json.splitlines())) == list(map(json.loads, lines))


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_color_unless_it_is_declined(monkeypatch, no_color):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as seen, os.fdopen(terminal, "w") as out:
        Trace(out).show(json.loads(line(0, "engine.end", reason="error: it broke")))
        assert (b"\x1b[" in seen.read(1000)) == (not no_color)


def test_memory_stays_flat(tmp_path):
    path = write_log(
        tmp_path, *(line(n, "turn.start", agentId=f"a{n}", text="x" * 4000) for n in range(2500))
    )
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        tracemalloc.start()
        try:
            log(path)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < path.stat().st_size / 20


def test_a_closed_pipe_ends_it_quietly_even_as_it_follows(tmp_path):
    argv = [TREADLE, "log", "--follow", write_log(tmp_path, line(0, "first"))]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env={}) as follower:
        follower.stdout.close()
        with (tmp_path / "log.jsonl").open("a") as file:
            file.write(line(1, "second"))
        assert follower.stderr.read() == b""


async def test_follow_waits_for_half_a_line_and_survives_a_new_file(tmp_path):
    second = line(1, "second")
    path, seen = write_log(tmp_path, line(0, "first"), second[:20]), tmp_path / "seen"
    argv = [TREADLE, "log", "--follow", path]
    with seen.open("w") as out, subprocess.Popen(argv, stdout=out, stderr=out) as follower:
        try:
            await until(lambda: "first" in seen.read_text())
            with path.open("a") as file:
                file.write(second[20:])
            await until(lambda: "second" in seen.read_text())
            path.unlink()
            write_log(tmp_path, line(2, "third"))
            await until(lambda: "third" in seen.read_text())
        finally:
            follower.kill()
    assert "torn" not in seen.read_text()
    assert seen.read_text().count("first") == 1
