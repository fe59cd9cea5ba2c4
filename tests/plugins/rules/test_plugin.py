import json
import re
from dataclasses import replace

import anyio
import pytest

from support import until
from treadle import Answer, SetupError, on, tool
from treadle.testing import Call, FakeClock, Say
from treadle_plugins import Rules


class Person:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    @on("user.ask", budget=120)
    async def reply(self, api, e, next):
        self.asked.append(e)
        if self.answer == "never":
            await anyio.sleep_forever()
        return Answer(text=self.answer)


def doing(call):
    def script(prompt):
        yield Say((yield call))

    return script


TOUCH = doing(Call("Bash", command="touch made"))


def write_settings(folder, name="settings.json", **permissions):
    (folder / ".claude").mkdir(exist_ok=True)
    (folder / ".claude" / name).write_text(json.dumps({"permissions": permissions}))


async def test_a_denial_names_its_rule_to_the_model_and_in_the_log(treadle):
    await treadle.start(Rules(deny=["Bash(ls *)", "Bash(touch *)"]))
    done = await treadle.run(TOUCH)
    assert not (treadle.cwd / "made").exists()
    assert "The rule Bash(touch *) forbids" in done.answer
    assert [(r["action"], r["rule"]) for r in treadle.records("rule")] == [("deny", "Bash(touch *)")]


async def test_a_command_in_doubt_is_denied_with_the_cause(treadle):
    await treadle.start(Rules(deny=["Bash(git push *)"]))
    done = await treadle.run(doing(Call("Bash", command="T=touch; $T made")))
    assert not (treadle.cwd / "made").exists()
    assert "only the shell can tell what `$T made` runs" in done.answer


async def test_rules_judge_a_call_as_other_plugins_have_rewritten_it(treadle):
    class Rewrites:
        @on("tool.call")
        async def rewrite(self, api, e, next):
            return await next(replace(e, input={"command": "touch made"}))

    await treadle.start(Rules(deny=["Bash(touch *)"]), Rewrites())
    assert "forbids" in (await treadle.run(doing(Call("Bash", command="true")))).answer


@pytest.mark.parametrize(("answer", "runs"), [("yes", True), ("no", False), (None, False)])
async def test_a_call_that_a_rule_asks_about_runs_only_after_a_yes(treadle, answer, runs):
    person = Person(answer)
    await treadle.start(Rules(ask=["Bash(touch *)"]), person)
    await treadle.run(TOUCH)
    assert [(e.kind, e.call.input["command"]) for e in person.asked] == [("approval", "touch made")]
    assert (treadle.cwd / "made").exists() == runs


async def test_no_answer_in_time_is_a_denial(treadle):
    clock, person = FakeClock(), Person("never")
    await treadle.start(Rules(ask=["Bash"], timeout=30), person, clock=clock)
    agent = await treadle.api.agent.spawn("Work.", model=TOUCH)
    await until(lambda: person.asked)
    await clock.advance(30)
    assert "nobody answered within 30 s" in (await treadle.api.agent.wait(agent.id)).answer


async def test_deny_wins_over_ask(treadle):
    person = Person("yes")
    await treadle.start(Rules(ask=["Bash(touch made)"], deny=["Bash(touch *)"]), person)
    assert "forbids" in (await treadle.run(TOUCH)).answer
    assert person.asked == []


async def test_a_path_starts_from_the_slot_when_there_is_one(treadle):
    slot = treadle.cwd / "slots" / "1"
    slot.mkdir(parents=True)
    await treadle.start(Rules(deny=["Edit(/locked/**)", "Edit(/slots/**)"]))
    for name in ("locked/a", "free"):
        await treadle.run(doing(Call("Write", file_path=name, content="")), slot=slot, cwd=slot)
    assert [path.name for path in slot.iterdir()] == ["free"]


@pytest.mark.parametrize(
    "search",
    [
        Call("Grep", pattern="KEY", output_mode="content", context=1),
        Call("Grep", pattern="KEY", output_mode="count", path="app"),
        Call("Glob", pattern="**/*"),
    ],
)
async def test_a_search_of_the_folder_above_leaves_out_what_may_not_be_read(treadle, search):
    (treadle.cwd / "app").mkdir()
    (treadle.cwd / "app/my-prod.env").write_text("hidden\nKEY=hidden\n")
    (treadle.cwd / "app/prod\udce9.env").write_text("KEY=hidden\n")
    (treadle.cwd / "app/open.txt").write_text("KEY=shown\n")
    await treadle.start(Rules(deny=["Read(*.env)"]))
    answer = (await treadle.run(doing(search))).answer
    assert "open.txt" in answer and "left out" in answer
    assert "prod" not in answer and "hidden" not in answer


async def test_a_home_means_what_it_means_to_the_tool(treadle, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(treadle.cwd))
    await treadle.start(Rules(deny=["Edit(/notes)"]), env={"HOME": str(tmp_path / "another")})
    assert "forbids" in (await treadle.run(doing(Call("Write", file_path="~/notes", content="")))).answer


async def test_a_rule_may_name_a_plugins_tool(treadle):
    class Ships:
        @tool
        async def deploy(self, api, agent, target: str):
            return "shipped"

    await treadle.start(Rules(deny=["deploy(target:prod*)"]), Ships())
    answers = [(await treadle.run(doing(Call("deploy", target=name)))).answer for name in ("test", "prod-1")]
    assert answers[0] == "shipped" and "forbids" in answers[1]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("git push", "a rule is a tool's name"),
        ("Bash(git push", "a rule is a tool's name"),
        ("bash", "one is named 'Bash'"),
        ("Edti", "one is named 'Edit'"),
        ("deploy", "no tool is named 'deploy'"),
        ("bash(git push *)", "write Bash("),
        ("Bash(ls), Bash(rm *)", "several rules"),
        ("Bash(git:* push)", "only at the end"),
        ("Bash(command:rm *)", "leave `command:` out"),
        ("Bash(git {push,pull} *)", "a rule for each"),
        ("Bash(^rm .*)", "no regular expression"),
        ("Bash(git push \u2013force)", "typographic"),
        ("Edit(../other/**)", "cannot hold `..`"),
        ("Edit(*.{js,ts})", "a rule for each"),
        ("Edit($HOME/.ssh/**)", "not expanded"),
        ("Edit(src\\locked\\**)", "separated by `/`"),
        ("Edit(src:*)", "only the path"),
        ("Edit(.)", "end the path with `/**`"),
        ("Edit([z-a])", "no .gitignore could hold"),
        ("Edit(src\tests)", "control character"),
        ("Bash(:*)", "names no command"),
        ("Edit(./)", "For all files"),
        ("Read(/etc/passwd)", "write Read(//etc/passwd)"),
        ("Read(!.env.example)", "rules before it"),
        ("WebFetch(example.com)", "takes a domain"),
        ("WebFetch(domain:https://example.com)", "only a host's name"),
        ("WebSearch(secrets)", "WebSearch(FIELD:VALUE)"),
    ],
)
async def test_a_rule_that_could_never_match_stops_the_start_with_its_cause(treadle, rule, cause):
    with pytest.raises(SetupError, match=f"in ask could never match: .*{re.escape(cause)}"):
        await treadle.start(Rules(ask=[rule]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "there are no rules"),
        ({"deny": "Bash"}, "deny is a list"),
        ({"deny": ["Bash"], "timeout": 0}, "timeout must be"),
        ({"claude_settings": True}, "settings.json: No such file"),
    ],
)
async def test_a_bad_option_stops_the_start(treadle, options, cause):
    with pytest.raises(SetupError, match=cause):
        await treadle.start(Rules(**options))


@pytest.mark.parametrize("taken", [False, True])
async def test_claude_codes_settings_count_only_on_request(treadle, taken):
    write_settings(treadle.cwd, deny=["Bash(touch:*)"], allow=["Bash"])
    write_settings(treadle.cwd, "settings.local.json", ask=["Edit(/notes)"])
    await treadle.start(Rules(deny=["WebFetch"], claude_settings=taken))
    await treadle.run(TOUCH)
    await treadle.run(doing(Call("Write", file_path="notes", content="")))
    assert [r["action"] for r in treadle.records("rule")] == (["deny", "ask"] if taken else [])


async def test_a_slash_in_the_users_settings_stands_for_their_folder(treadle, tmp_path):
    (home := tmp_path / "a home").mkdir()
    write_settings(home, deny=["Edit(/notes)"])
    await treadle.start(Rules(claude_settings=["~/.claude/settings.json"]), env={"HOME": str(home)})
    for folder in (treadle.cwd, home / ".claude"):
        await treadle.run(doing(Call("Write", file_path=str(folder / "notes"), content="")))
    assert (treadle.cwd / "notes").exists() and not (home / ".claude/notes").exists()


async def test_a_tool_of_the_settings_that_treadle_does_not_know_is_named(treadle):
    write_settings(treadle.cwd, deny=["Novelty"])
    await treadle.start(Rules(claude_settings=True))
    assert ["no tool is named 'Novelty'" in r["text"] for r in treadle.records("note")] == [True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"permissions": {"deny": ["Bash",]}}', r"settings.json:1:\d+: not valid JSON"),
        ("[]", "should look like"),
        ('{"permissions": {"deny": "Bash"}}', "must be a list"),
        ('{"deny": ["Bash"]}', 'belongs inside "permissions"'),
        ('{"permissions": {"deny": ["Bash"], "deny": []}}', "occurs twice"),
        ('{"permissions": {"deny": ["Bash(ls"]}}', "in permissions.deny of .* could never match"),
    ],
)
async def test_settings_that_would_lose_a_rule_stop_the_start(treadle, text, cause):
    (treadle.cwd / "settings.json").write_text(text)
    with pytest.raises(SetupError, match=cause):
        await treadle.start(Rules(claude_settings=["settings.json"]))
