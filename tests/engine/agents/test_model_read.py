"""`model.read`: all that the model reads passes it, before any cut, and nothing passes a hook that fails."""

from dataclasses import replace

import pytest

from support.engines import hook
from treadle import ModelRead, Stop, Verdict, on
from treadle._agents.screen import WITHHELD
from treadle._tools import excerpt, files, ripgrep
from treadle.testing import Call, Say
from treadle_plugins import Gate

SECRET = "QWERTYUIOP-ASDFGHJKLZ"


class Redactor:
    @on("model.read")
    async def mask(self, api, e, next):
        return await next(replace(e, text=e.text.replace(SECRET, "[gone]")))


def failing_on(**match):
    @hook("model.read", **match)
    async def broken(api, e, next):
        await next(e)
        raise ValueError(e.text)

    return broken


async def read_after(treadle, call, *plugins):
    read = []

    def script(prompt):
        read.append((yield call))

    await treadle.start(*plugins)
    assert (await treadle.run(script)).outcome == "done"
    return read[0]


def shows_a_half(text):
    return SECRET[:8] in text or SECRET[-8:] in text


async def test_each_text_passes_once_under_its_kind(treadle):
    seen = []

    class Plugin:
        @on("model.read", uncut=False)
        async def watch(self, api, e, next):
            seen.append((e.kind, e.tool, e.text))
            return await next(e)

        @on("tool.check", tool="Read")
        async def deny(self, api, e, next):
            await api.session.send(e.agent_id, "steer")
            return Verdict(deny="no")

        @on("agent.stop", stop_hook_active=False)
        async def block(self, api, e, next):
            return Stop(block="again")

    def script(prompt):
        yield Call("Bash", command="echo out")
        yield Call("Read", file_path="a")

    await treadle.start(Plugin())
    await treadle.run(script, prompt="go", instructions="Be brief.")
    assert seen == [
        ("prompt", None, "go"),
        ("instructions", None, "Be brief."),
        ("result", "Bash", "out"),
        ("message", None, "steer"),
        ("denial", "Read", "no"),
        ("block", None, "again"),
    ]


async def test_the_repositorys_instructions_are_rewritten(treadle):
    (treadle.cwd / "AGENTS.md").write_text(f"The key is {SECRET}.")
    await treadle.start(Redactor())
    await treadle.run()
    assert treadle.briefings[0].system_prompt.endswith("The key is [gone].")


async def test_what_a_hook_on_the_call_adds_is_rewritten(treadle):
    @hook("tool.call")
    async def add(api, e, next):
        return replace(await next(e), text=SECRET)

    assert await read_after(treadle, Call("Glob", pattern="*"), Redactor(), add) == "[gone]"


BASH_END = excerpt.SHOWN_LIMIT // 2
ACROSS_A_CUT = {
    "bash, head": (Call("Bash", command="cat f"), BASH_END - 10, 40_000),
    "bash, tail": (Call("Bash", command="cat f; false"), 40_000, BASH_END - 10),
    "bash, head of a huge output": (Call("Bash", command="cat f"), BASH_END - 10, excerpt.SCREENED_LIMIT),
    "bash, tail of a huge output": (Call("Bash", command="cat f"), excerpt.SCREENED_LIMIT, BASH_END - 10),
    "read": (Call("Read", file_path="f"), files.LINE_LIMIT - 10, 100),
    "grep": (Call("Grep", pattern=r"^\.", output_mode="content"), 490, 100),
    "grep without ripgrep": (Call("Grep", pattern=r"^\.", output_mode="content"), 490, 100),
}


@pytest.mark.parametrize("case", ACROSS_A_CUT)
@pytest.mark.parametrize("plugins", [[Redactor()], []], ids=["redactor", "control"])
async def test_half_a_secret_shows_at_a_cut_only_without_a_redactor(treadle, monkeypatch, case, plugins):
    call, before, after = ACROSS_A_CUT[case]
    if "without" in case:
        monkeypatch.setattr(ripgrep, "program", lambda *_: None)
    (treadle.cwd / "f").write_text("." * before + SECRET + "." * after)
    read = await read_after(treadle, call, *plugins)
    assert SECRET not in read and len(read) < 31_000
    assert ("[gone]" in read, shows_a_half(read)) == (bool(plugins), not plugins)


async def test_the_inner_edge_of_a_huge_output_stays_unseen_when_a_hook_drops_most_of_it(treadle):
    @hook("model.read")
    async def squeeze(api, e, next):
        return await next(replace(e, text=e.text.replace(SECRET, "").replace("..........", "")))

    edge = excerpt.SCREENED_LIMIT // 2
    (treadle.cwd / "f").write_text(("x" * 96).ljust(edge - 10, ".") + SECRET + "." * 2 * edge)
    assert not shows_a_half(await read_after(treadle, Call("Bash", command="cat f"), squeeze))


async def test_a_secret_of_several_lines_is_whole_when_read_shows_a_page_of_it(treadle):
    @hook("model.read")
    async def mask(api, e, next):
        return await next(replace(e, text=e.text.replace("BEGIN\nkey\nEND", "x\nx\nx")))

    (treadle.cwd / "f").write_text("BEGIN\nkey\nEND\n")
    assert await read_after(treadle, Call("Read", file_path="f", offset=2), mask) == "2\tx\n3\tx"


@pytest.mark.parametrize("uncut", [False, True])
async def test_a_result_is_withheld_when_a_hook_raises_after_next(treadle, uncut):
    treadle.expect_error("hook.error", event="model.read")
    (treadle.cwd / "f").write_text(SECRET)
    broken = failing_on(kind="result", uncut=uncut)
    assert await read_after(treadle, Call("Read", file_path="f"), broken) == WITHHELD


@pytest.mark.parametrize("kind", ["prompt", "instructions", "block"])
async def test_the_turn_ends_when_a_hook_fails_on_text_that_it_cannot_do_without(treadle, kind):
    @hook("agent.stop")
    async def block(api, e, next):
        return Stop(block="again")

    treadle.expect_error("hook.error", event="model.read")
    await treadle.start(failing_on(kind=kind), block)
    assert (await treadle.run()).outcome == "hook_failed"
    assert len(treadle.records("turn.step")) == (kind == "block")


async def test_a_message_is_not_delivered_when_a_hook_fails(treadle):
    treadle.expect_error("hook.error", event="model.read")
    await treadle.start(failing_on(kind="message"))
    sent = await treadle.api.session.send((await treadle.run()).agent_id, "more")
    assert not sent.delivered and "failed" in sent.deny


async def test_a_message_does_not_start_one_failing_turn_after_another(treadle):
    treadle.expect_error("hook.error", event="model.read")
    await treadle.start(failing_on(kind="instructions"))
    agent_id = (await treadle.run()).agent_id
    await treadle.api.session.send(agent_id, "more")
    await treadle.api.agent.wait(agent_id)
    assert len(treadle.records("turn.complete")) == 2


async def gate_block(treadle, *plugins):
    read = []

    def script(prompt):
        read.append((yield Say("done")))

    (treadle.cwd / "f").write_text(SECRET + "." * 19_990)
    await treadle.start(*plugins, Gate(commands=["cat f; false"], max_blocks=1))
    assert (await treadle.run(script, slot=treadle.cwd)).outcome == "gate_failed"
    return read[0]


async def test_a_gates_output_is_rewritten_before_it_is_cut(treadle):
    block = await gate_block(treadle, Redactor())
    assert "[gone]" in block and not shows_a_half(block)


async def test_a_gates_output_is_withheld_when_a_hook_fails(treadle):
    treadle.expect_error("hook.error", event="model.read")
    assert (await gate_block(treadle, failing_on(kind="gate"))).endswith(f"exit code 1:\n{WITHHELD}")


async def test_no_event_is_made_when_no_hook_listens(treadle, monkeypatch):
    monkeypatch.delattr(ModelRead, "__init__")
    assert await read_after(treadle, Call("Bash", command="echo out")) == "out"
