import fcntl
from pathlib import Path

import anyio
import pytest

from support import need, until
from support.workbench import Desk
from treadle import Sandbox, ToolResult
from treadle._tools import bash
from treadle._tools.hint import with_hint

HOLD = "flock lock sh -c 'touch holding; exec sleep 600'"


@pytest.fixture
async def desk(tmp_path):
    desk = Desk(tmp_path)
    yield desk
    await desk.bench.settle()


async def holding(desk):
    need("flock")
    await until((desk.slot / "holding").exists)


def alive(desk):
    """Whether HOLD still runs. A lock, unlike a process id, cannot come to mean another process."""
    with (desk.slot / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def test_a_command_gives_both_streams_in_order_and_its_exit_code(desk):
    assert await desk.ok("Bash", command="pwd; cat; echo $TMPDIR") == f"{desk.slot}\n{desk.temp}"
    failed = await desk.error("Bash", command=r"echo a; echo b >&2; printf 'c\xff'; exit 3")
    assert failed == "Exit code 3\na\nb\nc\ufffd"
    assert await desk.error("Bash", command="kill -9 $$") == "Ended by signal 9"


async def test_a_command_that_cannot_start_is_an_error(desk):
    assert "null" in await desk.error("Bash", command="echo \0")
    desk.slot.rmdir()
    assert str(desk.slot) in await desk.error("Bash", command="true")


async def test_long_output_keeps_its_ends_and_names_the_whole(desk):
    text = await desk.ok("Bash", command="seq 100000")
    (whole,) = desk.temp.iterdir()
    assert text.startswith("1\n2\n")
    assert text.endswith("\n100000")
    assert len(text) < 31_000
    assert str(whole) in text
    assert len(whole.read_text().split()) == 100_000


async def test_endless_output_does_not_fill_the_disk(desk, monkeypatch):
    monkeypatch.setattr(bash, "OUTPUT_LIMIT", 1 << 20)
    assert "printed over 1 MiB" in await desk.error("Bash", command="seq 500000; sleep 600")


async def test_output_swapped_for_a_link_is_not_followed(desk):
    text = await desk.ok("Bash", command=f'ln -sf {desk.vault}/key.txt "$TMPDIR"/*.output')
    assert "output is lost" in text


@pytest.mark.parametrize(
    ("env", "input"),
    [
        ({"BASH_DEFAULT_TIMEOUT_MS": "50"}, {}),
        ({"BASH_DEFAULT_TIMEOUT_MS": "soon"}, {"timeout": 50}),
        ({"BASH_MAX_TIMEOUT_MS": "50"}, {"timeout": 600_000}),
    ],
)
async def test_a_command_that_outlasts_its_timeout_goes_on_in_the_background(desk, env, input):
    desk.env.update(env)
    text = await desk.ok("Bash", command="until [ -e go ]; do sleep 0.02; done; echo late", **input)
    assert "0.05 s timeout and moved to the background" in text
    (desk.slot / "go").touch()
    await until(lambda: Path(text.rpartition(": ")[2]).read_text() == "late\n")


async def test_a_timeout_argument_outranks_the_default(desk):
    desk.env["BASH_DEFAULT_TIMEOUT_MS"] = "1"
    assert await desk.ok("Bash", command="sleep 0.1; echo done", timeout=100_000) == "done"


@pytest.mark.parametrize("input", [{"command": HOLD, "run_in_background": True}, {"command": f"{HOLD} &"}])
async def test_a_background_command_lives_until_the_agent_settles(desk, input):
    await desk.ok("Bash", **input)
    await holding(desk)
    await desk.ok("Bash", command="true")
    assert alive(desk)
    await desk.bench.settle()
    assert not alive(desk)


async def test_removing_its_output_file_ends_a_background_command_but_not_one_that_is_awaited(desk):
    assert "is lost" in await desk.ok("Bash", command='rm "$TMPDIR"/*; sleep 0.3')
    text = await desk.ok("Bash", command=HOLD, run_in_background=True)
    await holding(desk)
    await desk.ok("Bash", command=f"rm {text.rpartition(': ')[2]}")
    await until(lambda: not alive(desk))


async def test_cancelling_the_call_ends_the_command(desk):
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: desk("Bash", command=HOLD))
        await holding(desk)
        group.cancel_scope.cancel()
    assert not alive(desk)


@pytest.mark.parametrize(
    ("kind", "writable", "text", "hint"),
    [
        (
            "bwrap",
            ["/slot"],
            "touch: cannot touch 'x': Read-only file system\n",
            "Write in /slot or $TMPDIR.",
        ),
        (
            "landlock",
            ["/slot"],
            "PermissionError: [Errno 13] Permission denied",
            "Write in /slot or $TMPDIR.",
        ),
        ("bwrap", [], "Error: EROFS", "write only in $TMPDIR."),
        ("bwrap", ["/slot"], "bash: ./run: Permission denied", None),
        ("landlock", ["/slot"], "git@host: Permission denied (publickey).", None),
        ("none", ["/slot"], "Read-only file system", None),
    ],
)
def test_only_a_refusal_by_the_sandbox_gets_the_hint(kind, writable, text, hint):
    result = ToolResult(text=text, is_error=True)
    hinted = with_hint(result, Sandbox(kind=kind, writable=writable), Path("/slot"))
    if hint:
        first, last = hinted.text.splitlines()
        assert (first, hinted.is_error) == (text.strip(), True)
        assert hint in last
    else:
        assert hinted == result
