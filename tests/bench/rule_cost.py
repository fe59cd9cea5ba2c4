"""What 50 rules add to a call that none of them covers, so that each is tried."""

from time import process_time

from pairs import Row, paired

from treadle import Engine, ToolCheck
from treadle.testing import Say
from treadle_plugins import Rules

LIMIT = 0.001
VERBS = ("push", "clean", "reset --hard", "rebase", "tag", "stash drop", "branch -D", "remote", "gc", "am")
PROGRAMS = ("curl", "wget", "ssh", "scp", "sudo", "rm -rf", "npm publish", "docker", "kubectl", "terraform")
FOLDERS = ("locked", "vendor", "/migrations", ".github/workflows", "~/.ssh", "~/.aws", "//etc", "secrets")
FILES = (".env", ".env.*", "*.pem", "*.key", "uv.lock", "/LICENSE", "**/credentials.json")
RULES = [
    *(f"Bash(git {verb} *)" for verb in VERBS),
    *(f"Bash({program} *)" for program in PROGRAMS),
    *(f"{tool}({folder}/**)" for folder in FOLDERS for tool in ("Edit", "Read")),
    *(f"{tool}({file})" for file in FILES for tool in ("Edit", "Read")),
]
CALLS = {
    "a plain command": ("Bash", {"command": "git status --short"}),
    "a list with a pipe and redirects": (
        "Bash",
        {"command": 'cd src && timeout 60 pytest -q -k "$CASE" 2>&1 | tail -20 > out.txt; git diff --stat'},
    ),
    "a Write": ("Write", {"file_path": "src/app/models.py", "content": "text"}),
}


def finish(prompt):
    yield Say("done")


async def rules(folder, times=100):
    assert len(RULES) == 50
    (folder / "src/app").mkdir(parents=True)

    async def timed(engine, tool, input):
        agent = await engine.api.agent.spawn("Work.")
        await engine.api.agent.wait(agent.id)
        e = ToolCheck(agent_id=agent.id, call_id="c", tool=tool, input=input, cwd=folder)

        async def measure():
            started = process_time()
            for _ in range(times):
                assert (await engine.api.emit(e)).allows
            return (process_time() - started) / times

        return measure

    async with (
        Engine([Rules(deny=RULES)], run_dir=folder / "with", cwd=folder, model=finish) as ruled,
        Engine(run_dir=folder / "without", cwd=folder, model=finish) as bare,
    ):
        for name, call in CALLS.items():
            row = await paired(
                "", "", await timed(ruled, *call), await timed(bare, *call), rounds=11, target=None
            )
            added = row.ours - row.theirs
            yield Row(f"CPU that 50 rules add to {name}", "the limit", added, LIMIT, added / LIMIT, 1)
