"""A turn on Claude Code ends under a true name, and costs are counted once."""

import os
import signal
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from support import records, until
from support.claude import as_if_live, play, wrapped
from support.engines import reminding
from support.processes import Sleeper
from treadle import Engine, SetupError, SpawnError, Usage
from treadle.backends import Claude
from treadle.backends.scripted.stub import messages
from treadle.testing import Call, Fail, Hang, Refuse, Say


def says_hello(prompt):
    yield Say("hello")


GREETS_ONLY = """{ read -r line; printf '%s\\n' "$line"; read -r prompt; } | "$CLI" "$@" """


async def test_a_cli_that_dies_at_launch_fails_the_spawn(tmp_path):
    with pytest.raises(SpawnError, match=r"code 3.*why"):
        await play(tmp_path, says_hello, backend=Claude(cli=wrapped(tmp_path, "echo why >&2; exit 3")))


async def test_a_cli_that_exits_0_with_no_result_is_a_crash(tmp_path):
    cli = wrapped(tmp_path, f"echo why >&2; {GREETS_ONLY}")
    done = await play(tmp_path, says_hello, backend=Claude(cli=cli))
    assert (done.outcome, done.error.kind) == ("error", "crash")
    assert "code 0" in done.reason and "why" in done.reason


async def test_oddities_on_stdout_are_recorded_and_the_model_answers_even_a_blank_prompt(tmp_path):
    body = """printf 'a log line\\n\\n{"type": "novel"}\\n{broken\\n'; exec "$CLI" "$@" """
    done = await play(tmp_path, says_hello, prompt=" \n", backend=Claude(cli=wrapped(tmp_path, body)))
    assert (done.outcome, done.answer) == ("done", "hello")
    lines = [record["line"] for record in records(tmp_path / "run", "cli.oddity")]
    assert lines == ["a log line", "", '{"type": "novel"}', "{broken"]


async def test_a_killed_cli_ends_the_turn_and_its_commands_and_the_agent_resumes(tmp_path):
    sleeper, pid, asked = Sleeper(), tmp_path / "pid", []

    def script(prompt):
        asked.append(prompt)
        yield Hang()
        yield Call("Bash", command=str(sleeper))
        yield Say("back")

    backend = Claude(cli=wrapped(tmp_path, f'echo $$ > {pid}; exec "$CLI" "$@"'))
    async with Engine([], run_dir=tmp_path / "run", cwd=tmp_path, backend=backend, model=script) as engine:
        api = engine.api
        agent = await api.agent.spawn("Work.")
        for moment in (lambda: asked, sleeper.count):
            await until(moment)
            os.kill(int(pid.read_text()), signal.SIGKILL)
            done = await api.agent.wait(agent.id)
            assert (done.outcome, done.error.kind, sleeper.count()) == ("error", "crash", 0)
            assert "Claude Code exited" in done.reason
            await api.session.send(agent.id, "Go on.")
        assert (await api.agent.wait(agent.id)).answer == "back"
        with pytest.raises(ProcessLookupError):  # an idle agent holds no process
            os.kill(int(pid.read_text()), 0)


async def test_a_prompt_that_the_cli_never_saved_is_given_again(tmp_path):
    def script(prompt):
        yield Say(prompt)

    # The first run names a conversation, and dies.
    init = f'{{"type": "system", "subtype": "init", "session_id": "{uuid4()}"}}'
    body = f"""[ -e tried ] && exec "$CLI" "$@"; touch tried; {GREETS_ONLY}; echo '{init}'"""
    backend = Claude(cli=wrapped(tmp_path, body))
    async with Engine([], run_dir=tmp_path / "run", cwd=tmp_path, backend=backend, model=script) as engine:
        agent = await engine.api.agent.spawn("The task.")
        assert (await engine.api.agent.wait(agent.id)).outcome == "error"
        await engine.api.session.send(agent.id, "Go on.")
        assert (await engine.api.agent.wait(agent.id)).answer == "The task.\n\nGo on."

        for transcript in (tmp_path / "run").rglob("projects/*/*.jsonl"):
            transcript.unlink()
        await engine.api.session.send(agent.id, "And now?")
        lost = await engine.api.agent.wait(agent.id)
    assert lost.outcome == "error" and "cannot resume" in lost.reason  # never a fresh start in silence


async def test_a_full_context_and_a_broken_script_are_told_apart(tmp_path):
    def script(prompt):
        yield Fail(400, "prompt is too long: 2000000 tokens > 1000000 maximum")
        raise ValueError("a bug in the script")

    async with Engine([], run_dir=tmp_path / "run", cwd=tmp_path, backend="claude", model=script) as engine:
        agent = await engine.api.agent.spawn("Work.")
        full = await engine.api.agent.wait(agent.id)
        await engine.api.session.send(agent.id, "Again.")
        broken = await engine.api.agent.wait(agent.id)

    assert (full.error.kind, broken.error.kind) == ("context", "crash")
    assert "a bug in the script" in broken.reason


async def test_a_subscriptions_limit_says_when_to_try_again(tmp_path, monkeypatch):
    reset = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=2)
    limit = {"status": "rejected", "reset": f"{reset.timestamp():.0f}", "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}

    def script(prompt):
        yield Fail(429)

    def fail(request, move):
        response = messages.fail(request, move)
        return replace(response, headers={**response.headers, **headers})

    async with as_if_live(tmp_path, script, monkeypatch, fail=fail):
        done = await play(tmp_path, None, env={"CLAUDE_CODE_OAUTH_TOKEN": "dummy-subscription"})
    assert (done.outcome, done.error.kind, done.error.retry_at) == ("error", "rate_limit", reset)


async def test_running_costs_become_the_costs_of_turns_and_show_within_a_turn(tmp_path):
    asked = []

    def script(prompt):
        yield Usage(input_tokens=25_000)
        asked.append((yield Call("Bash", command="true")))
        yield Hang()
        for tokens in (37_500, 12_500):
            yield Usage(input_tokens=tokens)
            yield Say("next")

    options = {"run_dir": tmp_path / "run", "cwd": tmp_path, "backend": "claude", "model": script}
    async with Engine([], **options) as engine:
        agent = await engine.api.agent.spawn("Work.")
        await until(lambda: asked and agent.usage.cost)
        await engine.api.agent.abort(agent.id)
        turns = [await engine.api.agent.wait(agent.id)]
        for text in ("Second.", "Third."):
            await engine.api.session.send(agent.id, text)
            turns.append(await engine.api.agent.wait(agent.id))

    assert [done.usage.input_tokens for done in turns] == [25_000, 37_500, 12_500]
    assert [done.usage.cost for done in turns] == pytest.approx([0.10, 0.15, 0.05])  # at $4 a million


async def test_a_bridge_that_the_cli_cannot_reach_is_no_success(tmp_path):
    def script(prompt):
        yield Call("Bash", command="touch ran")

    cli = wrapped(tmp_path, 'TREADLE_BRIDGE_TOKEN=wrong exec "$CLI" "$@"')
    done = await play(tmp_path, script, backend=Claude(tools="engine", bridge="http", cli=cli))
    assert done.outcome == "bridge_failed" and not (tmp_path / "work/ran").exists()


async def test_the_http_bridge_serves_tools_and_keeps_its_token_out_of_argv(tmp_path):
    def script(prompt):
        yield Say((yield Call("Bash", command="echo served")))

    cli = wrapped(tmp_path, 'echo "$@" > ../argv; echo "$TREADLE_BRIDGE_TOKEN" > ../token; exec "$CLI" "$@"')
    done = await play(tmp_path, script, backend=Claude(tools="engine", bridge="http", cli=cli))
    assert done.outcome == "done" and "served" in done.answer
    assert (tmp_path / "token").read_text().strip() not in (tmp_path / "argv").read_text()


def test_bad_options_are_refused_by_name():
    with pytest.raises(SetupError, match="Did you mean 'engine'"):
        Claude(tools="engines")
    with pytest.raises(SetupError, match="'/no/claude', and there is no such program"):
        Claude(cli="/no/claude").check(says_hello, {}, None)


async def test_a_refusal_is_named_with_its_explanation(tmp_path):
    def script(prompt):
        while True:  # The CLI tries once more by itself.
            yield Refuse("That would hurt the sheep.")

    done = await play(tmp_path, script)
    assert done.error.kind == "refusal" and "That would hurt the sheep." in done.reason


@pytest.mark.parametrize(
    ("error", "kind"),
    [(Fail(404, "model: loom"), "model"), (Fail(400, "This organization has been disabled."), "auth")],
)
async def test_what_only_a_person_can_mend_is_no_crash(error, kind, tmp_path):
    def script(prompt):
        while True:
            yield error

    done = await play(tmp_path, script)
    assert done.error.kind == kind, (done.error, done.reason)


async def test_a_compaction_is_an_event_whose_reminder_is_in_the_next_request(tmp_path, monkeypatch):
    def script(prompt):
        yield Call("Bash", command="echo 1")
        yield Call("Bash", command="echo 2")
        yield Usage(input_tokens=990_000)
        yield Call("Bash", command="echo 3")
        yield Say((yield Say("<summary>It counted.</summary>")))

    async with as_if_live(tmp_path, script, monkeypatch):
        done = await play(tmp_path, None, reminding("Mind the loom."), env={"ANTHROPIC_API_KEY": "dummy"})
    assert "Mind the loom." in done.answer
    assert [record["reminder"] for record in records(tmp_path / "run", "agent.compact")] == ["Mind the loom."]
