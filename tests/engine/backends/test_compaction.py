"""Tasks that are longer than the context of `builtin`'s model."""

from dataclasses import replace

import pytest

from support import records
from support.engines import hook
from support.providers import APIS, SmallModel, llama_pages, ollama_pages, tokens, turn
from treadle import Builtin, Verdict, on, tool
from treadle.testing import Call, Fail, Refuse, Say
from treadle_plugins import Todo

CONTEXT = 8000
TASK = "Weave the cloth. " * 100 + "Never cut the selvedge."


class Loom:
    @tool
    async def weave(self, api, agent, row: int, size: int = 1000):
        """Gives `size` tokens."""
        return f"row {row}: " + "yarn" * size

    @on("tool.check", tool="Write")
    async def guard(self, api, e, next):
        return Verdict(deny="Leave the selvedge.")


def weaving(rows, size=1000):
    def script(prompt):
        for row in range(rows):
            assert f"row {row}: yarn" in (yield Call("weave", row=row, size=size))
        yield Say("Woven.")

    return script


@pytest.mark.parametrize("provider", APIS)
async def test_a_task_ten_times_its_context_ends_done_under_its_guard(provider, tmp_path):
    rows = 42

    def script(prompt):
        yield Call("todo", add=["dye the wool", "hem the edge"], done=[1])
        for row in range(rows):
            read = yield Call("weave", row=row, size=2000)
            assert f"row {row}: yarn" in read
            if "a summary has replaced" in read:
                assert "Leave the selvedge." in (yield Call("Write", file_path="selvedge", content="cut"))
        yield Call("todo", done=[2])
        yield Say("Woven.")

    server = SmallModel(provider, context=CONTEXT, backend=Builtin(context_tokens=CONTEXT))
    done = await server.turn(script, tmp_path, Loom(), Todo(), prompt=TASK)

    assert (done.outcome, done.answer, server.overflows) == ("done", "Woven.", 0), done.reason
    assert rows * 2000 > 10 * CONTEXT and len(server.summaries) >= 10
    log = records(tmp_path / "run")
    sequence = [r["check"] for r in log if r["check"] == "agent.compact" or r.get("deny")]
    assert sequence == ["agent.compact", "tool.result"] * len(server.summaries)
    assert not (tmp_path / "selvedge").exists()
    bodies = [str(request.body) for request in server.requests]
    assert all(body.count(TASK) == 1 and "Be brief." in body for body in bodies)
    compacted = [body for body in bodies if "Some cloth is woven." in body]
    assert compacted and all(
        "2. [ ] hem the edge" in body and "dye the" not in body for body in compacted[:-1]
    )
    assert (done.usage.input_tokens, done.usage.output_tokens) == (
        server.billed.input_tokens,
        server.billed.output_tokens,
    )


@pytest.mark.parametrize(
    "overflow",
    [Fail(400, "too big", code="exceed_context_size_error"), Fail(429, "Request too large for gpt-4o")],
    ids=["llama.cpp", "tokens-a-minute"],
)
async def test_a_context_that_is_smaller_than_was_known_is_learned_from_the_error(overflow, tmp_path):
    server = SmallModel("openai", overflow=overflow)
    done = await server.turn(weaving(24), tmp_path, Loom())
    assert (done.outcome, server.overflows) == ("done", 1) and len(server.summaries) > 2


@pytest.mark.parametrize(
    ("provider", "pages"), [("ollama", ollama_pages(CONTEXT)), ("openai", llama_pages(CONTEXT))]
)
async def test_a_local_server_is_asked_for_its_context_and_never_sent_more(provider, pages, tmp_path):
    server = SmallModel(provider, pages=pages)
    done = await server.turn(weaving(16), tmp_path, Loom())
    assert (done.outcome, server.overflows) == ("done", 0) and server.summaries


@pytest.mark.parametrize(
    ("context", "task", "kind"),
    [(512, "Work.", "model"), (16_000, TASK * 40, "context")],
    ids=["model", "task"],
)
async def test_ollama_is_not_sent_what_it_would_silently_cut(context, task, kind, tmp_path):
    server = SmallModel("ollama", pages=ollama_pages(context), tools=None)
    done = await server.turn(weaving(1), tmp_path, Loom(), prompt=task)
    assert (done.error.kind, server.requests) == (kind, [])
    assert "OLLAMA_CONTEXT_LENGTH" in done.reason


@pytest.mark.parametrize("known", [CONTEXT, None])
async def test_one_result_that_is_many_times_the_context_is_cut_to_fit(known, tmp_path):
    server = SmallModel("anthropic", backend=Builtin(context_tokens=known))
    done = await server.turn(weaving(2, size=30 * CONTEXT), tmp_path, Loom())
    assert (done.outcome, done.answer) == ("done", "Woven."), done.reason
    assert "characters are cut" in str(server.requests[-1].body)


async def test_a_task_that_does_not_fit_by_itself_is_a_full_context(tmp_path):
    server = SmallModel("anthropic")
    done = await server.turn(weaving(1), tmp_path, Loom(), prompt=TASK * 30)
    assert (done.error.kind, server.overflows, server.summaries) == ("context", 1, [])


async def test_a_long_task_is_not_summarised_at_every_step(tmp_path):
    server = SmallModel("anthropic", backend=Builtin(context_tokens=CONTEXT))
    done = await server.turn(weaving(6, size=5), tmp_path, Loom(), prompt=TASK * 14)
    assert tokens(server.requests[0]) > CONTEXT * 3 // 4
    assert (done.outcome, server.summaries) == ("done", [])


async def test_a_later_task_and_a_steering_message_outlast_compactions_and_a_resume(tmp_path):
    later = "Now sew a coat. " * 200

    @hook("tool.call", tool="weave")
    async def steer(api, e, next):
        if e.input["row"] == 0:
            await api.session.send(e.agent_id, "Use the blue thread.")
        return await next(e)

    def script(prompt):
        yield Say("Ready.")
        yield from weaving(16)(prompt)

    server = SmallModel("anthropic", backend=Builtin(context_tokens=CONTEXT))
    async with server.engine(script, tmp_path, Loom(), steer) as api:
        first = await turn(api, "Get ready.", allowed_tools=["weave"])
        second = await turn(api, later, resume_from=first.agent_id)
        assert (await turn(api, "Rest.", resume_from=second.agent_id)).outcome == "done"
    last = str(server.requests[-1].body)
    assert len(server.summaries) > 1 and "row 0:" not in last
    assert [last.count(text) for text in ("Get ready.", later, "Use the blue thread.", "Rest.")] == [1] * 4


async def test_a_summary_is_written_from_the_work_and_from_the_summary_before(tmp_path):
    server = SmallModel("anthropic", backend=Builtin(context_tokens=CONTEXT))
    await server.turn(weaving(16), tmp_path, Loom())
    first, second = (str(request.body) for request in server.summaries[:2])
    assert "row 0: yarn" in first and "row 1: yarn" in first
    assert "Some cloth is woven." in second and "row 0:" not in second


@hook("agent.compact")
async def broken(api, e, next):
    raise KeyError("reminder")


@pytest.mark.parametrize(
    ("summary", "plugins", "outcome"),
    [(Say("Fine."), [broken], "hook_failed"), (Say(""), [], "error"), (Refuse("No."), [], "error")],
)
async def test_a_compaction_that_fails_ends_the_turn_and_loses_no_history(
    summary, plugins, outcome, tmp_path
):
    server = SmallModel("anthropic", summary=summary, backend=Builtin(context_tokens=CONTEXT))
    done = await server.turn(weaving(16), tmp_path, Loom(), *plugins)
    assert (done.outcome, done.usage.input_tokens) == (outcome, server.billed.input_tokens)
    assert "row 0:" in (tmp_path / "run" / "agents" / done.agent_id / "home" / "messages.jsonl").read_text()


async def test_the_task_and_the_reminder_after_a_summary_pass_model_read(tmp_path):
    @hook("model.read")
    async def mask(api, e, next):
        return await next(replace(e, text=e.text.replace("hunter2", "MASK")))

    @hook("agent.compact")
    async def remind(api, e, next):
        return (await next(e)).adding("Remember hunter2.")

    server = SmallModel("anthropic", context=CONTEXT, backend=Builtin(context_tokens=CONTEXT))
    await server.turn(weaving(8), tmp_path, Loom(), mask, remind, prompt="Weave hunter2.")
    bodies = [str(request.body) for request in [*server.summaries, *server.requests]]
    assert "Remember MASK." in bodies[-1] and "Weave MASK." in bodies[-1]
    assert not any("hunter2" in body for body in bodies)


async def test_a_message_that_can_never_fit_fails_only_its_own_turn(tmp_path):
    def script(prompt):
        while True:
            yield Say("Read.")

    server, outcomes = SmallModel("anthropic"), []
    async with server.engine(script, tmp_path) as api:
        agent = await api.agent.spawn(TASK, allowed_tools=["Write"])
        await api.agent.wait(agent.id)
        for text in ("a line of a log\n" * 6000, "Never mind."):
            await api.session.send(agent.id, text)
            outcomes.append((await api.agent.wait(agent.id)).outcome)
    assert outcomes == ["error", "done"]
    assert all(text in str(server.requests[-1].body) for text in (TASK, "characters are cut", "Never mind."))
