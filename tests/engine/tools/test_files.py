import errno
import os
import re
from contextlib import contextmanager

import anyio
import pytest

from support.processes import NOBODY
from support.workbench import Desk
from treadle._events.sandbox import ContainerSpec
from treadle._tools import files
from treadle._tools.fence import Fence
from treadle._tools.workbench import NAMES, specs


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@contextmanager
def as_ordinary_user():
    """Root may write any file. Permission checks go by the real user, so only that one changes."""
    user = os.getuid()
    os.setreuid(user or NOBODY, -1)
    try:
        yield
    finally:
        os.setreuid(user, -1)


def test_every_tool_has_a_schema_in_claude_codes_words():
    required = {spec.name: spec.schema["required"] for spec in specs()}
    assert tuple(required) == NAMES
    assert required["Write"] == ["file_path", "content"]
    assert required["Edit"] == ["file_path", "old_string", "new_string"]


async def test_a_file_is_written_edited_and_read(desk):
    await desk.ok("Write", file_path="new/dir/a.txt", content="one\ntwo é\n")
    await desk.ok("Edit", file_path=str(desk.slot / "new/dir/a.txt"), old_string="one", new_string="1")
    assert await desk.ok("Read", file_path="new/dir/a.txt", limit=None) == "1\t1\n2\ttwo é"
    assert os.listdir(desk.slot / "new/dir") == ["a.txt"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("tool", "input", "says"),
    [
        ("Write", {"file_path": "a"}, "content: Field required"),
        ("Write", {"path": "a", "content": ""}, "It takes: file_path, content"),
        ("Write", {"file_path": "a", "content": "\ud83d"}, "surrogate|unicode"),
        ("Write", {"file_path": "a/b", "content": ""}, "Not a directory"),
        ("Write", {"file_path": ".", "content": ""}, "is a folder"),
        ("Read", {"file_path": "a\0"}, "null"),
        ("Read", {"file_path": "nope/x"}, "No such file.*slot/nope/x'$"),
        ("Read", {"file_path": "/"}, "is a folder"),
        ("Read", {"file_path": "/dev/zero"}, "not a regular file"),
        ("Read", {"file_path": "x" * 5000}, "too long"),
        ("Edit", {"file_path": "a", "old_string": "y", "new_string": "z"}, "not in the file"),
        ("Edit", {"file_path": "a", "old_string": "xx", "new_string": "z"}, "more than once"),
        ("Edit", {"file_path": "a", "old_string": "x", "new_string": "x"}, "the same"),
        ("Edit", {"file_path": "a", "old_string": "", "new_string": "x"}, "old_string is empty"),
        ("Raed", {}, "Did you mean 'Read'"),
    ],
)
async def test_bad_input_is_an_error_that_names_the_cause_and_changes_nothing(desk, tool, input, says):
    desk.put({"a": "xxx"})
    text = await desk.error(tool, **input)
    assert re.search(says, text), text
    assert [(path.name, path.read_text()) for path in desk.slot.iterdir()] == [("a", "xxx")]


async def test_a_fifo_is_refused_without_waiting_for_its_other_end(desk):
    os.mkfifo(desk.slot / "pipe")
    assert "not a regular file" in await desk.error("Read", file_path="pipe")
    assert "not a regular file" in await desk.error("Write", file_path="pipe", content="x")
    assert "not a regular file" in await desk.error("Edit", file_path="pipe", old_string="a", new_string="b")


async def test_a_long_file_is_read_in_pages_and_a_long_line_is_cut(desk):
    desk.put({"long": "x" * 300_000 + "\n" + "".join(f"line {n}\n" for n in range(2, 5001)), "empty": ""})
    first = (await desk.ok("Read", file_path="long")).splitlines()
    assert first[0] == f"1\t{'x' * 2000} [line cut]"
    assert first[-2:] == ["2000\tline 2000", "[The file goes on. Read it with offset=2001.]"]
    assert await desk.ok("Read", file_path="long", offset=5000) == "5000\tline 5000"
    assert await desk.ok("Read", file_path="long", offset=9000) == "[The file ends at line 5000.]"
    assert await desk.ok("Read", file_path="empty") == "[The file is empty.]"


async def test_huge_and_binary_files_are_refused_and_left_whole(desk):
    desk.put({"image": b"\x89PNG\0a", "huge": "a\n" * 50_000})
    os.truncate(desk.slot / "huge", 1 << 36)
    assert "binary" in await desk.error("Read", file_path="image")
    assert "binary" in await desk.error("Edit", file_path="image", old_string="a", new_string="b")
    assert "binary" in await desk.error("Read", file_path="huge", offset=10**9)
    assert "too large" in await desk.error("Edit", file_path="huge", old_string="a", new_string="b")
    assert (desk.slot / "image").read_bytes() == b"\x89PNG\0a"
    (desk.slot / "huge").unlink()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc\n", b"x\ny\nz\nc\n"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfx\r\ny\r\nz\r\nc\r\n"),
        (b"0\r\n1\na\r\nb\nc\n", b"0\r\n1\nx\ny\nz\nc\n"),
        (b"caf\xe9\ra\nb", b"caf\xe9\rx\ny\nz"),
    ],
    ids=["plain", "bom-and-crlf", "mixed", "latin-1"],
)
async def test_an_edit_changes_no_byte_outside_its_match(desk, before, after):
    desk.put({"f": before})
    await desk.ok("Edit", file_path="f", old_string="a\nb", new_string="x\ny\nz")
    assert (desk.slot / "f").read_bytes() == after


async def test_an_edit_leaves_the_lines_that_it_only_quotes_their_own_endings(desk):
    desk.put({"f": b"a\r\nb\nc\nd\r\ne\n"})
    await desk.ok("Edit", file_path="f", old_string="a\nb\nc\nd\n", new_string="a\nb\nC\nd\n")
    assert (desk.slot / "f").read_bytes() == b"a\r\nb\nC\nd\r\ne\n"


async def test_a_windows_file_reads_like_a_clean_one_and_replace_all_keeps_its_endings(desk):
    desk.put({"f": b"\xef\xbb\xbfa\r\nb\r\na\r\n"})
    assert await desk.ok("Read", file_path="f") == "1\ta\n2\tb\n3\ta"
    await desk.ok("Edit", file_path="f", old_string="a\n", new_string="\\1\n", replace_all=True)
    assert (desk.slot / "f").read_bytes() == b"\xef\xbb\xbf\\1\r\nb\r\n\\1\r\n"


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nc\n", b"\xef\xbb\xbfa\r\nc\r\n"),
        (b"\xef\xbb\xbfa\r\n", "\ufeffa\r\nc\n", b"\xef\xbb\xbfa\r\nc\n"),
        (b"a\r\nb\nc\n", "x\n", b"x\n"),
    ],
)
async def test_a_write_keeps_the_bom_and_line_endings_that_read_does_not_show(desk, before, content, after):
    desk.put({"f": before})
    await desk.ok("Write", file_path="f", content=content)
    assert (desk.slot / "f").read_bytes() == after


async def test_an_edit_never_mixes_two_encodings_in_a_file(desk):
    desk.put({"f": b"caf\xe9 = 1"})
    assert "not UTF-8" in await desk.error("Edit", file_path="f", old_string="1", new_string="é")
    assert (desk.slot / "f").read_bytes() == b"caf\xe9 = 1"


async def test_edits_sent_at_once_all_land(desk):
    desk.put({"f": "".join(f"<{n}>" for n in range(30)) + " " * files.SMALL})
    async with anyio.create_task_group() as group:
        for n in range(30):
            group.start_soon(lambda n=n: desk.ok("Edit", file_path="f", old_string=f"<{n}>", new_string="."))
    assert (desk.slot / "f").read_text().strip() == "." * 30


async def test_a_write_keeps_the_mode_and_goes_through_a_link_inside_the_slot(desk):
    desk.put({"run.sh": "old"})
    (desk.slot / "run.sh").chmod(0o750)
    (desk.slot / "link").symlink_to("run.sh")
    await desk.ok("Write", file_path="link", content="new")
    assert (desk.slot / "link").is_symlink()
    assert ((desk.slot / "run.sh").read_text(), (desk.slot / "run.sh").stat().st_mode & 0o777) == (
        "new",
        0o750,
    )


async def test_a_write_that_fails_leaves_the_old_file_and_no_litter(desk, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    desk.put({"f": "old"})
    monkeypatch.setattr(os, "rename", full)
    assert "No space" in await desk.error("Write", file_path="f", content="new")
    assert [(path.name, path.read_text()) for path in desk.slot.iterdir()] == [("f", "old")]


async def test_the_tools_keep_to_the_sandbox_with_no_guard_loaded(desk):
    (desk.main / "app.py").write_text("theirs")
    (desk.slot / "out").symlink_to(desk.main)
    (desk.slot / "key").symlink_to(desk.vault / "key.txt")
    (desk.slot / "loop").symlink_to("loop")
    (desk.slot / "hard").hardlink_to(desk.main / "app.py")
    for name in ("../main/app.py", "out/app.py", "out/new/f", "loop/../out/app.py", "../slot-2/f", "kept/f"):
        await desk.error("Write", file_path=name, content="mine")
    await desk.error("Edit", file_path="out/app.py", old_string="theirs", new_string="mine")
    await desk.ok("Write", file_path="hard", content="mine")
    assert [(path.name, path.read_text()) for path in desk.main.iterdir()] == [("app.py", "theirs")]
    for name in ("key", "../vault/key.txt", "/proc/self/environ"):
        assert "off limits" in await desk.error("Read", file_path=name)
    assert await desk.ok("Read", file_path="out/app.py") == "1\ttheirs"


async def test_an_agent_in_a_container_reads_only_what_the_container_shares(tmp_path):
    desk = Desk(tmp_path, ContainerSpec(name="box", mounts={tmp_path / "main": "/main"}))
    for name in ("main/f", "slot/f", "f"):
        (tmp_path / name).write_text("text")
    assert await desk.ok("Read", file_path="f") == await desk.ok("Read", file_path="../main/f")
    assert "not shared" in await desk.error("Read", file_path="../f")
    assert "not shared" in await desk.error("Grep", pattern="text", path="..")


@pytest.mark.parametrize("swapped", ["dir", "dir/key.txt"])
@pytest.mark.parametrize("tool", ["Read", "Write", "Edit"])
async def test_a_link_that_appears_after_the_check_leads_nowhere(desk, monkeypatch, tool, swapped):
    desk.put({"dir/key.txt": "dummy"})
    locate = Fence.locate

    def locate_then_swap(*args, **kwargs):
        real = locate(*args, **kwargs)
        (desk.slot / swapped).rename(desk.slot / "moved")
        (desk.slot / swapped).symlink_to(desk.vault / swapped.removeprefix("dir").lstrip("/"))
        return real

    monkeypatch.setattr(Fence, "locate", locate_then_swap)
    input = {"Read": {}, "Write": {"content": "x"}, "Edit": {"old_string": "dummy", "new_string": "x"}}[tool]
    assert "dummy-secret" not in await desk.error(tool, file_path="dir/key.txt", **input)
    assert [path.read_text() for path in desk.vault.iterdir()] == ["dummy-secret\n"]


async def test_an_edit_that_would_swell_a_file_is_refused(desk):
    desk.put({"f": "a" * 10_000})
    new = "b" * (files.EDIT_LIMIT // 1000)
    assert "MiB" in await desk.error("Edit", file_path="f", old_string="a", new_string=new, replace_all=True)


async def test_an_edit_of_a_missing_file_says_so_and_makes_none(desk):
    assert "old_string" not in await desk.error("Edit", file_path="gone", old_string="a", new_string="b")
    assert not (desk.slot / "gone").exists()


async def test_a_file_that_was_made_read_only_is_not_replaced(desk):
    desk.put({"f": "old"})
    (desk.slot / "f").chmod(0o444)
    with as_ordinary_user():
        assert "do not allow writing" in await desk.error("Write", file_path="f", content="new")
    assert (desk.slot / "f").read_text() == "old"


async def test_a_write_over_a_file_that_is_not_utf8_is_refused_and_names_edit(desk):
    desk.put({"menu": b"Caf\xe9 open\n"})
    seen = (await desk.ok("Read", file_path="menu")).removeprefix("1\t")
    assert "Use Edit" in await desk.error("Write", file_path="menu", content=seen.replace("open", "shut"))
    await desk.ok("Edit", file_path="menu", old_string="open", new_string="shut")
    assert (desk.slot / "menu").read_bytes() == b"Caf\xe9 shut\n"


@pytest.mark.parametrize("mark", ["", " [line cut]"])
async def test_a_write_of_a_line_that_read_cut_is_refused(desk, mark):
    desk.put({"f": f"one\n{'x' * 2500}\n"})
    assert "Use Edit" in await desk.error("Write", file_path="f", content=f"two\n{'x' * 2000}{mark}\n")


async def test_a_write_waits_until_the_rest_of_a_long_file_is_read(desk):
    desk.put({"f": "line\n" * 4100})
    for offset in (1, 2001):
        await desk.ok("Read", file_path="f", offset=offset)
        assert f"offset={offset + 2000}" in await desk.error("Write", file_path="f", content="short\n")
    await desk.ok("Read", file_path="f", offset=4001)
    await desk.ok("Write", file_path="f", content="short\n")


@pytest.mark.parametrize(
    ("content", "after"),
    [("}\nB\n}\nc\n", b"}\r\nB\n}\nc\n"), ("b\n}\nc\n", b"b\n}\nc\n"), ("}\nb\n", b"}\r\nb\n")],
)
async def test_a_write_leaves_each_unchanged_line_its_own_ending(desk, content, after):
    desk.put({"f": b"}\r\nb\n}\nc\n"})
    await desk.ok("Write", file_path="f", content=content)
    assert (desk.slot / "f").read_bytes() == after
