import pytest

from treadle import ContainerSpec, Sandbox
from treadle_plugins.command_hooks.matching import Rule as Condition
from treadle_plugins.rules.call import Call
from treadle_plugins.rules.lists import RuleList
from treadle_plugins.rules.paths import Folders


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    top = tmp_path_factory.mktemp("top")
    for name in ("project/locked", "project/src", "dotfiles", "home"):
        (top / name).mkdir(parents=True)
    (top / "project/.env").touch()
    for link, target in {
        "project/door": "locked",
        "project/src/up": "../locked",
        "project/dangling": "locked/new",
        "project/locked/out": "../src",
        "project/loop": "loop",
        "home/.ssh": "../dotfiles",
        "alias": "project",
    }.items():
        (top / link).symlink_to(target)
    return top / "alias"


def covered(project, rules, tool, input, *, denies=True, sandbox=None):
    folders = Folders(cwd=project, project=project, home=project.parent / "home")
    call = Call(tool, input, folders, sandbox or Sandbox())
    return any(rule.match(call) for rule in RuleList(where="", texts=rules, denies=denies).parse(project))


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("locked/**", "locked/a ./src/../locked/a/b src/locked/a LOCKED/a", "lockedout/a ../locked/a loop"),
        ("/locked/**", "locked/a ../project/locked/a", "src/locked/a"),
        ("/locked/**", "door/a dangling src/up/../locked/a locked/out/a", "door/../a src/a"),
        ("/door/**", "locked/a door/a", "src/a"),
        ("locked", "locked locked/a src/locked", "unlocked"),
        ("./.env", ".env src/.env", ".env.example"),
        ("*.SECRET", "i.secret src/I.SECRET", "secret"),
        ("src/*.py", "src/a.py", "src/deep/a.py lib/src/a.py"),
        ("docs/*", "docs/a docs/deep/a", "lib/docs/a"),
        ("~/.ssh/**", "~/.ssh/id ../home/.ssh/id ../dotfiles/id", ".ssh/id"),
        ("//**/*.pem", "../a.pem /etc/a.pem", "a.txt"),
        ("#draft(1)", "#draft(1)", "draft"),
    ],
)
def test_a_path_is_read_as_gitignore_reads_it_with_links_followed(project, pattern, inside, outside):
    names = f"{inside} {outside}".split()
    found = [name for name in names if covered(project, [f"Edit({pattern})"], "Write", {"file_path": name})]
    assert found == inside.split()


def test_an_exception_takes_files_out_of_the_rules_before_it(project):
    rules = ["Read(*.env)", "Read(locked/**)", "Read(!sample.env)"]
    names = ["a.env", "sample.env", "src/sample.env", "locked/sample.env"]
    found = [name for name in names if covered(project, rules, "Read", {"file_path": name})]
    assert found == ["a.env", "locked/sample.env"]


@pytest.mark.parametrize(
    ("rule", "denies", "tools"),
    [
        ("Edit(locked/**)", True, "Write Edit MultiEdit NotebookEdit"),
        ("Write(locked/**)", True, "Write Edit MultiEdit NotebookEdit"),
        ("Edit", True, "Write Edit MultiEdit NotebookEdit"),
        ("Write", True, "Write"),
        ("Read(locked/**)", True, "Read Grep Glob Write Edit MultiEdit NotebookEdit"),
        ("Read(locked/**)", False, "Read Grep Glob"),
        ("Grep(locked/**)", True, "Grep"),
    ],
)
def test_a_rule_covers_each_tool_that_does_what_it_names(project, rule, denies, tools):
    inputs = {
        "Read": {"file_path": "locked/a"},
        "Grep": {"pattern": "a", "path": "door"},
        "Glob": {"pattern": "locked/*.py"},
        **{tool: {"file_path": "locked/a"} for tool in ("Write", "Edit", "MultiEdit")},
        "NotebookEdit": {"notebook_path": "locked/a"},
    }
    found = [tool for tool, input in inputs.items() if covered(project, [rule], tool, input, denies=denies)]
    assert found == tools.split()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo a > locked/a", True),
        ("make 2>>door/log", True),
        ('{ echo a; } &> "locked/$name"', True),
        ("cat <<EOF > locked/a\ntext\nEOF", True),
        ("> locked/a", True),
        ("cd locked && echo a > a", True),
        ("bash -c 'cd src; touch up/a'", True),
        ("make | sudo tee -a locked/log", True),
        ("sed -i s/a/b/ locked/a", True),
        ("rm -rf locked", True),
        ("cp a locked", True),
        ("mv locked/a b", True),
        ("wc -l < .env", True),
        ("echo $(<.env)", True),
        ("grep -A 2 KEY .env", True),
        ("cat .en*", True),
        ('cat "$HOME/.ssh/id"', True),
        ("cd; cat .ssh/id", True),
        ("echo 'open", True),
        ("cd src && cd - && echo a > locked/a", True),
        ("pushd src && popd && echo a > locked/a", True),
        ("pushd locked; pushd ../src; pushd; touch a", True),
        ("for d in src app; do cd $d; cd ..; done; echo a > locked/a", True),
        ('cd src; cd "$(git rev-parse --show-toplevel)"; touch locked/a', True),
        ("cp -t locked a", True),
        ("mv --target-directory=locked a b", True),
        ("sed -ne s/a/b/p -i.before locked/a", True),
        ("sed -i '' s/a/b/ locked/a", True),
        ("grep --regexp=KEY .env", True),
        ("grep -ieKEY .env", True),
        ("grep '' .env", True),
        ("grep -- -KEY .env", True),
        ("jq -e . .env", True),
        ("cat .env{,.local}", True),
        ("rm {src,lo{ck,ad}ed}/a", True),
        ("sed -i s/a/b/ s*/up/", True),
        ("pushd locked && popd && touch a", False),
        ("cd locked; cd -; touch a", False),
        ("cp -t src locked/a", False),
        ("grep -rn KEY . --exclude .env; rg -g '*.py' .env src; grep -e a -e .env b", False),
        ("echo == Tests ==; [[ a == b ]] || (( 1 == 2 ))", False),
        ("cp .env.example .env", False),
        ("(cd locked); echo a > a", False),
        ("cd src && echo a > locked/a", False),
        ("cat locked/a > b 2>&1; cp locked/a b; sed s/a/b/ locked/a", False),
        ("echo '> locked/a' .env; grep .env .gitignore", False),
        ("$TOOL > $OUT; cat *", False),
    ],
)
def test_a_path_rule_covers_the_files_that_a_command_names(project, command, expected):
    rules = ["Edit(/locked/**)", "Read(.env)", "Read(~/.ssh/**)"]
    assert covered(project, rules, "Bash", {"command": command}) == expected


def test_a_hooks_if_holds_for_a_name_outside_the_project(project):
    assert Condition("Write", "*.env").holds("Write", {"file_path": "/elsewhere/a.env"}, project)


def test_a_command_in_a_container_is_judged_by_the_hosts_paths(project):
    sandbox = Sandbox(container=ContainerSpec(name="box", mounts={project: "/app"}))
    assert covered(project, ["Edit(/locked/**)"], "Bash", {"command": "> /app/locked/a"}, sandbox=sandbox)


@pytest.mark.parametrize(
    ("rule", "tool", "input", "expected"),
    [
        ("Bash(*)", "Bash", {}, True),
        ("Bash(rm *)", "Monitor", {"command": "rm a"}, True),
        ("Bash(run_in_background:true)", "Bash", {"run_in_background": True}, True),
        ("Bash(run_in_background:true)", "Bash", {"command": "ls"}, False),
        ("Bash(timeout:*)", "Bash", {"command": "timeout 5 ls"}, True),
        ("mcp__docs", "docs__find", {}, True),
        ("mcp__docs__f*", "mcp__docs__find", {}, True),
        ("docs__find", "mcp__docs__find", {}, True),
        ("mcp__doc", "docs__find", {}, False),
        ("mcp__*", "todo", {}, False),
        ("Task(Explore)", "Agent", {"subagent_type": "Explore"}, True),
        ("Agent(model:opus)", "Agent", {"model": "haiku"}, False),
        ("Agent(run_in_background:true)", "Agent", {"run_in_background": True}, True),
        ("Agent(tools:reviewer)", "Agent", {"subagent_type": "tools:reviewer"}, True),
        ("Skill(deploy *)", "Skill", {"skill": "deploy"}, True),
        ("WebFetch(domain:example.com)", "WebFetch", {"url": "https://me@EXAMPLE.com.:8/a"}, True),
        ("WebFetch(domain:example.com)", "WebFetch", {"url": "https://a.example.com"}, False),
        ("WebFetch(domain:*.example.com)", "WebFetch", {"url": "https://a.b.example.com"}, True),
        ("WebFetch(domain:example.*)", "WebFetch", {"url": "https://example.a.com"}, False),
    ],
)
def test_other_rules_look_at_the_tools_name_or_at_one_field(project, rule, tool, input, expected):
    assert covered(project, [rule], tool, input) == expected
