"""Runs the whole factory in a temporary repository, with scripted agents and no account."""

import json
import os
import shlex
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


def run(repo, *argv, expect=0, show=True):
    if show:
        print(f"\n$ {shlex.join(argv)}", flush=True)
    program = TREADLE if argv[0] == "treadle" else argv[0]
    env = {**os.environ, "GIT_PAGER": "cat"}
    if (code := subprocess.run([program, *argv[1:]], cwd=repo, env=env).returncode) != expect:
        sys.exit(f"The demo failed: that command's exit code was {code}, and should be {expect}.")


def main():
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


if __name__ == "__main__":
    main()
