from pathlib import Path

import pytest

from support.guarded import bash, denied, read, write
from treadle.testing import Call
from treadle_plugins import SlotGuard
from treadle_plugins.slot_guard.secrets import secret_named


async def test_no_file_tool_reaches_a_secret_by_name_by_link_or_from_above(yard):
    (yard.slot / "link").symlink_to(yard.key)
    (yard.slot / ".env").write_text("dummy-private-setting")
    named = [
        read(yard.key),
        read("link"),
        read("/proc/self/environ"),
        write(".env"),
        Call("Edit", file_path=".env", old_string="dummy", new_string="x"),
        Call("Grep", pattern="dummy", path=str(yard.key.parent)),
        Call("Glob", pattern=f"{yard.key.parent}/*"),
        bash("cat ~/.ssh/id_dummy"),
        bash("cat .env"),
    ]
    above = [
        Call("Grep", pattern="private|theirs", path=str(yard.home), output_mode="content"),
        Call("Grep", pattern="private", output_mode="content"),
        Call("Glob", pattern="**/*", path=str(yard.home)),
    ]
    async with yard.engine(SlotGuard(sandbox="none", secrets=[yard.slot / ".env"])) as engine:
        assert all(map(denied, await yard.play(engine, *named)))
        assert await yard.play(engine, *above) == ["No matches found."] * 2 + ["No files found."]
    assert len(yard.records("guard-deny")) == len(named)


async def test_secrets_match_whole_components_and_a_default_can_be_taken_away(yard):
    for name in ("claude-config/.credentials.json", "claude-configurations/spec.md"):
        (yard.root / name).parent.mkdir()
        (yard.root / name).write_text("text")
    async with yard.engine(SlotGuard(sandbox="none", secrets=["../claude-config", "!~/.ssh"])) as engine:
        calls = (
            read(yard.root / "claude-config/.credentials.json"),
            read(yard.root / "claude-configurations/spec.md"),
        )
        seen = await yard.play(engine, *calls, read(yard.key))
    assert list(map(denied, seen)) == [True, False, False]


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("ls /claude-config", True),
        ("cat /claude-config/.credentials.json|wc", True),
        ('tar -C "/claude-config" -c .', True),
        ("x --dir=//claude-config/./a", True),
        ("cat ../../claude-config/a", True),
        ('cat "$HOME"/My\\ Keys/id', True),
        ("ls ${HOME}/'My Keys' ~", True),
        ("cat /srv/claude-configurations/spec.md", False),
        ("cat /claude-config.md /claude-config-2/a /srv/claude-config ./claude-config", False),
        ("echo claude-config", False),
    ],
)
def test_a_command_names_a_secret_only_by_its_whole_path(command, named):
    secrets = [Path("/claude-config"), Path("/home/me/My Keys")]
    assert bool(secret_named(command, secrets, home=Path("/home/me"), cwd=Path("/slots/a"))) == named


async def test_keys_stay_out_of_agents_and_commands_and_their_values_out_of_the_log(yard):
    keys = {"OPENAI_API_KEY": "dummy-openai-1", "GH_TOKEN": "dummy-github-2", "NPM_TOKEN": "dummy-npm-3"}
    keys |= {"npm_config__authToken": "dummy-run-together", "DB_PASSWD": "dummy-shortened"}
    show = 'echo "$OPENAI_API_KEY,$GH_TOKEN,$LATE_TOKEN,$NPM_TOKEN,$MAX_TOKENS"'
    guard = SlotGuard(sandbox="none", pass_env=["NPM_TOKEN"])
    async with yard.engine(guard, env={**keys, "MAX_TOKENS": "100000000"}) as engine:
        engine.api.env.set("LATE_TOKEN", "dummy-late-4")
        seen = await yard.play(engine, bash(show), write("leak", " ".join([*keys.values(), "dummy-late-4"])))
        done = await engine.api.process.run(["sh", "-c", show], slot=yard.slot)
        given = await engine.api.process.run(["sh", "-c", show], slot=yard.slot, env={"GH_TOKEN": "given"})
    assert seen[0] == done.stdout.strip() == ",,,dummy-npm-3,100000000"
    assert given.stdout.startswith(",given,")
    log = (yard.run_dir / "log.jsonl").read_text()
    assert "dummy-" not in log
    assert "100000000" in log


async def test_a_key_of_several_lines_that_is_set_while_the_agent_works_is_masked_too(yard):
    def script(prompt):
        engine.api.env.set("NPM_TOKEN", "dummy-rotated\ndummy-second \n")
        yield bash("echo $NPM_TOKEN | tee shown")

    async with yard.engine(SlotGuard(sandbox="none", pass_env=["NPM_TOKEN"])) as engine:
        await engine.api.agent.spawn("Work.", slot=yard.slot, model=script)
        await engine.idle()
    assert (yard.slot / "shown").read_text() == "dummy-rotated dummy-second\n"
    assert "dummy-" not in str(yard.records())


async def test_a_password_inside_a_url_stays_out_of_the_log(yard):
    env = {"DATABASE_URL": "postgresql://app:dummy-pw@localhost/app"}
    async with yard.engine(SlotGuard(sandbox="none"), env=env) as engine:
        assert await yard.play(engine, bash("echo $DATABASE_URL")) == [env["DATABASE_URL"]]
    assert "dummy-pw" not in str(yard.records())
