"""What hooks are shown of a conversation and of a result, and what is recorded of a hook that fails."""

import os
import random
import shutil
from pathlib import Path

import pytest

from support import need
from support.command_hooks import KEEP, doing, hook, json_lines, printing, seen, write_settings
from support.providers import SmallModel
from treadle import AgentStop, Builtin, Usage, on
from treadle.testing import Call, Say
from treadle_plugins import CommandHooks, SlotGuard
from treadle_plugins.command_hooks.patches import MOST_COMPARED, structured_patch


def last_transcript(treadle, field="transcript_path"):
    return json_lines(Path(seen(treadle.cwd)[-1][field]))


def outline(lines):
    """Each line's text, or the type of its block if that has none."""
    contents = (line["message"]["content"] for line in lines)
    return [c if isinstance(c, str) else c[0].get("text", c[0]["type"]) for c in contents]


@pytest.fixture
def watched(treadle):
    write_settings(treadle.cwd, Stop=[hook(KEEP)], SubagentStop=[hook(KEEP)])
    return treadle


async def test_a_message_has_one_line_whether_it_steers_or_wakes_the_agent(watched):
    class Steering:
        @on("tool.call")
        async def steer(self, api, e, next):
            await api.session.send(e.agent_id, "Faster.")
            return await next(e)

    await watched.start(CommandHooks(), Steering())
    done = await watched.run(doing(Call("Glob", pattern="*"), Say("One."), Say("Two.")))
    await watched.api.session.send(done.agent_id, "More.")
    await watched.api.agent.wait(done.agent_id)
    expected = ["Work.", "tool_use", "tool_result", "Faster.", "One.", "More.", "Two."]
    assert outline(last_transcript(watched)) == expected


async def test_resume_from_carries_the_transcript_on_in_one_chain(watched):
    await watched.start(CommandHooks())
    script = doing(Say("One."), Say("Two."))
    first = await watched.run(script)
    await watched.run(script, prompt="Again.", resume_from=first.agent_id)
    lines = last_transcript(watched)
    assert outline(lines) == ["Work.", "One.", "Again.", "Two."]
    assert [line["parentUuid"] for line in lines] == [None, *(line["uuid"] for line in lines[:-1])]


async def test_a_child_has_a_transcript_beside_its_parents(watched):
    await watched.start(CommandHooks())
    parent = await watched.run(doing(Say("Parent.")))
    await watched.run(doing(Say("Child.")), prompt="Help.", parent_id=parent.agent_id)
    assert outline(last_transcript(watched)) == ["Work.", "Parent."]
    assert outline(last_transcript(watched, "agent_transcript_path")) == ["Help.", "Child."]


async def test_an_answer_that_no_step_reported_is_the_last_line(watched):
    await watched.start(CommandHooks())
    done = await watched.run(doing(Say("One.")))
    await watched.api.emit(AgentStop(agent_id=done.agent_id, answer="Two.", cwd=watched.cwd))
    assert outline(last_transcript(watched)) == ["Work.", "One.", "Two."]


async def test_each_request_counts_once_in_the_transcripts_usage(watched):
    await watched.start(CommandHooks())
    await watched.run(
        doing(Usage(input_tokens=5), Call("Glob", pattern="*"), Usage(input_tokens=7), Say("So."))
    )
    said = [line["message"] for line in last_transcript(watched) if line["type"] == "assistant"]
    assert [message["usage"]["input_tokens"] for message in said] == [5, 7]


async def test_a_known_secret_is_not_kept_in_the_transcript(watched):
    await watched.start(CommandHooks())
    watched.api.redact('a "dummy" secret')
    await watched.run(doing(Call("Bash", command="""echo 'a "dummy" secret'""")))
    assert "dummy" not in str(last_transcript(watched)) and "[redacted]" in str(last_transcript(watched))


async def test_a_transcript_goes_once_its_conversation_is_forgotten(watched):
    await watched.start(CommandHooks())
    kept, forgotten = [(await watched.run()).agent_id for _ in range(2)]
    await watched.api.agent.close(forgotten)
    watched.api.agent.forget(forgotten)
    folder = Path(seen(watched.cwd)[0]["transcript_path"]).parent
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    await watched.stop()
    await watched.start(CommandHooks())
    assert [path.stem for path in folder.iterdir()] == [kept]


async def test_a_guard_still_decides_when_the_transcript_cannot_be_written(treadle):
    write_settings(treadle.cwd, PreToolUse=[hook("echo no >&2; exit 2")])
    await treadle.start(CommandHooks())
    shutil.rmtree(folder := treadle.api.session.state_dir / "command-hooks", ignore_errors=True)
    folder.touch()
    await treadle.run(doing(Call("Bash", command="true")))
    assert treadle.records("tool.result")[0]["deny"] == "no"
    assert "is incomplete" in treadle.records("note")[0]["text"]


async def test_after_a_real_compaction_the_model_reads_the_hook_that_matches_compact(tmp_path):
    marked = """grep -q '"subtype":"compact_boundary"' "$(jq -r .transcript_path)" && echo Mind the loom."""
    settings = write_settings(tmp_path, SessionStart=[hook(marked, "compact")])
    need("jq")
    server = SmallModel("anthropic", context=8000, tools=["Bash"], backend=Builtin(context_tokens=8000))
    script = doing(*[Call("Bash", command="yes yarn | head -c 8000")] * 4)
    await server.turn(script, tmp_path, CommandHooks(files=[settings]))
    assert server.summaries and "Mind the loom." in str(server.requests[-1].body)


async def test_a_read_that_a_hook_masks_keeps_its_line_numbers_and_says_that_the_file_goes_on(treadle):
    masked = {"type": "text", "file": {"content": "***\n3", "startLine": 2}}
    write_settings(treadle.cwd, PostToolUse=[hook(printing("PostToolUse", updatedToolOutput=masked))])
    (treadle.cwd / "a").write_text("1\nhunter2\n3\n4\n")
    heard = []
    await treadle.start(CommandHooks())
    await treadle.run(doing(Call("Read", file_path="a", offset=2, limit=2), heard=heard))
    assert heard[1] == "2\t***\n3\t3\n[The file goes on. Read it with offset=4.]"


def patched(before, hunks):
    lines = before.splitlines()
    for hunk in reversed(hunks):
        start, marked = hunk["oldStart"] - 1, hunk["lines"]
        assert lines[start : start + hunk["oldLines"]] == [line[1:] for line in marked if line[0] in " -"]
        lines[start : start + hunk["oldLines"]] = [line[1:] for line in marked if line[0] in " +"]
    return lines


def test_a_patch_turns_the_old_text_into_the_new():
    chance = random.Random(1)
    for size in [*range(30)] * 10 + [MOST_COMPARED * 20]:
        old = chance.choices("abc", k=size)
        new = [*old]
        for place in chance.choices(range(size + 1), k=3):
            new[place : place + chance.randrange(3)] = chance.choices("abx", k=chance.randrange(3))
        before, after = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
        assert patched(before, structured_patch(before, after)) == new


@pytest.mark.parametrize(
    ("ending", "fields", "streams"),
    [
        ("exit 1", {}, ("out", "err")),
        ("exit 0", {}, (None, "err")),
        ("exit 2", {}, ("out", None)),  # Its stderr is the record's `block`.
        ("kill -9 $$", {"onFailure": "block"}, ("out", "err")),
    ],
)
async def test_what_a_hook_printed_is_recorded(treadle, ending, fields, streams):
    write_settings(treadle.cwd, PreToolUse=[hook(f"echo out; echo err >&2; {ending}", **fields)])
    await treadle.start(CommandHooks())
    await treadle.run(doing(Call("Glob", pattern="*")))
    [record] = treadle.records("command-hook")
    assert (record.get("stdout"), record.get("stderr")) == streams


async def test_json_that_cannot_be_read_is_recorded(treadle):
    write_settings(treadle.cwd, Stop=[hook("echo '{oops}'")])
    await treadle.start(CommandHooks())
    await treadle.run()
    assert treadle.records("command-hook")[0]["stdout"] == "{oops}"


async def test_a_secret_across_the_cut_of_a_failures_output_is_masked(treadle):
    flood = "printf '%4990s' '' | tr ' ' x; printf a-dummy-secret-value; printf '%9000s' '' | tr ' ' x"
    write_settings(treadle.cwd, Stop=[hook(f"say() {{ {flood}; }}; say; say >&2; exit 1")])
    await treadle.start(CommandHooks(), SlotGuard(sandbox="none"), env={"MY_TOKEN": "a-dummy-secret-value"})
    await treadle.run(slot=treadle.cwd)
    [record] = treadle.records("command-hook")
    assert "a-dummy" not in record["stdout"] + record["stderr"] + record["error"]
