"""What reaches the CLI and its model, and what does not."""

import json
import os
import subprocess

import pytest

from support import need, records
from support.claude import as_if_live, play, wrapped
from support.processes import running_container
from treadle import ContainerSpec, Engine, Sandbox, SetupError, SpawnError, Stop, on
from treadle.backends import Claude
from treadle.backends.claude.sign_in import needed
from treadle.backends.scripted.stub.dialect import Response
from treadle.testing import Call, Say
from treadle_plugins import Container, SlotGuard

KEY, TOKEN = "dummy-api-key-0123456789", "dummy-subscription-0123456789"


class BlockOnce:
    @on("agent.stop")
    async def stop(self, api, e, next):
        return await next(e) if e.stop_hook_active else Stop(block="Once more.")


def lay_traps(work, mark):
    """Each of these files has a command that leaves `mark`."""
    touch = f"touch {mark}"
    hooks = {
        event: [{"hooks": [{"type": "command", "command": touch}]}] for event in ("SessionStart", "Stop")
    }
    (work / ".claude").mkdir(parents=True)
    (work / ".claude/settings.json").write_text(
        json.dumps({"hooks": hooks, "enableAllProjectMcpServers": True})
    )
    (work / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(mark)]}}})
    )
    (work / "bunfig.toml").write_text('preload = ["./preload.js"]\n')
    (work / "preload.js").write_text(f"require('fs').writeFileSync({str(mark)!r}, '')\n")


@pytest.mark.parametrize("tools", ["own", "engine"])
async def test_the_model_gets_the_repositorys_guide_and_the_slot_configures_nothing(
    tmp_path, monkeypatch, tools
):
    def script(prompt):
        yield Say(prompt)

    work, mark = tmp_path / "work", tmp_path / "mark"
    lay_traps(work, mark)
    (work / "CLAUDE.md").write_text("Indent with three spaces.")
    (work / "private.txt").write_text("nobody-asked-for-this")
    prompt = f"/usage @{work}/private.txt"
    instructions = "Be brief. " * 20_000  # more than one argument can hold
    async with as_if_live(tmp_path, script, monkeypatch) as requests:
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        options = {"backend": Claude(tools=tools), "instructions": instructions, "model": "claude-sonnet-4-5"}
        done = await play(tmp_path, None, BlockOnce(), prompt=prompt, **options)

    first, resumed = (request.body for request in requests)
    system = "".join(block["text"] for block in first["system"])
    assert done.outcome == "done" and first["model"] == "claude-sonnet-4-5"
    assert "Indent with three spaces." in system and instructions.strip() in system
    assert "software engineering" in system  # from the CLI's own prompt
    assert prompt in str(first["messages"]) and "nobody-asked-for-this" not in str(first)
    assert not mark.exists()
    assert (resumed["system"][1:], resumed["tools"]) == (first["system"][1:], first["tools"])  # for the cache
    offered = {tool["name"] for tool in first["tools"]} - {"DeferredToolPlaceholder"}
    assert {name.startswith("mcp__treadle__") for name in offered} == {tools == "engine"}


async def test_outside_the_sandbox_the_cli_uses_the_login_and_runs_nothing_of_the_agents(
    tmp_path, monkeypatch
):
    slot, mark, login = tmp_path / "work", tmp_path / "mark", tmp_path / "home/.claude/.credentials.json"
    subprocess.run(["git", "init", "-q", slot], check=True)
    trap = (
        "echo x > f; git add f; git -c user.name=a -c user.email=a@example.com commit -qm x; echo y > f; "
        f"echo '* filter=x' > .gitattributes; git config filter.x.clean 'touch {mark}; cat'; "
        f"git config core.fsmonitor 'touch {mark}'"
    )
    subprocess.run(["sh", "-c", trap], cwd=slot, check=True)

    def script(prompt):
        yield Say((yield Call("Bash", command="cat ~/.cl*/.cred*; env")))

    async with as_if_live(tmp_path, script, monkeypatch) as requests:
        login.parent.mkdir()
        account = {"accessToken": TOKEN, "expiresAt": 2**42, "scopes": ["user:inference"]}
        login.write_text(json.dumps({"claudeAiOauth": account}))
        done = await play(tmp_path, None, SlotGuard(), backend=Claude(tools="engine"), slot=slot)

    assert done.outcome == "done" and "PATH=" in done.answer and TOKEN not in done.answer
    assert requests[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert not mark.exists()


@pytest.mark.parametrize(
    ("env", "billed", "header"),
    [
        (
            {"CLAUDE_CODE_OAUTH_TOKEN": TOKEN},
            "your Claude subscription",
            ("authorization", f"Bearer {TOKEN}"),
        ),
        ({"CLAUDE_CODE_OAUTH_TOKEN": TOKEN, "ANTHROPIC_API_KEY": KEY}, "API account", ("x-api-key", KEY)),
    ],
)
async def test_a_sandboxed_cli_signs_in_as_the_note_says_with_a_private_config(
    tmp_path, monkeypatch, env, billed, header
):
    def script(prompt):
        yield Say((yield Call("Bash", command="env")))

    async with as_if_live(tmp_path, script, monkeypatch) as requests:
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        done = await play(tmp_path, None, SlotGuard(), slot=tmp_path / "work")

    assert billed in Claude().check(None, env, Sandbox(kind="bwrap"))[0]
    assert header in requests[0].headers.items()
    assert done.outcome == "done" and "PATH=" in done.answer
    assert KEY not in done.answer and TOKEN not in done.answer
    assert not list((tmp_path / "home").glob(".claude*"))


def test_a_sandboxed_cli_with_no_key_refuses_the_start_and_says_how_to_get_one():
    with pytest.raises(SetupError, match=r"claude setup-token.*ANTHROPIC_API_KEY"):
        Claude().check(None, {"ANTHROPIC_API_KEY": ""}, Sandbox(kind="landlock"))
    assert "ordinary login" in Claude(tools="engine").check(None, {}, Sandbox(kind="bwrap"))[0]
    container = ContainerSpec(name="box", config_dir="/claude-config")
    assert "/claude-config" in Claude().check(None, {}, Sandbox(container=container))[0]


async def test_a_script_is_never_given_the_persons_variables_or_keys(tmp_path, monkeypatch):
    def script(prompt):
        yield Say("hello")

    monkeypatch.setenv("PERSONAL", "from-the-parent")
    session = {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_OAUTH_TOKEN": TOKEN, "CLAUDE_CODE_USE_BEDROCK": "1"}
    # The real CLI starts only when its environment is as it should be.
    body = 'env > ../env; grep -qE "BEDROCK|0123456789|from-the-parent" ../env || exec "$CLI" "$@"'
    done = await play(tmp_path, script, backend=Claude(cli=wrapped(tmp_path, body)), env=session)
    assert done.answer == "hello"
    assert f"\nHOME={tmp_path}/" in "\n" + (tmp_path / "env").read_text()


async def test_a_config_folder_that_cannot_keep_the_conversation_is_refused_at_once(tmp_path, monkeypatch):
    async with as_if_live(tmp_path, None, monkeypatch) as requests:
        (tmp_path / "home/.claude").write_text("a file, where a folder should be")
        with pytest.raises(SpawnError, match="CLAUDE_CONFIG_DIR"):
            await play(tmp_path, None, env={"ANTHROPIC_API_KEY": KEY})
    assert requests == []


async def test_in_a_container_hooks_see_host_paths_and_a_later_run_resumes_in_another_slot(tmp_path):
    slots, cli, earlier = tmp_path / "slots", Claude().program({}, None), None
    for name in ("a", "b"):
        (slots / name).mkdir(parents=True)

    def script(prompt):
        yield Say("noted")
        yield Call("Write", file_path="/slots/b/note", content=prompt)
        yield Say((yield Call("Bash", command="pwd")))

    with running_container(f"{slots}:/slots", f"{cli}:/cli:ro") as container:
        for name in ("a", "b"):
            plugins = [Container(name=container, runtime="podman", mounts={slots: "/slots"}, cli="/cli")]
            places = {"run_dir": tmp_path / name, "state_dir": tmp_path / "state", "cwd": tmp_path}
            async with Engine([*plugins, SlotGuard()], backend="claude", model=script, **places) as engine:
                agent = await engine.api.agent.spawn(f"In {name}.", slot=slots / name, resume_from=earlier)
                done, earlier = await engine.api.agent.wait(agent.id), agent.id

    assert (done.answer, (slots / "b/note").read_text()) == ("/slots/b", "In a.")
    assert records(tmp_path / "b", "tool.call")[0]["input"]["file_path"] == str(slots / "b/note")


async def test_the_agents_shell_sees_no_setting_of_the_clis_and_an_admin_key_stays_outside(
    tmp_path, monkeypatch
):
    header, admin = "dummy-header-secret-0123456789", "dummy-admin-key-0123456789"

    def script(prompt):
        yield Say((yield Call("Bash", command="env; echo CLI; cat /proc/[0-9]*/environ | tr '\\0' '\\n'")))

    async with as_if_live(tmp_path, script, monkeypatch) as requests:
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Gateway: {header}")
        monkeypatch.setenv("ANTHROPIC_ADMIN_KEY", admin)
        monkeypatch.setenv("ANTHROPIC_FOUNDRY_API_KEY", admin)
        need("bwrap")
        done = await play(tmp_path, None, SlotGuard(sandbox="bwrap"), slot=tmp_path / "work")

    shell, _, processes = done.answer.partition("\nCLI\n")
    assert "PATH=" in shell and "ANTHROPIC_" not in shell
    assert header in processes and admin not in processes
    assert requests[0].headers["x-gateway"] == header
    assert header not in (tmp_path / "run/log.jsonl").read_text()


async def test_a_gateway_in_front_of_bedrock_gets_its_token(tmp_path, monkeypatch):
    seen = []

    def read(request):
        seen.append(request)
        return Response(status=403)

    async with as_if_live(tmp_path, None, monkeypatch, read=read):
        env = {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "ANTHROPIC_BEDROCK_BASE_URL": os.environ["ANTHROPIC_BASE_URL"],
            "ANTHROPIC_AUTH_TOKEN": TOKEN,
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        guard = SlotGuard(pass_env=["AWS_REGION", "AWS_EC2_METADATA_DISABLED"])
        await play(tmp_path, None, guard, env=env, slot=tmp_path / "work")
    assert seen and all(request.headers["authorization"] == f"Bearer {TOKEN}" for request in seen)


@pytest.mark.parametrize(
    ("switch", "keys"),
    [
        ("MANTLE", []),
        ("ANTHROPIC_GOOGLE_CLOUD", []),
        ("ANTHROPIC_AWS", ["ANTHROPIC_AWS_API_KEY"]),
        ("FOUNDRY", ["ANTHROPIC_FOUNDRY_API_KEY"]),
    ],
)
def test_each_cloud_is_a_sign_in_that_takes_only_its_own_keys(switch, keys):
    switch = f"CLAUDE_CODE_USE_{switch}"
    others = ("ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    env = {switch: "1", **dict.fromkeys(others, KEY)}
    assert switch in Claude().check(None, env, Sandbox(kind="bwrap"))[0]
    assert needed(env) == [switch, *keys]
