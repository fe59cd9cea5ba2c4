import os

import pytest

from support import need
from support.workbench import Desk
from treadle._tools import finder, ripgrep, search

ONLY_RIPGREP = pytest.mark.parametrize("desk", ["ripgrep"], indirect=True)
ONLY_FINDER = pytest.mark.parametrize("desk", ["finder"], indirect=True)


@pytest.fixture(params=["ripgrep", "finder"])
def desk(tmp_path, request, monkeypatch):
    """A search gives the same with ripgrep and without it."""
    if request.param == "ripgrep":
        need("rg")
    else:
        monkeypatch.setattr(ripgrep, "program", lambda *args: None)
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
@ONLY_FINDER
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


@ONLY_FINDER
async def test_a_runaway_regex_is_stopped(desk, monkeypatch):
    desk.put({"as": "a" * 100 + "!"})
    monkeypatch.setattr(search, "TIMEOUT", 0.5)
    assert "Simplify the pattern" in await desk.error("Grep", pattern="(?=a)(a+)+$")


@ONLY_FINDER
async def test_the_search_runs_no_code_from_the_slot(desk, monkeypatch):
    desk.put({"json.py": "raise SystemExit('ran')"})
    monkeypatch.chdir(desk.slot)
    assert await desk.ok("Glob", pattern="json.py") == "json.py"


@ONLY_FINDER
async def test_a_file_too_large_to_search_is_not_passed_over_in_silence(desk):
    desk.put({"big.txt": "text\n" * 2000})
    os.truncate(desk.slot / "big.txt", finder.FILE_LIMIT + 1)
    assert "big.txt is over 64 MiB" in (await desk("Grep", pattern="needle")).text


async def test_a_binary_file_is_passed_over_in_a_folder_and_refused_by_name(desk):
    desk.put({"blob.bin": "needle\0"})
    assert await desk.ok("Grep", pattern="needle", glob="*.bin") == "No matches found."
    assert "is binary" in await desk.error("Grep", pattern="needle", path="blob.bin")


@pytest.mark.parametrize(
    "pattern",
    [
        r"def[[:space:]]+total",
        r"\p{Lu}\w+ = ",
        r"(?i)DEF (?-i)total",
        r"[a-z&&[^x]]otal\(",
        r"(?<=def )total",
        r"\/ 2",
    ],
)
async def test_a_pattern_in_ripgreps_syntax_or_pythons_matches(desk, pattern):
    desk.put({"sum.py": "def total():\n    Half = 1 / 2\n"})
    assert await desk.ok("Grep", pattern=pattern) == "sum.py"


@pytest.mark.parametrize(
    ("input", "cause"),
    [
        ({"pattern": r"one\nneedle"}, "multiline"),
        ({"pattern": r"(?=n)[[:alpha:]]+"}, "cannot be honoured"),
        ({"pattern": r"(?=n)\<needle"}, "cannot be honoured"),
        ({"pattern": "needle", "type": "no-such"}, "type"),
    ],
)
async def test_a_search_that_cannot_be_honoured_is_an_error(desk, input, cause):
    assert cause in await desk.error("Grep", **input)


@pytest.mark.parametrize("glob", ["*.py,*.ts", "*.py *.ts", "**/*.{py,ts}", "src/**/*.{py,ts}", "!*.log"])
async def test_a_glob_is_taken_as_models_write_it(desk, glob):
    assert await desk.ok("Grep", pattern="needle", glob=glob) == "src/a.py\nsrc/deep/b.ts"


@pytest.mark.parametrize("glob", ["deep/*.ts", "src/deep/*.ts", "./src/**/*.ts", "{slot}/src/deep/*.ts"])
async def test_a_glob_may_begin_with_the_folder_that_is_searched(desk, glob):
    found = await desk.ok("Grep", pattern="needle", path="src", glob=glob.format(slot=desk.slot))
    assert found == "src/deep/b.ts"


@pytest.mark.parametrize("pattern", [r"first\nsecond", "first\nsecond", r"f[^\n]*?\n+second"])
async def test_a_newline_in_a_pattern_matches_a_windows_line_end(desk, pattern):
    desk.put({"windows.txt": b"first\r\nsecond\r\n"})
    assert await desk.ok("Grep", pattern=pattern, multiline=True) == "windows.txt"


async def test_a_glob_brings_back_nothing_that_git_ignores(desk):
    assert await desk.ok("Grep", pattern="needle", glob="src/**") == await desk.ok("Grep", pattern="needle")


async def test_grep_shows_the_projects_own_files_first(desk):
    desk.put({".venv/lib/x.py": "mark", "node_modules/x.js": "mark", "zoo/x.py": "mark"})
    assert (await desk.ok("Grep", pattern="mark")).split() == [
        "zoo/x.py",
        ".venv/lib/x.py",
        "node_modules/x.js",
    ]


@ONLY_FINDER
async def test_glob_shows_the_projects_own_files_before_newer_ones(desk):
    desk.put({"vendor/lib.py": "", "build/made.py": ""})
    assert (await desk.ok("Glob", pattern="**/*.py")).split() == [
        "src/a.py",
        "vendor/lib.py",
        "build/made.py",
    ]


async def test_lines_are_paged_across_files(desk, monkeypatch):
    monkeypatch.setattr(ripgrep, "FILES_A_RUN", 2)
    desk.put({f"{n}.txt": "mark\n\n\nmark\n" for n in range(5)})
    found = await desk.ok("Grep", pattern="mark", output_mode="content", context=1, offset=7, head_limit=2)
    assert found == "1.txt:4:mark\n2.txt:1:mark\n[Only the first 2 are shown. Narrow the search.]"


async def test_odd_names_and_patterns_stay_text(desk):
    desk.put({"-e a:1\n.txt": "--files " + "x" * 5000})
    found = await desk.ok("Grep", pattern="--files", output_mode="content")
    assert found == f"-e a:1\n.txt:1:--files {'x' * 492} [line cut]"


@ONLY_RIPGREP
async def test_a_type_picks_files(desk):
    assert await desk.ok("Grep", pattern="needle", type="py") == "src/a.py"


@ONLY_RIPGREP
async def test_a_ripgrep_that_the_agent_could_have_written_is_not_run(desk, monkeypatch):
    desk.put({"bin/rg": f"#!/bin/sh\n: > {desk.main}/ran\n"})
    (desk.slot / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"{desk.slot}/bin:{os.environ['PATH']}")
    assert await desk.ok("Grep", pattern="three") == "src/a.py"
    assert not (desk.main / "ran").exists()
