"""The two plugins in `folders/`, under Claude Code's own runner and then under Treadle's guard."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import anyio
import pytest

from support import need
from support.backends import BACKENDS
from support.command_hooks import KEEP, doing, hook, json_lines, run_claude_alone, seen, write_plugin
from treadle.testing import Call, Say
from treadle_plugins import CommandHooks, SlotGuard

DECIDED = [
    Call("Bash", command="rm -rf precious"),
    Call("Bash", command="echo checking; exit 1"),
    Call("Bash", command="touch release-1"),
    Call("Bash", command="echo checked"),
    Call("Bash", command="touch release-2"),
    Say("Nearly."),
    Say("Very nearly."),
    Say("ALL WOVEN"),
]
TWENTY_LINES = "".join(f"line {number}\n" for number in range(1, 21))
# These say how long a call took, or what only Claude Code can know.
NOT_SENT = {"durationMs", "totalMatches", "countIsComplete", "totalFiles", "noOutputExpected"}
NOT_SENT |= {"contentNotInModelContext"}


def watched(project):
    path, other = str(project / "a.txt"), str(project / "b.md")
    return [
        Call("Write", file_path=path, content=TWENTY_LINES),
        Call("Read", file_path=path),
        Call("Read", file_path=path, offset=3, limit=2),
        Call("Edit", file_path=path, old_string="line 10\n", new_string="new\n\tindented\n"),
        Call("Edit", file_path=path, old_string="line 2", new_string="2", replace_all=True),
        Call("Write", file_path=path, content="line 1\nnew"),
        Call("Edit", file_path=other, old_string="", new_string="b\n"),
        Call("Glob", pattern="*.txt"),
        Call("Glob", pattern="*.none"),
        *(Call("Grep", pattern="^new", output_mode=m) for m in ("files_with_matches", "content", "count")),
    ]


@dataclass
class Run:
    said: list
    files: set
    log: list
    conversation: list
    responses: list


def install(folder):
    """The project, and the plugins where Claude Code installs them."""
    cache = shutil.copytree(Path(__file__).parent / "folders", folder / "home/.claude/plugins/cache/a market")
    write_plugin(cache / "watch", PostToolUse=[hook(KEEP, "Read|Write|Edit|Glob|Grep")])
    (folder / "project/precious").mkdir(parents=True)
    return folder / "project", sorted(cache.iterdir())


def outcome(project, heard, hooks_home, transcript):
    responses = [input["tool_response"] for input in seen(project)] if (project / "a.txt").exists() else []
    return Run(
        said=[re.findall(r"SAID-[\w-]+", text) for text in heard[1:6]],
        files={path.name for path in project.glob("[pr]*")},
        log=(hooks_home / ".claude/logs/careful.log").read_text().split(),
        conversation=[*conversation(transcript)],
        responses=[without(each, NOT_SENT | {"success"}, project) for each in responses],
    )


def conversation(transcript):
    for line in json_lines(transcript):
        if line["type"] in ("user", "assistant"):
            assert {"uuid", "parentUuid", "timestamp", "sessionId", "cwd", "isSidechain"} <= set(line)
            role, content = line["message"]["role"], line["message"]["content"]
            if isinstance(content, str):
                yield role, content
            for block in content if isinstance(content, list) else ():
                if block["type"] == "tool_use":
                    yield role, block["name"], block["input"].get("command")
                else:
                    yield role, block["type"], block.get("text"), block.get("is_error", False)


def without(value, keys, project):
    if isinstance(value, dict):
        # Only a Read says how many lines its file has.
        keys = keys | {"totalLines"} if "mode" in value else keys
        return {key: without(item, keys, project) for key, item in value.items() if key not in keys}
    return value.replace(str(project), "") if isinstance(value, str) else value


def script_for(project, heard, *, with_files):
    return doing(*DECIDED[:-1], *(watched(project) if with_files else ()), DECIDED[-1], heard=heard)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    need("jq")
    folder, heard = tmp_path_factory.mktemp("reference"), []
    project, plugins = install(folder)
    flags = [f"--plugin-dir={plugin}" for plugin in plugins]
    anyio.run(run_claude_alone, project, script_for(project, heard, with_files=True), folder, *flags)
    [transcript] = folder.glob("home/.claude/projects/*/*.jsonl")
    return outcome(project, heard, folder / "home", transcript)


def test_under_claude_code_the_plugins_make_the_expected_decisions(reference):
    assert reference.said == [["SAID-dangerous"], [], ["SAID-unchecked"], [], []]
    assert re.findall(r"SAID-round-\d", str(reference.conversation)) == ["SAID-round-1", "SAID-round-2"]
    assert reference.files == {"precious", "release-2"}
    assert len(reference.responses) == len(watched(Path()))


@pytest.mark.parametrize(
    "setup",
    [each for each in BACKENDS if each.id in ("builtin", "claude-own", "codex")],
    ids=lambda setup: setup.id,
)
async def test_they_decide_and_see_the_same_under_treadle(reference, setup, tmp_path, monkeypatch):
    need("bwrap")
    project, folders = install(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    # Codex is given the engine's file tools, as `builtin` is.
    heard, with_files = [], setup.id in ("builtin", "claude-own")
    script = script_for(project, heard, with_files=with_files)
    async with setup.engine(script, [SlotGuard(), CommandHooks(plugins=folders)], tmp_path) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=project)
        done = await engine.api.agent.wait(agent.id)
    assert (done.outcome, done.answer) == ("done", "ALL WOVEN")
    assert "SAID-round-1" in heard[6] and "SAID-round-2" in heard[7]

    kept = tmp_path / "state/command-hooks"
    run = outcome(project, heard, kept / "plugins/careful/home", kept / f"transcripts/{agent.id}.jsonl")
    assert (run.said, run.files, run.log) == (reference.said, reference.files, reference.log)
    if with_files:
        assert run.responses == reference.responses
        assert run.conversation == reference.conversation
    else:
        file_lines = 2 * len(watched(project))
        assert run.conversation == reference.conversation[: -file_lines - 1] + reference.conversation[-1:]
