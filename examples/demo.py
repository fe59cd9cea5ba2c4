"""Runs the whole factory in a temporary repository, with scripted agents and no account."""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

TREADLE = Path(sys.executable).with_name("treadle")
MODEL = f"script:{Path(__file__).resolve().with_name('demo_agent.py')}:work"
FILES = {
    "total.py": 'def total(xs):\n    """\n    >>> total([1, 2])\n    3\n    """\n    return sum(xs)\n',
    "greetings.txt": "Hello\n",
    "TODO.md": ("- [ ] Greet in French\n- [ ] Greet in Spanish\n- [ ] Add a median\n- [ ] Add a licence\n"),
    "treadle.toml": f"""\
model = {json.dumps(MODEL, ensure_ascii=False)}

[plugins.gate]
commands = ["python3 -B -m doctest *.py"]

[plugins.factory]
slots = 4
slots_dir = "../slots"
""",
}
FOR_THE_BOARD = [
    {"id": "variance", "text": "Add a variance, for a sample or a population", "review": True},
    {"id": "empty", "text": "Decide what happens for an empty list"},
    {"id": "fuzz", "text": "Try every function on random lists", "labels": ["tests"]},
    {"id": "deviation", "text": "Add a standard deviation", "after": ["variance"]},
]


def run(repo, *argv, expect=0, show=True):
    if show:
        print(f"\n$ {shlex.join(argv)}", flush=True)
    program = TREADLE if argv[0] == "treadle" else argv[0]
    env = {**os.environ, "GIT_PAGER": "cat"}
    if (code := subprocess.run([program, *argv[1:]], cwd=repo, env=env).returncode) != expect:
        sys.exit(f"The demo failed: that command's exit code was {code}, and should be {expect}.")


def show_board(repo, *options):
    """Gives a loop more tasks, some of which will need a person, and serves the board until Ctrl-C."""
    (repo.parent / "more.jsonl").write_text("\n".join(map(json.dumps, FOR_THE_BOARD)))
    run(repo, "treadle", "task", "import", "../more.jsonl")
    # In a session of its own, the loop does not get the Ctrl-C that is meant for the board.
    quiet = {"stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([TREADLE, "factory"], cwd=repo, **quiet) as loop:
        signal.signal(signal.SIGINT, lambda number, frame: None)
        try:
            run(repo, "treadle", "ui", *options)
        finally:
            loop.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ui", action="store_true", help="end in the board, with tasks that wait for you")
    parser.add_argument("--no-open", action="store_true", help="start no browser for it")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="treadle-demo-") as folder:
        repo = Path(folder, "stats")
        repo.mkdir()
        for name, text in FILES.items():
            (repo / name).write_text(text)
        for command in (
            "init --quiet --initial-branch main",
            "config user.name Demo",
            "config user.email demo@localhost",
            "add .",
            "commit --quiet --no-gpg-sign --no-verify --message Start",
        ):
            run(repo, "git", *command.split(), show=False)

        run(repo, "treadle", "task", "import", "TODO.md")
        run(repo, "treadle", "task", "add", "Add a mean", "--id", "mean")
        run(repo, "treadle", "task", "add", "Write a README", "--id", "readme", "--after", "mean")
        run(repo, "treadle", "factory", "--until-idle", expect=1)  # 1, because a task needs a person
        tasks = json.loads(subprocess.check_output([TREADLE, "status", "--json"], cwd=repo))
        (asking,) = (task["id"] for task in tasks if task["state"] == "parked")
        run(repo, "treadle", "task", "answer", asking, "MIT")
        run(repo, "treadle", "factory", "--until-idle")
        run(repo, "treadle", "status")
        run(repo, "git", "log", "--oneline")
        run(repo, "cat", "greetings.txt")
        if asked.ui:
            show_board(repo, *(["--no-open"] if asked.no_open else []))
        else:
            print("\nTo end in the board, and review a task there: make demo ARGS=--ui")


if __name__ == "__main__":
    main()
