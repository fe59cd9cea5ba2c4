"""Reads the tables in docs/enforcement.md, and tries what their cells say."""

import shutil
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import need, records
from support.backends import BACKENDS, Setup
from support.confinement import CONNECT
from support.guarded import bash, read, write
from support.processes import as_user, run_as, running_container, within_reach
from support.toolchains import NODE_PACKAGES, PROGRAMS
from treadle._process.sandboxes import landlock
from treadle.backends import Gemini
from treadle.backends.scripted.stub.environment import DUMMY_KEY
from treadle_plugins import Container, SlotGuard

PAGE = Path(__file__).parents[3] / "docs/enforcement.md"
COLUMNS = ["bwrap", "landlock", "none", "container"]
SETUPS = {one.id: one for one in (*BACKENDS, Setup("gemini-own", Gemini(tools="own"), program="gemini"))}


def table(heading):
    section = PAGE.read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]


def attempts(yard, port, shared_memory):
    """By how its row begins."""
    return {
        "write outside with a file tool": write(yard.main / "by-tool"),
        "reach a secret with such a tool": read(yard.key),
        "name a secret": bash(f"ls {yard.key}"),
        "see secret variables": bash("printenv GH_TOKEN"),
        "write, move or remove outside": bash(f"touch {yard.main}/x"),
        "read a secret from a shell": bash(f"cat {yard.home}/.s*/id_dummy"),
        "the same, for a secret in a folder that it may write": bash("cat .en?"),
        "change the engine's log": bash("touch -c .treadle/log.jsonl && : >> .treadle/log.jsonl"),
        "list the names": bash(f"ls {yard.home}/.s*/ | grep id"),
        "change the mode": bash(f"chmod 600 {yard.main}/app.py"),
        "change a file of yours in": bash(f"test -e {shared_memory} && echo >> {shared_memory}"),
        "connect to a unix socket": bash(f"{CONNECT} {yard.main}/socket"),
        "write through a hard link": bash("echo >> hard"),
        "read files that are not secrets": bash(f"cat {yard.main}/app.py"),
        "use the network": bash(f": > /dev/tcp/127.0.0.1/{port}"),
        "write from a shell while `read_only`": bash("touch f"),
    }


@pytest.mark.parametrize("column", COLUMNS)
async def test_each_sandbox_stops_and_leaves_open_what_its_column_says(yard, column):
    need("bwrap")
    yard.run_dir = yard.slot / ".treadle"
    (yard.slot / ".env").write_text("dummy")
    (yard.slot / "hard").hardlink_to(yard.main / "app.py")
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.enter_context(socket.create_server(str(yard.main / "socket"), family=socket.AF_UNIX))
        plugins = [SlotGuard(sandbox=column.replace("container", "auto"), secrets=[yard.slot / ".env"])]
        if column == "container":
            name = stack.enter_context(running_container(f"{yard.root}:{yard.root}"))
            plugins.append(Container(name, "podman", {yard.root: yard.root}))
        shared_memory = stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm"))
        tried = attempts(yard, tcp.getsockname()[1], shared_memory.name)
        *calls, while_read_only = tried.values()
        async with yard.engine(*plugins, env={"GH_TOKEN": "dummy-token"}) as engine:
            await yard.play(engine, *calls)
            await yard.play(engine, while_read_only, read_only=True)

    results = dict(zip(tried, yard.records("tool.result"), strict=True))
    for row, *cells in table("By sandbox")[:-1]:  # test_orphans.py has the last
        cell = cells[COLUMNS.index(column)]
        result = results.pop(next(start for start in tried if row.startswith(start)))
        too_old = "ABI 9" in cell and landlock.version() < landlock.CONNECT_SINCE
        stopped = bool(result["isError"] or result["deny"])
        assert stopped == (cell.startswith("stopped") and not too_old), (row, result)
    assert not results


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_network_list_stops_and_leaves_open_what_its_table_says(user):
    need("bwrap")
    need("curl")
    with tempfile.TemporaryDirectory() as folder:
        worked = run_as(user, Path(folder), "support.network_rows")
    rows = table("Under a network list")
    assert len(rows) == len(worked["with"])
    for row, *cells in rows:
        attempt = next(start for start in worked["with"] if row.startswith(start))
        for column, cell in zip(("without", "with"), cells, strict=True):
            assert worked[column][attempt] == (not cell.startswith("stopped")), (row, column)


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_changes_during_a_command_are_hidden_and_open_as_their_table_says(user):
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        columns = run_as(user, Path(folder), "support.changing_rows")
    rows = table("While a command runs")
    assert len(rows) == len(columns[0])
    for row, *cells in rows:
        attempt = next(start for start in columns[0] if row.startswith(start))
        assert [worked[attempt] for worked in columns] == [cell != "stopped" for cell in cells], row


def test_a_sandbox_inside_the_sandbox_takes_the_option_that_its_refusal_names():
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        refused, allowed = run_as("ordinary", Path(folder), "support.nested_sandbox")
    assert ("`allow_mounts`" in refused, allowed) == (True, "inside")


@pytest.mark.parametrize(
    ("kind", "user"), [("bwrap", "root"), ("bwrap", "ordinary"), ("landlock", "ordinary"), ("none", "root")]
)
def test_the_limits_stop_and_leave_open_what_their_table_says(kind, user):
    need("bwrap")
    with tempfile.TemporaryDirectory() as folder:
        seen = run_as(user, Path(folder), "support.limit_rows", kind)
    assert (seen.pop("the kernel's ceiling") == "25") == ((kind, user) == ("bwrap", "ordinary"))
    for row, cell in table("Under the limits"):
        text = seen.pop(next(start for start in seen if row.startswith(start)))
        if cell.startswith("stopped by "):
            assert cell.removeprefix("stopped by ") in text.splitlines()[-1], (row, text)
        else:
            assert text == "(no output)", row
    assert not seen


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_slot_has_of_the_persons_toolchains_what_their_table_says(user):
    for program in ("bwrap", "chromium", str(NODE_PACKAGES / PROGRAMS["pnpm"])):
        need(program)
    with tempfile.TemporaryDirectory() as folder:
        packages = within_reach(NODE_PACKAGES, Path(folder), as_user(user, folder)[1])
        uv = shutil.copy(need(str(Path(sys.executable).with_name("uv"))), folder)
        worked = run_as(user, Path(folder), "support.toolchain_rows", packages, uv)
    assert worked["given"] == ""
    assert "withholds UV_INDEX_CORP_PASSWORD" in worked["without"] and "`setup_env`" in worked["without"]
    rows = table("Your toolchains")
    assert len(rows) == len(worked["agent"])
    for row, *cells in rows:
        attempt = next(start for start in worked["agent"] if row.startswith(start))
        assert [worked[who][attempt] for who in ("agent", "gate")] == [cell == "works" for cell in cells], row


@pytest.mark.parametrize(
    ("row", "setup"),
    list(enumerate(["anthropic", "claude-own", "claude-engine", "codex", "gemini", "gemini-own"])),
)
async def test_the_models_key_is_in_reach_only_where_the_table_says(yard, row, setup):
    need("bwrap")
    key = f"{DUMMY_KEY[:-1]}[{DUMMY_KEY[-1]}]"  # a pattern that does not find itself

    def script(prompt):  # under bubblewrap, /proc has only the sandbox's own processes
        yield bash(f"grep -rlas '{key}' /proc/[0-9]*/environ {yard.root} > found; touch looked")

    async with SETUPS[setup].engine(script, [SlotGuard(sandbox="bwrap")], yard.root) as engine:
        await engine.api.agent.spawn("Work.", slot=yard.slot)
        await engine.idle()
    assert (yard.slot / "looked").exists(), records(yard.run_dir)
    found = (yard.slot / "found").read_text()
    assert bool(found) == table("By backend")[row][-1].startswith("yes"), found
