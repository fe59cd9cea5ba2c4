"""What the factory adds to a trivial task, in CPU time of the whole process tree."""

import json
import os
import resource
import shutil
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from pairs import paired

FEW, MANY = 2, 12
"""A task's cost is the difference between two runs, so a loop's start is no part of it."""
ROUNDS = 11
TREADLE = (sys.executable, "-m", "treadle")
CONFIG = """
backend = "builtin"
model = "script:../agent.py:work"
[plugins.gate]
commands = ["true"]
[plugins.factory]
slots_dir = "../slots"
"""
AGENT = """
from treadle.testing import Call, Say

def work(prompt):
    yield Call("Bash", command=prompt.splitlines()[0])
    yield Say("Done.")
"""
REPOSITORY = """
git init -q -b main; git add .; git commit -qm Start
git fast-import --quiet
"""
BARE_LOOP = """
for n in $(seq "$0"); do
    git clone -q --shared . ../slot
    (cd ../slot; echo "$n" > "new$n"; git add -A; git commit -qm "Task $n"; sh -c true)
    git pull -q --no-rebase ../slot main
    sh -c true
    rm -rf ../slot
done
"""


@dataclass(frozen=True)
class Project:
    files: int = 100
    folders: int = 10
    """With none, all files lie at the top."""
    old_tasks: int = 0


async def overhead(folder):
    small, deep = partial(_factory, folder, Project()), Project(files=3500)
    yield await paired(
        "CPU of a trivial task, with 100 files",
        "a bare shell loop",
        small,
        partial(_bare_loop, folder, Project()),
        rounds=ROUNDS,
        target=4,
    )
    yield await paired(
        "The same, with the refs of 5,000 old tasks",
        "with none",
        partial(_factory, folder, Project(old_tasks=5000)),
        small,
        rounds=3,
        target=1.2,
    )
    yield await paired(
        "The same, with 3,500 files at the top",
        "in 10 folders",
        partial(_factory, folder, Project(files=deep.files, folders=0)),
        partial(_factory, folder, deep),
        rounds=3,
        target=1.2,
    )


async def _factory(folder, project):
    async def cpu_for(count):
        await _make(folder, project)
        tasks = (json.dumps({"text": f"echo {n} > new{n}"}) for n in range(count))
        (folder / "tasks.jsonl").write_text("\n".join(tasks))
        await _run(folder, *TREADLE, "task", "import", "../tasks.jsonl")
        return await _timed(folder, count, *TREADLE, "factory", "--until-idle")

    return (await cpu_for(MANY) - await cpu_for(FEW)) / (MANY - FEW)


async def _bare_loop(folder, project):
    await _make(folder, project)
    return await _timed(folder, MANY, "sh", "-ec", BARE_LOOP, str(MANY)) / MANY


async def _timed(folder, count, *argv):
    before = _cpu_of_children()
    await _run(folder, *argv)
    used = _cpu_of_children() - before
    assert len([*folder.glob("repo/new*")]) == count, "some task has not landed"
    return used


async def _make(folder, project):
    repo = folder / "repo"
    shutil.rmtree(repo, ignore_errors=True)
    for n in range(project.files):
        file = Path(repo, f"folder{n % project.folders}" if project.folders else "", f"file{n}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{n}\n")
    (repo / "treadle.toml").write_text(CONFIG)
    (folder / "agent.py").write_text(AGENT)
    (folder / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@localhost\n")
    old_work = "".join(
        f"commit refs/treadle/tasks/old{n}/job\ncommitter Bench <bench@localhost> {n + 1} +0000\n"
        "data 0\nfrom refs/heads/main^0\n"
        for n in range(project.old_tasks)
    )
    await _run(folder, "sh", "-ec", REPOSITORY, stdin=old_work.encode() + b"done\n")


async def _run(folder, *argv, stdin=None):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    await anyio.run_process(argv, input=stdin, cwd=folder / "repo", env=env)


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
