import random
import shlex
import subprocess
from pathlib import Path

import pytest

from treadle_plugins.rules.call import Call
from treadle_plugins.rules.paths import Folders
from treadle_plugins.rules.rule import parse_rule
from treadle_plugins.rules.syntax import MAX_BYTES

PUSH = "Bash(git push *)"


def verdict(rule, command):
    folders = Folders(cwd=Path("/p"), project=Path("/p"), home=Path("/h"))
    match = parse_rule(rule, denies=True).match(Call("Bash", {"command": command}, folders))
    return "free" if match is None else "doubt" if match.doubt else "covered"


SPELLINGS = [
    "git push",
    "git  push  origin main",
    "git push # why",
    "git push>/dev/null",
    "2>/dev/null git push",
    "git 2>&1 push",
    "git >/dev/null push origin",
    "git 3>&- push",
    "git <<<text push",
    "git 3<>/dev/null push",
    "'git' \"push\"",
    "g'i't pu\"sh\"",
    "\\git p\\ush",
    "gi\\\nt \\\n  push",
    "git $'pu\\x73h'",
    'git $"push"',
    "A=1 B='x y' git push",
    "./git push",
    '"$PWD/git" push',
    "git -C . -c a=b --no-pager push",
    "command git push",
    "env -u X A=1 git push",
    "env -S 'git push'",
    "timeout -s KILL 5 git push",
    "timeout --signal=KILL -k 9 5s nice -n 5 git push",
    "stdbuf -oL git push",
    "stdbuf -o L git push",
    "time -p git push",
    "echo a | xargs -n 1 git push",
    "echo a | xargs -I{} git push {}",
    "find . -maxdepth 0 -exec git push {} \\;",
    "flock -w 9 . git push",
    "git push 'ä 🙂' {🙂",
]
# Each puts a command where bash runs it.
RUNNING = [
    "true; {}\n",
    "true && {}\n",
    "false || {}\n",
    "true | {}\n",
    "true\n{}\n",
    "true | true | true\n{}\ntrue >/dev/null",
    "! {}\n",
    "( {}\n)",
    "{{ {}\n}} 2>&1",
    "time {{ {}\n}}",
    "if true; then {}\nfi",
    "for x in 1; do {}\ndone",
    "case a in a) {}\n;; esac",
    "f() {{ {}\n}}; f",
    "echo $( {}\n)",
    'echo "a $( {}\n) b"',
    "x=$( {}\n)",
    "export x=$( {}\n)",
    "[[ -n $( {}\n) ]]",
    "echo ${{unset:-$( {}\n)}}",
    "cat <( {}\n)",
    "cat <<<$( {}\n)",
    "echo `true` `{ticked}\n`",
    "echo ${{unset:-`{ticked}\n`}}",
    "cat <<END{n}\n  $( {}\n)\nEND{n}\n",
    "cat <<END{n}\nit's `{ticked}\n`\nEND{n}\n",
    "bash <<'END{n}'\n{}\nEND{n}\n",
    "cat <<END{n} 2>&1 | cat; true\nEND{n} isn't yet\nEND{n}\n{}\n",
    "cat <<A{n} <<-'B{n}'\n(\nA{n}\n\t(\n\tB{n}\n{}\n",
    "echo '<<true' $((1 <<true)) # <<true\n{}\ntrue\n",
    "x=$(true) 2>/dev/null; [ a$/ = ~ -o b ] && {}\n",
    "bash -c {quoted}",
    "bash -eo pipefail +e -c {quoted} name",
    "bash <<<{quoted}",
    "eval {quoted}",
    "(trap {quoted} EXIT)",
]
# Each puts it where it is only text.
QUOTING = [
    "echo {quoted}",
    "x={quoted}",
    "cat <<'END{n}'\n{}\nEND{n}\n",
    "bash -c true {quoted}",
    "git commit -m {quoted}",
]


def placed(command, place, n=0):
    ticked = command.replace("\\", "\\\\").replace("`", "\\`")
    return place.format(command, quoted=shlex.quote(command), ticked=ticked, n=n)


def pushes_under_bash(commands, folder):
    """Whether each reaches a stand-in for git with `push`."""
    (folder / "git").write_text(
        '#!/bin/sh\n[ "$1" = commit ] && exit\nfor a; do [ "$a" = push ] && : > "$MARK"; done; true\n'
    )
    (folder / "git").chmod(0o755)
    script = "".join(f"(export MARK={n}; eval {shlex.quote(each)})\n" for n, each in enumerate(commands))
    (folder / "script").write_text(script)
    env = {"PATH": f"{folder}:/usr/bin:/bin", "HOME": str(folder)}
    subprocess.run(["bash", "script"], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    return [(folder / str(n)).exists() for n in range(len(commands))]


def test_a_rule_covers_just_the_lines_in_which_bash_runs_the_command(tmp_path):
    lines = [*SPELLINGS, *(placed("git push", place) for place in RUNNING + QUOTING)]
    ran = pushes_under_bash(lines, tmp_path)
    assert ran == [True] * len(SPELLINGS + RUNNING) + [False] * len(QUOTING)
    expected = {line: "covered" if pushed else "free" for line, pushed in zip(lines, ran, strict=True)}
    assert {line: verdict(PUSH, line) for line in lines} == expected


def test_no_nesting_hides_a_command_that_bash_runs(tmp_path):
    chance, lines = random.Random(1), []
    for _ in range(200):
        line = chance.choice(SPELLINGS)
        for n in range(chance.randint(1, 3)):
            line = placed(line, chance.choice(RUNNING), n)
        lines.append(line)
    pushing = [line for line, ran in zip(lines, pushes_under_bash(lines, tmp_path), strict=True) if ran]
    assert len(pushing) > 160
    assert [line for line in pushing if verdict(PUSH, line) == "free"] == []


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        (PUSH, 'echo "a; git push"', "free"),
        (PUSH, "grep -r 'git push' . # git push", "free"),
        (PUSH, "git pushy; git pull; git log push", "free"),
        (PUSH, "command -v git push; sudo echo git push", "free"),
        (PUSH, "git commit -m \"$(cat <<'EOF'\nDon't `git push` (yet)\nEOF\n)\"", "free"),
        (PUSH, "cat > notes <<EOF\ngit push on $(date)\nEOF", "free"),
        (PUSH, 'git log $RANGE; "$VENV/bin/pip" list; bash "$script"; "$PYTHON" -m pytest', "free"),
        (PUSH, "cat <<EOF | git push\ntext\nEOF", "covered"),
        (PUSH, "sudo -Eu me git push", "covered"),
        (PUSH, "watch -n 5 'git push'", "covered"),
        (PUSH, "su me -c 'git push'", "covered"),
        (PUSH, "coproc git push", "covered"),
        (PUSH, "git push 'open", "covered"),
        ("Bash(git push:*)", "git push origin", "covered"),
        ("Bash(git\xa0push  *)", "git push origin", "covered"),
        ("Bash(git push)", "git push origin", "free"),
        ("Bash(ls*)", "lsof", "covered"),
        ("Bash(ls *)", "lsof", "free"),
        ("Bash(git * main)", "git merge main", "covered"),
        ("Bash(git * main)", "git merge $BRANCH", "free"),
        ("Bash(* --help *)", "npm --help", "free"),
        ("Bash(ls a?[b])", "ls 'a?[b]'", "covered"),
        ("Bash(ls a?)", "ls ab", "free"),
        ("Bash(git commit -m 'a b')", 'git commit -m "a b"', "covered"),
        ("Bash(sudo *)", "nice sudo ls", "covered"),
        ("Bash(export *)", "export A=1", "covered"),
        ("Bash(CI=1 make *)", "true; CI=1 make all", "covered"),
        ("Bash(./deploy.sh *)", "./deploy.sh prod", "covered"),
        ("Bash(rm -rf $HOME*)", 'rm -rf "$HOME/x"', "covered"),
        ("Bash(curl * | python)", "cd a && curl -s x|python", "covered"),
        ("Bash(curl * | python)", "echo 'curl x | python'", "free"),
        ("Bash(rm -rf *)", 'rm "$file"; find . | xargs rm', "free"),
        ("Bash(rm -rf /)", 'rm -rf "build/$name"', "free"),
        ("Bash(rm -rf /)", 'rm -rf "$name"', "doubt"),
        ("Bash(rm -rf *)", "rm $FLAGS x", "doubt"),
        ("Bash(rm*)", '"$TOOL" x', "doubt"),
        ("Bash(* --force)", "$TOOL x", "doubt"),
    ],
)
def test_a_pattern_covers_what_its_words_say(rule, command, expected):
    assert verdict(rule, command) == expected


@pytest.mark.parametrize(
    "command",
    [
        "$TOOL",
        '"$GIT" push',
        "$(which git) push",
        "`which git` push",
        "g${I}t push",
        "/usr/bin/gi? push",
        "{git,push}",
        "git $VERB",
        'git "$@"',
        "echo push | xargs git",
        'eval "$NEXT"',
        'bash -c "$NEXT"',
        "echo 'git push' | sh",
        "echo 'git push' | xargs -0 sh -c",
        "source <(make-commands)",
        "echo 'open",
        "if true; then",
        "cat <<END\nnever ended",
        'cat <<END "\nEND\n"\ntext\nEND',
        "bash <<END < file\ntrue\nEND",
        pytest.param("echo " + "a" * MAX_BYTES, id="long"),
        pytest.param("$(" * 2000 + "a" + ")" * 2000, id="deep"),
        pytest.param("eval " * 30 + "a" * (MAX_BYTES // 20), id="many scripts"),
        pytest.param("a=(" * 30_000, id="slow"),
    ],
)
def test_a_command_that_cannot_be_told_is_in_doubt(command):
    assert verdict(PUSH, command) == "doubt"
