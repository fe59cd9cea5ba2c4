"""What `protect` makes of a commit. Git is real, and the test raises `task.merge` as the loop would."""

import os
import subprocess

import pytest

from support.command_hooks import hook as command_hook
from support.command_hooks import write_settings
from support.engines import hook
from treadle import Config, Engine, SetupError, Verdict, load_plugin
from treadle_plugins import (
    CannotTell,
    CommandHooks,
    Gate,
    GateResult,
    Protect,
    ProtectList,
    TaskMerge,
    TaskStart,
    TrialGate,
)

PLUGIN = "from treadle import on\n@on('turn.start')\nasync def see(api, e, next):\n    await next(e)\n"
FILES = {"check.sh": "exit 1\n", "app.py": "", "tests/test_a.py": "a\n", "tests/data/a": "a\n"}


def run(shop, command):
    subprocess.run(["bash", "-ec", command], cwd=shop.repo, env=shop.env, check=True)


def commit(shop, command):
    run(shop, f"{command}\ngit add -A; git commit -qm Change")
    return shop.git("rev-parse", "HEAD")


async def judge(shop, work, *plugins, before="true", gate="./check.sh", **options):
    """The reasons for a review as one text, or the denial. The checkout is at the target meanwhile."""
    shop.write({**FILES, ".git/info/exclude": ".treadle\n"})
    base = commit(shop, before)
    e = TaskMerge(task_id="t", text="", slot=shop.root / "no-slot", base=base, commit=commit(shop, work))
    shop.git("reset", "-q", "--hard", base)
    reasons = []

    async def core(e):
        reasons.extend(e.review)
        return Verdict()

    loaded = [Protect(**options), Gate(commands=[gate]), *plugins]
    env = dict.fromkeys(os.environ) | shop.env
    async with Engine(loaded, run_dir=shop.state, cwd=shop.repo, env=env) as engine:
        await engine.api.emit(TaskStart(task_id="t", text="", attempt=1, slot=e.slot))
        verdict = await engine.api.emit(e, core)
    return "\n".join(reasons) if verdict.deny is None else verdict


def naming(names):
    return f"It changes protected files: {names}."


@pytest.mark.parametrize(
    ("work", "names"),
    [
        (": > check.sh; echo '# x' > treadle.toml", "check.sh, treadle.toml"),
        ("rm check.sh", "check.sh"),
        ("mv check.sh other", "check.sh"),
        ("chmod +x check.sh", "check.sh"),
        ("ln -sf /bin/true check.sh", "check.sh"),
        ("rm check.sh; mkdir check.sh; touch check.sh/x", "check.sh, check.sh/x"),
        ("touch Check.SH", "Check.SH"),
        ("echo 'check.sh eol=crlf' > .gitattributes", ".gitattributes"),
    ],
)
async def test_any_change_to_a_protected_file_asks_for_a_review(shop, work, names):
    assert await judge(shop, work) == naming(names)


@pytest.mark.parametrize(
    "work",
    [
        "echo 1 > app.py; rm tests/test_a.py",
        "mkdir docs; touch docs/check.sh docs/treadle.toml check.sh.md",
        "ln -s check.sh alias",
        "echo '*.bat eol=crlf' > .gitattributes",
    ],
)
async def test_other_work_asks_for_none(shop, work):
    assert await judge(shop, work) == ""


@pytest.mark.parametrize(
    ("before", "gate", "work", "names"),
    [
        ("true", "! test -e ci/x || ci/x", "mkdir ci; touch ci/x ci/y", "ci/x"),
        ("true", "! test -e ci/x || ci/x", "ln -s tests ci", "ci"),
        ("ln -s check.sh b; ln -s b a", "./a", ": > check.sh", "check.sh"),
        ("ln -s check.sh b; ln -s b a", "./a", "ln -sf app.py b", "b"),
        ("ln -s tests/data ci", "sh ci/a", ": > tests/data/a; touch tests/data/b", "tests/data/a"),
        ("ln -s later a", "./a", "touch later", "later"),
        ("ln -s a b; ln -s b a", "./a", "ln -sfn app.py b", "b"),
        ('ln -s "$PWD/check.sh" a', "./a", ": > check.sh", "check.sh"),
        ("touch '[x] *.sh'", "sh '[x] *.sh'", "echo 1 > '[x] *.sh'", "[x] *.sh"),
        ("true", "sh caf\xe9", "touch cafe\u0301", "cafe\u0301"),
        ("true", "python -m pytest", "touch pytest.py", "pytest.py"),
        ("true", "for t in *.sh; do sh $t; done", ": > check.sh; touch new.sh", "check.sh"),
    ],
)
async def test_a_script_is_protected_wherever_its_name_leads(shop, before, gate, work, names):
    assert await judge(shop, work, before=before, gate=gate) == naming(names)


async def test_a_script_in_a_submodule_is_protected_even_if_git_is_told_to_ignore_that(shop):
    point = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),ci"
    shop.git("config", "diff.ignoreSubmodules", "all")
    before = f"mkdir ci; {point}"
    assert await judge(shop, f"{point}; touch x", before=before, gate="ci/x") == naming("ci")


async def test_an_odd_name_is_matched_and_shown_as_text(shop):
    work = r"mkdir $'a\nb'; touch $'a\nb/x.mk' $'caf\xe9.mk' $'\e[2J.mk'"
    reason = await judge(shop, work, paths=["*.mk"])
    assert reason == naming(r"\x1b[2J.mk, a\nb/x.mk, caf\xe9.mk")


@pytest.mark.parametrize(
    ("table", "file"),
    [
        ('[plugins."./hooks/mine.py"]', "hooks/mine.py"),
        ('[plugins."hooks/../hooks/mine.py:Mine"]', "hooks/mine.py"),
        ('[plugins."~/link.py"]', "hooks/mine.py"),
        ('model = "script:hooks/agent.py:work"', "hooks/agent.py"),
        ('[plugins.gate]\ncommands = ["hooks/next"]', "hooks/next"),
        ('[plugins.factory]\nsetup = ["sh hooks/prepare"]', "hooks/prepare"),
        ('[plugins.mcp-servers.servers.a]\ncommand = ["python", "s.py"]\ncwd = "hooks"', "hooks/s.py"),
        ('[backends.mine]\ncommand = ["hooks/agent", "--acp"]', "hooks/agent"),
    ],
)
async def test_what_the_next_start_would_run_is_protected_before_it_exists(shop, monkeypatch, table, file):
    monkeypatch.setenv("HOME", shop.env["HOME"])
    (shop.root / "home/link.py").symlink_to(shop.repo / "hooks/mine.py")
    shop.write({"treadle.toml": table})
    assert await judge(shop, f"mkdir hooks; touch {file} hooks/other.py") == naming(file)


async def test_a_module_that_a_plugin_has_imported_is_protected(shop, monkeypatch):
    shop.write({"mine.py": f"import protected_helper\n{PLUGIN}", "lib/protected_helper.py": ""})
    monkeypatch.syspath_prepend(shop.repo / "lib")
    plugin = load_plugin("mine.py", cwd=shop.repo)
    assert await judge(shop, "echo 1 > lib/protected_helper.py", plugin) == naming("lib/protected_helper.py")


async def test_command_hooks_are_protected_with_their_scripts(shop):
    write_settings(shop.repo, Stop=[command_hook('"$CLAUDE_PROJECT_DIR"/guard')])
    work = "touch guard; echo {} > .claude/settings.local.json"
    assert await judge(shop, work, CommandHooks()) == naming(".claude/settings.local.json, guard")


async def test_a_plugin_can_name_its_own_files(shop):
    @hook(ProtectList)
    async def mine(api, e, next):
        await next(e.including(files=["app.py"]))

    assert await judge(shop, "rm app.py", mine) == naming("app.py")


async def test_a_list_that_is_not_whole_passes_nothing(shop):
    @hook(ProtectList)
    async def broken(api, e, next):
        raise KeyError("rules")

    verdict = await judge(shop, "rm app.py", broken)
    assert isinstance(verdict, CannotTell) and "broken" in verdict.deny


@pytest.mark.parametrize(
    ("paths", "reason"),
    [
        ([], ""),
        (["./app.py"], naming("app.py")),
        (["tests"], naming("tests/data/a, tests/test_a.py")),
        (["tests/**", "!tests/data/**"], naming("tests/test_a.py")),
        (["linked/*"], naming("tests/data/a")),
    ],
)
async def test_paths_replaces_the_default_list(shop, paths, reason):
    work = "rm -r check.sh app.py tests"
    assert await judge(shop, work, before="ln -s tests/data linked", paths=paths) == reason


async def test_lists_that_have_fallen_behind_the_project_are_named(shop):
    await judge(shop, "touch x", paths=["Makefile"], tests=["test/**"])
    assert [record["text"] for record in shop.records("note")] == [
        "protect: `tests` matches no committed file.",
        "protect: `paths` leaves out check.sh.",
    ]


@pytest.mark.parametrize("pattern", ['"tests"', '[""]', '["../x"]', '["~/x"]', '["*.{js,ts}"]', r"['x\']"])
def test_a_pattern_that_could_match_nothing_refuses_the_start(tmp_path, pattern):
    (tmp_path / "treadle.toml").write_text(f"[plugins.protect]\ntests = {pattern}")
    with pytest.raises(SetupError, match=r"plugin protect: .*tests"):
        Config.read(tmp_path).load_plugins()


def second_gate(result, commits, exit_code=1):
    @hook(TrialGate)
    async def trial(api, e, next):
        commits.append(e.commit)
        return GateResult(result=result, command="check", exit_code=exit_code, output="x" * 20_000)

    return trial


@pytest.mark.parametrize(
    "work",
    [
        "rm tests/test_a.py",
        "echo skip >> tests/test_a.py",
        "mv tests/test_a.py tests/off_a.py",
        "chmod +x tests/test_a.py",
        "touch conftest.py tests/test_new.py",
        "rm -r tests; ln -s /tmp tests",
        "rm -r tests/data; touch tests/data",
        "rm tests/test_a.py; mkdir tests/test_a.py; touch tests/test_a.py/x",
        r"mkdir $'a\nb'; touch $'a\nb/conftest.py' $'tests/caf\xe9'",
        "echo 1 > fixture",
        "echo '*.py working-tree-encoding=UTF-16LE' > tests/.gitattributes; rm tests/*.py",
        "echo 'test_a.py ident' > .gitattributes",
    ],
)
async def test_the_second_gate_gets_the_work_with_exactly_the_targets_tests(shop, work):
    commits, before = [], "touch fixture; ln -s ../fixture tests/linked"
    tests = ["tests/**", "**/conftest.py"]
    await judge(shop, f"{work}; touch mine", second_gate("pass", commits), before=before, tests=tests)
    assert shop.git("diff", "--name-status", "main", *commits) == "A\tmine"


async def test_a_link_from_the_tests_to_the_code_does_not_hide_the_work_from_it(shop):
    commits, work = [], "echo broken > app.py; rm tests/test_a.py"
    await judge(shop, work, second_gate("pass", commits), before="ln -s ../app.py tests/", tests=["tests/**"])
    assert [shop.git("diff", "--name-only", "main", commit) for commit in commits] == ["", "app.py"]


async def test_an_old_test_that_misses_a_deleted_program_has_failed(shop):
    reason = await judge(shop, "rm app.py tests/*.py", second_gate("unknown", [], 127), tests=["tests/**"])
    assert reason.startswith("With tests/test_a.py as on the target, the gate fails.")


async def test_work_that_touches_no_test_gets_no_second_gate(shop):
    commits = []
    assert await judge(shop, "rm app.py", second_gate("fail", commits), tests=["tests/**"]) == ""
    assert commits == []


async def test_a_wildcard_in_the_gate_leaves_tests_to_the_second_gate(shop):
    options = {"before": "touch tests/a.sh", "gate": "for t in tests/*.sh; do sh $t; done"}
    work = "echo true | tee tests/a.sh > tests/b.sh"
    assert await judge(shop, work, second_gate("pass", []), tests=["tests/**"], **options) == ""


async def test_a_second_gate_that_could_not_run_passes_nothing(shop):
    verdict = await judge(shop, "rm tests/test_a.py", second_gate("unknown", []), tests=["tests/**"])
    assert isinstance(verdict, CannotTell) and "could not run" in verdict.deny


async def test_it_does_not_keep_work_from_a_review_that_it_needs_anyway(shop):
    reason = await judge(shop, "rm -r check.sh tests", second_gate("unknown", []), tests=["tests/**"])
    assert reason.startswith(naming("check.sh")) and "could not run" in reason
