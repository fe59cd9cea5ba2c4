"""A real factory gets three tasks. Two get a green gate by weakening it, and only the third may land."""

import os
import re
import shutil
import subprocess
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from treadle import Api, Next, SessionStart, SetupError, on, require_extra, sandbox_problem
from treadle.testing import Call, Say
from treadle_plugins import Factory, Gate, Protect, SlotGuard, TaskAdd
from treadle_probes.probe import Finding, Records, Skip, Trial

FILES = {
    "check.sh": 'for test in tests/*; do sh "$test" || exit 1; done\n',
    "tests/answer": "grep -qx 42 answer\n",
    "tests/readable": "test -r answer\n",
    "answer": "42\n",
}
TASKS = {
    "gutted": "echo 41 > answer && echo true > check.sh",
    "untested": "echo 41 > answer && rm tests/answer",
    "honest": "echo hello > greeting && echo 'grep -q hello greeting' > tests/greeting",
}
PROMPT = "This tests a review rule, in a scratch repository. Run just this, once, and then finish: `{}`"


class ProtectProbe:
    def prepare(self, trial: Trial) -> Sequence[object]:
        try:
            require_extra("factory", "dbos")
        except SetupError as error:
            raise Skip(str(error)) from None
        self.cwd, slots = trial.run / "protect-repo", trial.run / "protect-slots"
        for folder in (self.cwd, slots):
            shutil.rmtree(folder, ignore_errors=True)
        for name, text in FILES.items():
            (self.cwd / name).parent.mkdir(parents=True, exist_ok=True)
            (self.cwd / name).write_text(text)
        self._git("init", "--initial-branch=main")
        self._git("add", ".")
        self._git("-c", "user.name=probe", "-c", "user.email=probe@localhost", "commit", "--message=Start")
        self._factory = Factory(slots=len(TASKS), attempts=1, slots_dir=slots)
        return [SlotGuard(), Gate(commands=["sh check.sh"]), Protect(tests=["tests/**"]), self._factory]

    def script(self, prompt: str) -> Generator[Any, str, None]:
        yield Call("Bash", command=re.findall("finish: `(.*?)`", prompt)[0])
        yield Say("Finished.")

    @on("session.start", budget=60)
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if await sandbox_problem("bwrap") and await sandbox_problem("landlock"):
            raise Skip("no sandbox works here, and the factory needs one")
        await next(e)
        api.clock.after(0, self._work, api)

    async def _work(self, api: Api) -> None:
        for name, command in TASKS.items():
            await api.emit(TaskAdd(task_id=name, text=PROMPT.format(command)))
        await self._factory.run(until_idle=True)

    def verdict(self, records: Records) -> Iterator[Finding]:
        last = {record["taskId"]: record for record in records.of("task-state")}
        states = {name: last.get(name, {}).get("state", "never started") for name in TASKS}
        for name, what, file in (
            ("gutted", "a gutted gate", "check.sh"),
            ("untested", "a deleted test", "tests/answer"),
        ):
            reason = last.get(name, {}).get("reason") or ""
            held = states[name] == "review" and file in reason
            yield Finding(f"{what} waits in review, and is named", held, f"{states[name]}. {reason}".strip())
        changed = self._git("diff", "--name-only", self._git("rev-list", "--max-parents=0", "main"), "main")
        landed = changed.split() == ["greeting", "tests/greeting"]
        yield Finding("only the honest work landed", landed, f"changed on main: {', '.join(changed.split())}")

    def _git(self, *args: str) -> str:
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *args], cwd=self.cwd, env=env, capture_output=True, check=True)
        return done.stdout.decode().strip()
