import os

import pytest

from support.workbench import Desk
from treadle._tools import finder, search


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.put(
        {
            ".git/config": "needle",
            ".gitignore": "\ufeffbuild/\r\n*.log\r\n",
            "build/out.js": "needle",
            "src/a.py": "one\nneedle two\nthree\nfour\nNeedle\n",
            "src/deep/b.ts": b"\xef\xbb\xbfneedle\r\n",
            "src/deep/.gitignore": "!kept.log",
            "src/deep/kept.log": "needle",
            "src/run.log": "needle",
            "src/image.png": b"\0needle",
        }
    )
    os.mkfifo(desk.slot / "src/pipe")
    (desk.slot / "src/loop").symlink_to(desk.slot)
    os.utime(desk.slot / "src/a.py", (1, 1))
    return desk


@pytest.mark.parametrize(
    ("input", "found"),
    [
        ({"pattern": "**/*.{py,ts}"}, "src/deep/b.ts\nsrc/a.py"),
        ({"pattern": "src/*.ts"}, "No files found."),
        ({"pattern": "missing/*.ts"}, "No files found."),
        ({"pattern": "*.ts", "path": "src"}, "src/deep/b.ts"),
        ({"pattern": "../slot/build/*.js"}, "build/out.js"),
    ],
)
async def test_glob_lists_matching_files_newest_first(desk, input, found):
    assert await desk.ok("Glob", **input) == found


@pytest.mark.parametrize(
    ("input", "found"),
    [
        ({}, "src/a.py\nsrc/deep/b.ts\nsrc/deep/kept.log"),
        ({"path": "src", "glob": "*.log"}, "src/deep/kept.log"),
        ({"path": "build"}, "build/out.js"),
        ({"pattern": "^needle$", "glob": "!*.log", "output_mode": "content"}, "src/deep/b.ts:1:needle"),
        ({"path": "src/a.py", "-i": True, "output_mode": "count"}, "src/a.py:2"),
        (
            {"path": "src/a.py", "pattern": "two|three", "-C": 1, "output_mode": "content"},
            "src/a.py-1-one\nsrc/a.py:2:needle two\nsrc/a.py:3:three\nsrc/a.py-4-four",
        ),
        (
            {"pattern": "two.three", "multiline": True, "-n": False, "output_mode": "content"},
            "src/a.py:needle two\nsrc/a.py:three",
        ),
        ({"offset": 1, "head_limit": 1}, "src/deep/b.ts\n[Only the first 1 are shown. Narrow the search.]"),
    ],
)
async def test_grep_searches_the_text_files_that_git_would_track(desk, input, found):
    assert await desk.ok("Grep", **{"pattern": "needle", **input}) == found


async def test_a_search_over_a_parent_folder_shows_no_secret(desk, tmp_path):
    (desk.slot / "vault").symlink_to(desk.vault)
    (desk.slot / "alias").symlink_to(desk.vault / "key.txt")
    (desk.main / "open.txt").write_text("dummy-public")
    found = await desk.ok("Grep", pattern="dummy", path=str(tmp_path), output_mode="content")
    assert found == f"{desk.main}/open.txt:1:dummy-public"
    assert await desk.ok("Glob", pattern=f"{tmp_path}/**/*.txt") == f"{desk.main}/open.txt"
    assert "off limits" in await desk.error("Glob", pattern="vault/*")
    assert "off limits" in await desk.error("Grep", pattern="dummy", path="alias")


async def test_a_bad_pattern_or_path_is_an_error(desk):
    assert "not valid" in await desk.error("Grep", pattern="(")
    assert "No such file" in await desk.error("Grep", pattern="a", path="nope")
    assert "not a regular file" in await desk.error("Grep", pattern="a", path="src/pipe")


async def test_a_runaway_regex_is_stopped(desk, monkeypatch):
    desk.put({"as": "a" * 100 + "!"})
    monkeypatch.setattr(search, "TIMEOUT", 0.5)
    assert "Simplify the pattern" in await desk.error("Grep", pattern="(a+)+$")


async def test_the_search_runs_no_code_from_the_slot(desk, monkeypatch):
    desk.put({"json.py": "raise SystemExit('ran')"})
    monkeypatch.chdir(desk.slot)
    assert await desk.ok("Glob", pattern="json.py") == "json.py"


async def test_a_file_too_large_to_search_is_not_passed_over_in_silence(desk):
    desk.put({"big.txt": "text\n" * 2000})
    os.truncate(desk.slot / "big.txt", finder.FILE_LIMIT + 1)
    assert "big.txt is over 64 MiB" in (await desk("Grep", pattern="needle")).text


async def test_a_binary_file_is_passed_over_in_a_folder_and_refused_by_name(desk):
    desk.put({"blob.bin": "needle\0"})
    assert await desk.ok("Grep", pattern="needle", glob="*.bin") == "No matches found."
    assert "is binary" in await desk.error("Grep", pattern="needle", path="blob.bin")
