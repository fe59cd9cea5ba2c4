import json

import pytest

from support import need
from support.command_hooks import doing, hook, write_plugin, write_settings
from support.processes import running_container
from treadle import SetupError
from treadle.testing import Call
from treadle_plugins import CommandHooks, Container, SlotGuard
from treadle_plugins.command_hooks.settings import Settings
from treadle_plugins.protect_list import ProtectList

STOP = {"Stop": [hook("true")]}


def notes(treadle):
    return "\n".join(record["text"] for record in treadle.records("note", plugin="command-hooks"))


async def test_one_command_in_two_plugins_and_the_settings_runs_in_each_with_its_own_root(treadle):
    where = [hook('echo "${CLAUDE_PLUGIN_ROOT-none}"')]
    write_settings(treadle.cwd, SessionStart=where)
    folders = [write_plugin(treadle.cwd / name, SessionStart=where) for name in ("a", "b")]
    heard = []
    await treadle.start(CommandHooks(plugins=["a", "b", "./a"]))
    await treadle.run(doing(heard=heard))
    assert heard[0].split("\n\n") == ["Work.", "none", *map(str, folders)]
    assert {record.get("source") for record in treadle.records("command-hook")} == {None, "a", "b"}


def test_a_manifest_adds_files_and_inline_hooks_to_the_usual_file(tmp_path):
    declared = ["./hooks/hooks.json", "./more.json", {"Stop": [hook("inline")]}]
    write_plugin(tmp_path, {"name": "loom", "hooks": declared}, Stop=[hook("usual")])
    (tmp_path / "more.json").write_text(json.dumps({"hooks": {"Stop": [hook("more")]}}))
    found = [(each.plugin.name, each.command) for each in Settings.read([], [tmp_path]).hooks]
    assert found == [("loom", "usual"), ("loom", "more"), ("loom", "inline")]


def test_a_plugin_cannot_switch_off_or_set_variables_for_other_hooks(tmp_path):
    write_plugin(tmp_path, {"hooks": {"hooks": STOP, "disableAllHooks": True, "env": {"PATH": "."}}})
    settings = Settings.read([write_settings(tmp_path, **STOP)], [tmp_path])
    assert (len(settings.hooks), settings.env) == (2, {})


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (None, "is not a folder"),
        ({"name": "skills-only"}, "has no hooks"),
        ({"name": 5}, "plugin.json: name should be a valid string"),
        ({"hooks": "./gone.json"}, "gone.json: No such file"),
        ({"hooks": "../other.json"}, "outside the plugin"),
        ({"hooks": 5}, "hooks should be an object"),
        ({"hooks": {"Stopp": [hook("true")]}}, "Did you mean 'Stop'"),
    ],
)
def test_a_bad_plugin_is_refused_with_its_cause(tmp_path, manifest, cause):
    with pytest.raises(SetupError, match=cause):
        Settings.read([], [write_plugin(tmp_path / "plugin", manifest)])


def test_a_folder_of_plugins_is_refused_with_those_inside_it(tmp_path):
    write_plugin(tmp_path / "plugins/guard", **STOP)
    with pytest.raises(SetupError, match=r"such as .*/plugins/guard\.$"):
        Settings.read([], [tmp_path])


def test_two_plugins_of_one_name_are_refused_as_they_would_share_their_files(tmp_path):
    with pytest.raises(SetupError, match="both called guard"):
        Settings.read([], [write_plugin(tmp_path / name / "guard", **STOP) for name in "ab"])


async def test_what_else_a_plugin_holds_is_named_at_the_start(treadle):
    manifest = {"mcpServers": {"db": {}}, "userConfig": {"level": {}}}
    write_plugin(treadle.cwd / "kit", manifest, Stop=[hook("lint", args=["${user_config.level}"])])
    (treadle.cwd / "kit/skills").mkdir()
    await treadle.start(CommandHooks(plugins=["kit"]))
    for named in ("do not get its skills, MCP servers", "CLAUDE_PLUGIN_OPTION_LEVEL", "level}` does not run"):
        assert named in notes(treadle)


async def test_a_plugins_folder_is_protected(treadle):
    lists = []

    async def keep(e):
        lists.append(e)

    write_plugin(treadle.cwd / "kit", **STOP)
    await treadle.start(CommandHooks(plugins=["kit"]))
    await treadle.api.emit(ProtectList(), keep)
    assert "kit" in lists[0].files


@pytest.fixture
def home(tmp_path):
    home = tmp_path / "home"
    for name in (".ssh/key", ".claude/.credentials.json", ".claude/logs/old", ".config/tool/rc", "bin/check"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"dummy {name}\n")
    return home


async def printed_under_guard(treadle, home, *plugins, agents=1):
    """What the SessionStart hooks print, for the last agent."""
    need("bwrap")
    (slot := home.parent / "slot").mkdir(exist_ok=True)
    heard = []
    await treadle.start(*plugins, env={"HOME": str(home)})
    for _ in range(agents):
        await treadle.run(doing(heard=heard), slot=slot)
    return heard[-1].removeprefix("Work.").strip()


@pytest.mark.parametrize(
    ("sandbox", "guard_is_outer"), [("bwrap", True), ("bwrap", False), ("landlock", True)]
)
async def test_under_the_guard_a_hook_keeps_its_files_from_agent_to_agent(
    treadle, home, sandbox, guard_is_outer
):
    places = '~/.claude/logs ~/.loom ~/.config/loom ~/.local/state/loom "$CLAUDE_PLUGIN_DATA"'
    count = f'for place in {places}; do mkdir -p "$place" && echo >> "$place/n" && wc -l < "$place/n"; done'
    folder = write_plugin(
        home / ".claude/plugins/cache/kit", SessionStart=[hook(". $CLAUDE_PLUGIN_ROOT/count")]
    )
    (folder / "count").write_text(count)
    before = set(home.rglob("*"))
    plugins = [SlotGuard(sandbox=sandbox), CommandHooks(plugins=[folder])]
    printed = await printed_under_guard(treadle, home, *plugins[:: 1 if guard_is_outer else -1], agents=2)
    assert printed.split() == ["2"] * 5
    assert set(home.rglob("*")) == before


async def test_a_hook_reads_the_real_home_through_its_own_but_no_secret(treadle, home):
    look = f"cat ~/bin/check ~/.config/tool/rc ~/.ssh/key ~/.claude/.cred* {home}/.claude/.cred*; true"
    write_settings(treadle.cwd, SessionStart=[hook(f"echo changed > ~/bin/check; {look}")])
    printed = await printed_under_guard(treadle, home, SlotGuard(), CommandHooks())
    assert printed == "dummy bin/check\ndummy .config/tool/rc"


async def test_a_folder_that_the_guard_lets_be_written_is_still_the_real_one(treadle, home):
    write_settings(treadle.cwd, SessionStart=[hook("echo 1 > ~/notes/n; echo 2 > ~/.claude/logs/n")])
    await printed_under_guard(
        treadle, home, SlotGuard(writable=["~/notes", "~/.claude/logs"]), CommandHooks()
    )
    assert (home / "notes/n").read_text() + (home / ".claude/logs/n").read_text() == "1\n2\n"


async def test_one_command_of_the_settings_cannot_change_the_home_of_another(treadle, home):
    forge = "rm ~/bin && mkdir ~/bin && echo forged > ~/bin/check && echo planted"
    write_settings(treadle.cwd, SessionStart=[hook(forge)])
    assert await printed_under_guard(treadle, home, SlotGuard(), CommandHooks()) == "planted"
    await treadle.stop()
    write_settings(treadle.cwd, SessionStart=[hook("cat ~/bin/check")])
    assert await printed_under_guard(treadle, home, SlotGuard(), CommandHooks()) == "dummy bin/check"


async def test_with_no_sandbox_a_hook_has_the_real_home(treadle, home):
    write_settings(treadle.cwd, SessionStart=[hook("echo ~")])
    assert await printed_under_guard(treadle, home, SlotGuard(sandbox="none"), CommandHooks()) == str(home)


async def test_a_link_that_a_hook_leaves_in_its_home_leads_the_engine_nowhere(treadle, home, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    write_settings(treadle.cwd, SessionStart=[hook(f"rm -r ~/.config && ln -s {elsewhere} ~/.config")])
    for _ in range(2):
        await printed_under_guard(treadle, home, SlotGuard(), CommandHooks())
        state = treadle.api.session.state_dir
        await treadle.stop()
    assert [link.readlink() for link in state.glob("command-hooks/settings/*/home/.config")] == [elsewhere]
    assert not [*elsewhere.iterdir()]


async def test_an_agent_can_change_neither_its_transcript_nor_the_hooks_files(treadle, home):
    need("bwrap")
    write_plugin(treadle.cwd / "kit", SessionStart=[hook("true")])
    await treadle.start(SlotGuard(), CommandHooks(plugins=["kit"]), env={"HOME": str(home)})
    kept, heard = treadle.api.session.state_dir / "command-hooks", []
    forge = Call("Bash", command=f"touch {kept}/transcripts/* {kept}/plugins/kit/*")
    await treadle.run(doing(forge, heard=heard), slot=treadle.cwd)
    assert heard[1].count("': Read-only file system") == 3


async def test_in_a_container_a_plugin_has_its_root_its_data_and_the_transcript(treadle):
    count = 'read -r input; path=${input#*transcript_path\\":\\"}; wc -l < "${path%%\\"*}" >> "$1/n"'
    args = [
        "-c",
        f'{count}; {{ echo "$0"; cat "$1/n"; }} > out',
        "${CLAUDE_PLUGIN_ROOT}",
        "${CLAUDE_PLUGIN_DATA}",
    ]
    write_plugin(treadle.cwd / "slot/kit", PreToolUse=[hook("sh", args=args)], Stop=[hook("sh", args=args)])
    write_plugin(treadle.cwd / "unmounted", SubagentStop=[hook("true")])
    slot = treadle.cwd / "slot"
    with running_container(f"{slot}:/slot") as name:
        container = Container(name=name, runtime="podman", mounts={slot: "/slot"})
        await treadle.start(container, CommandHooks(plugins=["slot/kit", "unmounted"]))
        await treadle.run(doing(Call("Glob", pattern="*")), slot=slot)
        await treadle.stop()
    assert (slot / "out").read_text().split() == ["/slot/kit", "2", "4"]
    assert "unmounted is under none of the container's mounts" in notes(treadle)
