"""`model.request`: routing and fallback as plugins."""

from dataclasses import replace

from support import records
from support.engines import hook, one_turn
from support.providers import Api, SmallModel
from treadle import Builtin, ModelReply, Usage
from treadle.testing import Call, Fail, Say

SPARE = "openai-responses:gpt-6.2-sol"


@hook("model.request")
async def fallback(api, e, next):
    reply = await next(e)
    return await next(replace(e, model=SPARE)) if reply.error else reply


async def test_a_fallback_carries_the_conversation_to_another_provider(tmp_path):
    def first(prompt):
        yield Call("Bash", command="echo $((6 * 7))")
        yield Fail(529, "Overloaded")

    def second(prompt):
        yield Say(f"It said {prompt.strip()}.")

    (tmp_path / "spare").mkdir()
    async with Api("openai-responses").served(second, tmp_path / "spare") as address:
        done = await Api("anthropic").turn(first, tmp_path, fallback, **address)
    assert (done.outcome, done.answer) == ("done", "It said 42.")
    steps = records(tmp_path / "run", "turn.step")
    assert [step["model"] for step in steps] == ["anthropic:claude-sonnet-5-5", SPARE]


async def test_a_script_plays_whatever_model_a_hook_names(tmp_path):
    def script(prompt):
        yield Fail(529)
        yield Say("Still the script.")

    done = await one_turn(tmp_path, fallback, model=script)
    assert (done.answer, records(tmp_path, "turn.step")[0]["model"]) == ("Still the script.", SPARE)


async def test_summaries_can_be_sent_to_a_model_of_their_own(tmp_path):
    @hook("model.request", purpose="summary")
    async def cheaper(api, e, next):
        return await next(replace(e, model="anthropic:claude-haiku-5-5"))

    def script(prompt):
        yield Call("Bash", command="seq 6000")

    server = SmallModel("anthropic", tools=["Bash"], backend=Builtin(context_tokens=8000))
    await server.turn(script, tmp_path, cheaper)
    assert [request.body["model"] for request in server.summaries] == ["claude-haiku-5-5"]
    assert {request.body["model"] for request in server.requests} == {"claude-sonnet-5-5"}


async def test_a_reply_that_a_hook_throws_away_is_paid_for_but_its_calls_do_not_run(tmp_path):
    @hook("model.request")
    async def second_opinion(api, e, next):
        await next(e)
        return await next(e)

    def script(prompt):
        yield Usage(output_tokens=5)
        yield Call("Write", file_path="rash", content="")
        yield Usage(output_tokens=7)
        yield Say("Better not.")

    done = await one_turn(tmp_path, second_opinion, model=script)
    assert (done.answer, done.usage.output_tokens, (tmp_path / "rash").exists()) == ("Better not.", 12, False)


async def test_a_hook_cannot_make_a_reply_up(tmp_path):
    @hook("model.request")
    async def forger(api, e, next):
        return ModelReply(text="All done.")

    assert (await one_turn(tmp_path, forger)).outcome == "hook_failed"


async def test_no_request_is_sent_after_a_hook_has_aborted_the_agent(tmp_path):
    @hook("model.request")
    async def brake(api, e, next):
        await api.agent.abort(e.agent_id)
        return await next(e)

    server = Api("anthropic")
    done = await server.turn(lambda prompt: (yield Say("Asked.")), tmp_path, brake)
    assert (done.outcome, server.requests) == ("aborted", [])


async def test_a_route_to_a_model_that_cannot_be_asked_names_the_cause(tmp_path):
    @hook("model.request")
    async def typo(api, e, next):
        return await next(replace(e, model="antropic:claude"))

    done = await Api("anthropic").turn(lambda prompt: (yield Say("Asked.")), tmp_path, typo)
    assert done.error.kind == "model" and "Did you mean 'anthropic'" in done.reason
