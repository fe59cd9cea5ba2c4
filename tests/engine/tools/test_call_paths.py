"""The `path` and `slot` of a tool call."""

from dataclasses import asdict, replace

import pytest

from treadle import ToolCall, ToolCheck, on
from treadle.testing import Call


def call(cwd, tool, **input):
    return ToolCall(agent_id="a", call_id="c", tool=tool, input=input, cwd=cwd)


@pytest.mark.parametrize(
    ("tool", "input", "expected"),
    [
        ("Read", {"file_path": "real/a"}, "real/a"),
        ("Write", {"file_path": "./link/new/../a"}, "real/a"),
        ("Edit", {"file_path": "~/link/a"}, "real/a"),
        ("NotebookEdit", {"notebook_path": "link/a"}, "real/a"),
        ("Grep", {"pattern": "other/x"}, "."),
        ("Grep", {"pattern": "x", "path": "link"}, "real"),
        ("Glob", {"pattern": "*.py", "path": None}, "."),
        ("Glob", {"pattern": "../link/**/*.py", "path": "real"}, "real"),
        ("Bash", {"command": "ls", "file_path": "a"}, None),
        ("Read", {}, None),
        ("Read", {"file_path": 3}, None),
        ("Read", {"file_path": "a\0"}, None),
    ],
)
def test_the_path_is_absolute_with_links_followed(tmp_path, monkeypatch, tool, input, expected):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    assert call(tmp_path, tool, **input).path == (expected and tmp_path / expected)


def test_the_path_follows_a_rewrite_of_the_input(tmp_path):
    assert replace(call(tmp_path, "Read", file_path="a"), input={"file_path": "b"}).path == tmp_path / "b"


def test_the_path_cannot_be_rewritten_apart_from_the_input(tmp_path):
    with pytest.raises(TypeError, match="path"):
        replace(call(tmp_path, "Read", file_path="a"), path=tmp_path / "b")


@pytest.mark.parametrize("fields", [vars, asdict])
def test_a_check_can_be_built_from_the_fields_of_a_call(tmp_path, fields):
    assert ToolCheck(**fields(call(tmp_path, "Read", file_path="a"))).path == tmp_path / "a"


async def test_a_guard_sees_the_final_path_and_the_real_slot(treadle, tmp_path):
    slot = tmp_path / "slot"
    slot.mkdir()
    (tmp_path / "link").symlink_to(slot)
    seen = []

    class Plugin:
        @on("tool.call")
        async def redirect(self, api, e, next):
            input = {"file_path": "b"}
            return await next(
                ToolCall(agent_id=e.agent_id, call_id=e.call_id, tool="Read", input=input, cwd=e.cwd)
            )

        @on("tool.check", path=slot / "b")
        async def guard(self, api, e, next):
            seen.append((e.path, e.slot))
            return await next(e)

    def script(prompt):
        yield Call("Read", file_path="a")

    await treadle.start(Plugin())
    await treadle.run(script, cwd=tmp_path / "link", slot=tmp_path / "link")
    assert seen == [(slot / "b", slot)]
