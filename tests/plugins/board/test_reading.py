"""How the board reads git's diffs and the log."""

import pytest

from support.factory import Shop
from support.logs import line, write_log
from treadle_plugins.board import conversation, diffs, log_index
from treadle_plugins.board.log_index import LogIndex
from treadle_plugins.factory.store.schema import tasks

NAMES = ["plain", "with b/ space", "grüße", 'a "quote"', "tab\tand\nline"]


@pytest.fixture(scope="module")
async def files(tmp_path_factory):
    """From real git, under settings that change what it prints."""
    moved = "".join(f"{n}\n" for n in range(30))
    shop = Shop(
        tmp_path_factory.mktemp("diff"), {"old": moved, "gone": "x\n", "edited": "1\n\n3\n4", "run": "r"}
    )
    base = shop.git("rev-parse", "main")
    shop.git("mv", "old", "né")
    shop.git("rm", "gone")
    (shop.repo / "run").chmod(0o755)
    shop.write({"edited": "1\n\nthree\r\n4", "binary": "\0", "patch": "diff --git a/x b/x\n@@ -1 +1 @@\n"})
    shop.write(dict.fromkeys(NAMES, "new\n"))
    shop.git("add", "--", ".")
    shop.git("commit", "-m", "All kinds")
    for setting in ("diff.noprefix", "diff.suppressBlankEmpty"):
        shop.git("config", setting, "true")
    with shop.database() as database, database.writing() as db:
        db.execute(
            tasks.insert().values(id="t", state="review", base=base, work=shop.git("rev-parse", "main"))
        )
    return {file.path: file for file in diffs.parse(await shop.person.diff("t"))}


async def test_each_file_has_its_own_name(files):
    assert files.keys() == {*NAMES, "né", "gone", "edited", "run", "binary", "patch"}


async def test_what_changed_beside_the_lines_is_noted(files):
    assert [files[name].notes for name in ("né", "gone", "binary", "run")] == [
        ["renamed from old"],
        ["deleted"],
        ["new", "binary, not shown"],
        ["old mode 100644", "new mode 100755"],
    ]


async def test_lines_have_their_numbers_on_both_sides(files):
    assert files["edited"].lines[1:6] == [
        ("same", 1, 1, "1"),
        ("same", 2, 2, ""),
        ("removed", 3, None, "3"),
        ("added", None, 3, "three\\r"),
        ("same", 4, 4, "4"),
    ]


def said(text, task="t"):
    return line(0, "turn.step", agentId="a", text=text, labels={"task": task})


def words(index):
    index.advance()
    while index.is_behind:
        index.advance()
    return [step.text for step in conversation.steps(index.read(index.of("t").conversation))]


def test_a_task_gets_only_its_own_records_however_the_log_is_cut_into_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(log_index, "_BATCH", 50)
    log = write_log(
        tmp_path, said("one"), said("other", "u"), '{"labels": torn\n', '["labels"]\n', said("two")
    )
    assert words(LogIndex(log)) == ["one", "two"]


def test_a_line_that_is_being_written_is_read_once_it_is_whole(tmp_path):
    index = LogIndex(write_log(tmp_path, said("one")[:-9]))
    assert words(index) == []
    with index.path.open("a") as file:
        file.write(said("one")[-9:])
    assert words(index) == ["one"]


def test_a_log_that_was_started_anew_is_read_from_its_start(tmp_path):
    index = LogIndex(write_log(tmp_path, said("one"), said("two")))
    words(index)
    write_log(tmp_path, said("new"))
    assert words(index) == ["new"]


def test_a_call_that_a_hook_rewrote_is_shown_as_it_ran():
    ids = {"at": "", "agentId": "a", "callId": "c", "tool": "Bash"}
    asked = {**ids, "check": "tool.call", "input": {"command": "rm x"}}
    ran = {**ids, "check": "tool.result", "input": {"command": "trash x"}, "deny": None}
    assert [step.text for step in conversation.steps([asked, ran])] == ["trash x"]
