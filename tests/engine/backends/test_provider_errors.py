"""What providers send in place of an answer, through their real clients, and the kind that each gets."""

from datetime import UTC, datetime, timedelta

import pytest

from support import records
from support.engines import one_turn
from support.providers import APIS, Api, turn
from treadle import Usage
from treadle.backends.scripted.stub.dialect import Response
from treadle.testing import Call, Cut, Fail, Refuse, Say

every_api = pytest.mark.parametrize("provider", APIS)
OPENAI = ("openai", "openai-responses")
TOO_LARGE = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000."
FINAL = [
    (OPENAI, Fail(429, TOO_LARGE, transient=True), "context"),
    (["openai"], Fail(400, "request (1285 tokens) is too big", code="exceed_context_size_error"), "context"),
    (["anthropic"], Fail(400, "input length and `max_tokens` exceed context limit: 9 + 9 > 9"), "context"),
    (["openai-responses"], Fail(400, "Too long.", code="context_length_exceeded", midstream=True), "context"),
    (APIS, Fail(404, "no such model"), "model"),
    (["ollama"], Fail(400, "loom:7b does not support tools"), "model"),
    (["anthropic"], Fail(400, "You have reached your specified API usage limits."), "auth"),
    (["anthropic"], Fail(400, "You have reached your specified workspace API usage limits."), "auth"),
    (["anthropic"], Fail(400, "This organization has been disabled."), "auth"),
    (OPENAI, Fail(429, "Over the limit.", code="usage_limit_reached", transient=True), "auth"),
    (OPENAI, Fail(400, "It was flagged.", code="content_policy_violation"), "refusal"),
    (APIS, Fail(400, "no such field", transient=True), "crash"),
]


@pytest.mark.parametrize(
    ("provider", "error", "kind"),
    [(provider, error, kind) for providers, error, kind in FINAL for provider in providers],
    ids=lambda value: getattr(value, "message", value)[:30],
)
async def test_an_error_that_no_retry_would_mend_gets_its_kind_at_once(provider, error, kind, tmp_path):
    def script(prompt):
        yield error

    server = Api(provider)
    done = await server.turn(script, tmp_path)
    assert (done.outcome, done.error.kind, len(server.requests)) == ("error", kind, 1)
    assert error.message in done.reason


@every_api
async def test_a_refusal_keeps_its_explanation_and_its_cost(provider, tmp_path):
    def script(prompt):
        yield Usage(input_tokens=50)
        yield Refuse("That would hurt the sheep.")

    server = Api(provider)
    done = await server.turn(script, tmp_path)
    assert (done.error.kind, done.usage.input_tokens, len(server.requests)) == ("refusal", 50, 1)
    assert "That would hurt the sheep." in done.reason


@every_api
async def test_a_long_retry_after_is_handed_on_and_not_slept_through(provider, tmp_path):
    def script(prompt):
        yield Fail(429, retry_after=3600, transient=True)

    done = await Api(provider).turn(script, tmp_path)
    assert done.error.kind == "rate_limit"
    assert done.error.retry_at > datetime.now(UTC) + timedelta(minutes=30)


def stumbles(prompt):
    yield Call("Bash", command="echo once >> ran")
    yield Fail(529, "Overloaded", midstream=True)
    yield Fail(500, "The server had an error.", midstream=True)
    yield Cut()
    yield Fail(429, transient=True)
    yield Say("Through.")


@pytest.mark.parametrize("provider", [*APIS, "a bare script"])
async def test_faults_in_mid_stream_are_retried_and_no_call_runs_again(provider, tmp_path):
    if provider in APIS:
        done = await Api(provider).turn(stumbles, tmp_path)
    else:
        done = await one_turn(tmp_path, model=stumbles)
    assert (done.outcome, done.answer, (tmp_path / "ran").read_text()) == ("done", "Through.", "once\n")
    assert len(records(tmp_path / "run" if provider in APIS else tmp_path, "model.retry")) == 4


async def test_a_short_retry_after_is_waited_out(tmp_path):
    def script(prompt):
        yield Fail(429, retry_after=1, transient=True)

    assert (await Api("anthropic").turn(script, tmp_path)).outcome == "done"
    assert [retry["waitSecs"] for retry in records(tmp_path / "run", "model.retry")] == [1]


async def test_the_input_of_an_answer_that_broke_off_is_counted(tmp_path):
    def script(prompt):
        yield Usage(input_tokens=100)
        yield Cut()
        yield Usage(input_tokens=100)
        yield Say("Through.")

    assert (await Api("anthropic").turn(script, tmp_path)).usage.input_tokens == 200


async def test_a_current_model_on_chat_completions_is_refused_with_the_remedy(tmp_path):
    server = Api("openai")
    async with server.engine(stumbles, tmp_path, model="openai:gpt-6.2-sol") as api:
        done = await turn(api)
    assert (done.error.kind, server.requests) == ("model", [])
    assert '"openai-responses:gpt-6.2-sol"' in done.reason


async def test_a_servers_own_word_for_a_normal_end_is_one(tmp_path):
    def script(prompt):
        yield Say("Whole.")

    done = await Api("openai", spoil=(b'"finish_reason":"stop"', b'"finish_reason":"eos"')).turn(
        script, tmp_path
    )
    assert (done.outcome, done.answer) == ("done", "Whole.")


def says_something(prompt):
    while True:
        yield Say("Something.")


@pytest.mark.parametrize("word", ["max_tokens", "model_length"])
async def test_a_compatible_servers_word_for_half_an_answer_is_no_finish(tmp_path, word):
    server = Api("openai", spoil=(b'"finish_reason":"stop"', f'"finish_reason":"{word}"'.encode()))
    done = await server.turn(says_something, tmp_path)
    assert (done.outcome, done.error.kind) == ("error", "context")


@pytest.mark.parametrize("provider", ["openai", "ollama"])
async def test_a_server_that_counts_no_tokens_can_be_used(provider, tmp_path):
    done = await Api(provider, spoil=(b'"usage":', b'"other":')).turn(says_something, tmp_path)
    assert (done.outcome, done.answer, done.usage.cost) == ("done", "Something.", None)


async def test_a_retry_after_that_cannot_be_meant_is_taken_for_a_day(tmp_path):
    limited = Response(status=429, headers={"retry-after": "1798725600000"})
    done = await Api("openai", refusals=[limited]).turn(says_something, tmp_path)
    assert timedelta(hours=23) < done.error.retry_at - datetime.now(UTC) <= timedelta(days=1)


def falls_silent(prompt):
    yield Call("Bash", command="true")
    assert "empty" in (yield Say(""))
    assert "empty" in (yield Say(" \n"))
    yield Say("I ran it.")


@every_api
async def test_an_empty_reply_is_no_finish_and_is_never_sent_back(provider, tmp_path):
    server = Api(provider)
    done = await server.turn(falls_silent, tmp_path)
    assert (done.outcome, done.answer) == ("done", "I ran it.")
    assert repr(" \n") not in str(server.requests[-1].body)


async def test_a_reply_that_only_thinks_is_no_finish(tmp_path):
    def script(prompt):
        yield Say("Hmm.")
        yield Say("Answered.")

    done = await Api("openai", spoil=(b'"content":"Hmm."', b'"reasoning_content":"Hmm."')).turn(
        script, tmp_path
    )
    assert done.answer == "Answered."


async def test_a_model_that_stays_silent_is_an_error(tmp_path):
    def script(prompt):
        while True:
            yield Say("")

    server = Api("anthropic")
    done = await server.turn(script, tmp_path)
    assert (done.outcome, len(server.requests)) == ("error", 3)


async def test_white_space_before_a_call_is_not_sent_back(tmp_path):
    def script(prompt):
        yield Call("Bash", command="true")

    server = Api("openai", spoil=(b'"content":null', b'"content":" \\n "'))
    assert (await server.turn(script, tmp_path)).outcome == "done"
    assert repr(" \n ") not in str(server.requests[-1].body)
