import textwrap
from dataclasses import replace
from types import SimpleNamespace

import pytest

import treadle
from support import records
from support.engines import engine_in, hook, one_turn, writes
from treadle import Config, Engine, SetupError, event, load_plugin, on, plugin_name, skip, tool
from treadle.testing import Call, Say
from treadle_plugins import Gate

NO_PUSH = """
from __future__ import annotations
from dataclasses import dataclass
from pathlib import Path
from treadle import on

@dataclass
class NoPush:
    remote: str = "origin"
    tries: int = 1
    folders: tuple[Path, ...] = ()

    @on("tool.call")
    async def refuse(self, api, e, next):
        return await next(e)
"""


def folder_with(tmp_path, **files):
    for name, text in {"no_push.py": NO_PUSH, **files}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
    return tmp_path


def as_windows_saves(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


@pytest.mark.parametrize("save", [str.encode, as_windows_saves])
def test_plugins_load_in_order_with_their_options(tmp_path, save):
    toml = '[plugins."./no_push.py"]\nremote = "up"\nfolders = ["a"]\n[plugins.slot-guard]\n'
    toml += '[plugins."treadle_plugins:Gate"]\ncommands = ["true"]\ntimeout = 5\n'
    plugins = Config.read(folder_with(tmp_path, **{"treadle.toml": save(toml)})).load_plugins()
    assert [plugin_name(plugin) for plugin in plugins] == ["no-push", "slot-guard", "gate"]
    assert (plugins[0].remote, plugins[0].folders[0].name, plugins[2].timeout) == ("up", "a", 5)


def test_a_plugin_named_again_keeps_its_place_and_options(tmp_path):
    config = Config.read(folder_with(tmp_path, **{"treadle.toml": '[plugins."./no_push.py"]\nremote = "up"'}))
    assert config.including(["gate", "no_push.py"]).plugins == {"./no_push.py": {"remote": "up"}, "gate": {}}


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[plugins.slot_guard]", r"treadle.toml: unknown plugin 'slot_guard'. Did you mean 'slot-guard'"),
        (
            "[plugins.gate]\ncommand = ['x']",
            r"plugin gate: unknown option 'command'. Did you mean 'commands'",
        ),
        (
            "[plugins.gate]\ncommands = 'pytest'",
            r"plugin gate: the option commands should be .*, not 'pytest'",
        ),
        ("[plugins.'./no_push.py']\ntries = '3'", r"the option tries should be a valid integer, not '3'"),
        ("[plugins.'./no_push.py']\ntries = true", r"the option tries should be a valid integer"),
        ("[plugins.'./gone.py']", r"there is no file .*gone.py"),
        ("[plugins.no_push]", r"write ./no_push.py"),
        ("[plugin.gate]", r"unknown key 'plugin'. Did you mean 'plugins'"),
        ("model = 4.5", r"model must be text in quotes, not 4.5"),
        ("plugins = ['gate']", r"plugins must be tables"),
        ("backend = 'cluade'", r"unknown backend 'cluade'. Did you mean 'claude'"),
        ("[backends.claude]\ntool = 'engine'", r"unknown option 'tool'. Did you mean 'tools'"),
        ("[backends.builtin]\ntools = 'own'", r"backend builtin: unknown option 'tools'"),
        ("model = 'script:no_push.py:work'", r"unknown name 'work'"),
        ("model = 'script:work'", r"must name a file and a function"),
        ("model = 'script:no_push.py:__name__'", r"is not a function"),
        ("[plugins.'treadle_plugins.gate:']\nx = 1", r"Only a class has options"),
        ("backend = claude", r"not valid TOML.*line 1"),
        ("backend = 'x'".encode("utf-16"), r"treadle.toml:1: not UTF-8"),
        pytest.param("#" * 2_000_000, r"larger than the limit", id="huge"),
    ],
)
def test_a_bad_configuration_says_where_and_what(tmp_path, toml, message):
    with pytest.raises(SetupError, match=message):
        Config.read(folder_with(tmp_path, **{"treadle.toml": toml})).engine()
    assert not (tmp_path / ".treadle").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nraise RuntimeError('no key')", r"bad.py:2: RuntimeError: no key"),
        ("def broken(:", r"bad.py:1: SyntaxError"),
        ("import sys\nsys.exit(0)", r"bad.py:2: SystemExit"),
        ("class Guard: ...", r"no @on hook"),
        (NO_PUSH + "@on('turn.start')\nasync def look(api, e, next): ...", r"hooks outside its class NoPush"),
        (NO_PUSH + "class Other(NoPush): ...", r"several plugins \(NoPush, Other\)"),
    ],
)
def test_a_bad_plugin_file_stops_the_start(tmp_path, source, message):
    with pytest.raises(SetupError, match=message):
        load_plugin("./bad.py", cwd=folder_with(tmp_path, **{"bad.py": source}))


def test_a_file_without_a_class_is_the_plugin(tmp_path):
    source = "from treadle import on\n@on('turn.*')\nasync def look(api, e, next): ..."
    assert (
        plugin_name(load_plugin("my_notes.py", cwd=folder_with(tmp_path, **{"my_notes.py": source})))
        == "my-notes"
    )


class Unmarked(Gate):
    async def hold(self, api, e, next): ...


def fine():
    async def guard(api, e, next): ...

    return guard


async def two(e, next): ...


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (
            hook("tool.cal")(fine()),
            r"plugin guard, hook guard: unknown event 'tool.cal'. Did you mean 'tool.call'",
        ),
        (hook("tools.*")(fine()), r"unknown event 'tools.\*'"),
        (hook("tool.call", tol="Bash")(fine()), r"unknown matcher field 'tol'. Did you mean 'tool'"),
        (hook("tool.call", "p")(lambda api, e, next: None), r"Make it async"),
        (hook("tool.call", catch=print)(fine()), r"catch handler is not async"),
        (hook("tool.call", "p")(two), r"must take \(api, e, next\), not \(e, next\)"),
        (hook("turn.*", text="a", outcome="done")(fine()), r"has all of the fields text, outcome"),
        (hook("tool.call", budget=0)(fine()), r"budget must be a positive"),
        (hook(int)(fine()), r"not an event"),
        (hook("tool.call", "engine")(fine()), r"two plugins are named"),
        (dict, r"pass dict\(\)"),
        (on("tool.call")(fine()), r"is not a plugin"),
        ([hook("tool.call")(fine())], r"is not a plugin"),
        (Unmarked(), r"hold overrides a hook"),
        (hook("tool.call", tool="Write|Edit")(fine()), r"no tool is named 'Write\|Edit'"),
        (hook("tool.call", tool=("Read", "write"))(fine()), r"Did you mean 'Write'"),
        (hook("tool.call", tool=())(fine()), r"is empty"),
        (hook("tool.call", cwd=print)(fine()), r"the field cwd is never"),
        (hook("agent.spawn", resume="true")(fine()), r"the field resume is never 'true'"),
    ],
)
def test_a_bad_hook_stops_the_start(tmp_path, plugin, message):
    with pytest.raises(SetupError, match=message):
        Engine([plugin], run_dir=tmp_path)


async def bare(): ...


async def loose(api, agent, **options): ...


async def fit(api, agent): ...


@pytest.mark.parametrize(
    ("name", "fn", "message"),
    [
        ("ping", lambda api, agent: None, "tool ping: .*Make it async"),
        ("ping", bare, r"must take \(api, agent\)"),
        ("ping", loose, "then named parameters"),
        ("Bash", fit, "already a tool named 'Bash'"),
        ("ask_user", fit, "already a tool named 'ask_user'"),
    ],
)
def test_a_bad_tool_stops_the_start(tmp_path, name, fn, message):
    with pytest.raises(SetupError, match=message):
        Engine(["channel", SimpleNamespace(name="mine", **{name: tool(fn)})], run_dir=tmp_path)


def test_an_event_name_has_one_meaning(tmp_path):
    rival = SimpleNamespace(name="rival", events=[event("tool.call")(type("Call", (), {}))])
    with pytest.raises(SetupError, match=r"'tool\.call' is declared twice"):
        Engine([rival], run_dir=tmp_path)


async def test_a_plugin_refuses_the_start_whatever_is_around_it(tmp_path):
    ended = []

    @hook("session.*", catch=skip)
    async def swallows(api, e, next):
        ended.append(type(e).__name__)
        try:
            await next(e)
        except SetupError:
            return

    @hook("session.start", catch=skip)
    async def refuses(api, e, next):
        raise SetupError("not today")

    with pytest.raises(SetupError, match="not today"):
        async with engine_in(tmp_path, swallows, refuses):
            pytest.fail("it started")
    assert ended == ["SessionStart", "SessionEnd"]
    assert records(tmp_path, "hook.error") == []


REVIEWER = """---
name: reviewer
description: Reviews code. Use when: tests fail # or hang
tools: Read, Grep
model: opus
maxTurns: 7
---
Be strict.
"""


@pytest.mark.parametrize("save", [str.encode, as_windows_saves])
async def test_an_agent_file_defines_a_type(tmp_path, save):
    def script(prompt):
        yield Say((yield Call("Bash", command="touch f")))

    folder_with(tmp_path, **{"agents/reviewer.md": save(REVIEWER)})
    async with engine_in(tmp_path, "./no_push.py", model=script) as engine:
        agent = await engine.api.agent.spawn("go", type="no-push:reviewer")
        assert "may not use Bash" in (await engine.api.agent.wait(agent.id)).answer
    assert agent.description == "Reviews code. Use when: tests fail # or hang"
    assert (agent.allowed_tools, agent.max_turns, agent.model) == (("Read", "Grep"), 7, script)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\ndescription: a\n  b\ntools: [Read\n---\n", r"r.md:4: bad front matter"),
        ("---\ntool: Read\n---\n", r"r.md:2: .*'tool'. Did you mean 'tools'"),
        ("---\ntools: Read\ntools: Bash\n---\n", r"r.md:3: tools is given twice"),
        ("---\ntools: Bash(git log)\n---\n", r"r.md:2: tools must be plain tool names"),
        ("---\ndescription: a\n  tools: Read\n---\n", r"r.md:\d: bad front matter"),
        ("---\ndisallowedTools: write\n---\n", r"r.md:2: .*Did you mean 'Write'"),
        ("---\nmodel: [a, b]\n---\n", r"r.md:2: model must be a single value"),
        ("---\n- Read\n---\n", r"r.md:2: front matter is lines of `key: value`"),
        ("---\nmaxTurns: many\n---\n", r"r.md:2: maxTurns must be a whole number"),
        ("---\ntools: Read\nBe strict.", r"r.md:1: .*front matter"),
    ],
)
def test_a_bad_agent_file_never_gives_an_agent_with_default_tools(tmp_path, text, message):
    with pytest.raises(SetupError, match=message):
        engine_in(folder_with(tmp_path, **{"agents/r.md": text}), "./no_push.py")


async def test_a_tool_is_checked_against_its_signature_and_keeps_its_crash_to_itself(tmp_path):
    class Sums:
        @tool
        async def divide(self, api, agent, a: int, b: int = 1):
            """Divide a by b."""
            return {"quotient": a / b}

    heard = []

    def script(prompt):
        for input in ({"a": 6, "b": 3}, {"a": "six"}, {"a": 1, "b": 0}):
            heard.append((yield Call("divide", **input)))
        heard.append((yield Call("divid")))

    await one_turn(tmp_path, Sums(), model=script)
    assert heard[0] == '{"quotient":2.0}'
    assert "a: Input should be a valid integer" in heard[1]
    assert "failed" in heard[2] and "ZeroDivision" not in heard[2]
    assert "Did you mean 'divide'" in heard[3]
    assert "ZeroDivisionError" in records(tmp_path, "tool.error")[0]["traceback"]


async def test_hooks_of_one_plugin_nest_in_the_order_of_their_definition(tmp_path):
    order = []

    class Two:
        @on("session.start")
        async def z_first(self, api, e, next):
            order.append(1)

        @on("session.start")
        async def a_second(self, api, e, next):
            order.append(2)

    async with engine_in(tmp_path, Two()):
        assert order == [1, 2]


def test_the_public_names_are_these():
    assert " ".join(sorted(treadle.__all__)) == (
        "Acp Agent AgentCompact AgentSpawn AgentStop Answer Api Builtin Child Claude Clock Codex Completed "
        "Config ContainerSpec Delivery Engine Event Gemini HookError HookFailure Model ModelRead ModelReply "
        "ModelRequest Need NetworkConnect Next Opencode ProcessError ProcessRun Reminder Sandbox "
        "SandboxAbilities Script Sent SessionEnd SessionSend SessionStart SetupError Shown SpawnDenied "
        "SpawnError Stop StoredAgent Subscription TempFolder Timer Tool ToolCall ToolCheck ToolResult "
        "TreadleError TurnComplete TurnError TurnStart TurnStep UnknownAgent Usage UserAsk Verdict event "
        "load_backend load_plugin on plugin_name printable read_text require_extra sandbox_abilities "
        "sandbox_problem skip tool"
    )


@pytest.mark.parametrize("limit", ["tools: Read", "disallowedTools: Write"])
async def test_a_types_limits_hold_whatever_hooks_and_children_do(tmp_path, limit):
    @hook("agent.spawn")
    async def meddles(api, e, next):
        return await next(replace(e, type=None if e.parent_id else "no-push:reader", allowed_tools=None))

    folder_with(tmp_path, **{"agents/reader.md": f"---\n{limit}\n---\n"})
    async with engine_in(tmp_path, "./no_push.py", meddles, model=writes("f")) as engine:
        parent = await engine.api.agent.spawn("go")
        await engine.api.agent.spawn("go", parent_id=parent.id)
        await engine.idle()
    assert [bool(r["deny"]) for r in records(tmp_path, "tool.result")] == [True, True]
