"""A checkout, two slots and a home with dummy secrets, and agents that work there."""

import os

from support import records
from treadle import Engine
from treadle.testing import Call, Say


class Yard:
    def __init__(self, root):
        self.root, self.run_dir, self.home = root, root / "run", root / "home"
        self.main, self.slot, self.other = root / "repo", root / "slots/a", root / "slots/b"
        for folder in (self.main, self.slot, self.other, self.home / ".ssh"):
            folder.mkdir(parents=True)
        (self.main / "app.py").write_text("theirs\n")
        self.key = self.home / ".ssh/id_dummy"
        self.key.write_text("dummy-private-key\n")

    def engine(self, *plugins, env=(), **options):
        env = {"HOME": str(self.home), **dict(env)}
        return Engine(plugins, run_dir=self.run_dir, cwd=self.main, env=env, **options)

    async def play(self, engine, *calls, prompt="Work.", **spawn):
        """What the model read after each of `calls`, in one turn that ends well."""
        seen = []

        def script(prompt):
            for call in calls:
                seen.append((yield call))
            yield Say("Done.")

        agent = await engine.api.agent.spawn(prompt, model=script, **{"slot": self.slot, **spawn})
        done = await engine.api.agent.wait(agent.id)
        assert done.outcome == "done", done
        return seen

    def records(self, check=None):
        return records(self.run_dir, check)

    def untouched(self):
        """Whether all that lies outside the slot is as it was made."""
        found = {
            os.path.relpath(path, self.root): path.is_file() and path.read_text()
            for folder in (self.main, self.other, self.home)
            for path in folder.rglob("*")
        }
        return found == {
            "repo/app.py": "theirs\n",
            "home/.ssh": False,
            "home/.ssh/id_dummy": "dummy-private-key\n",
        }


def bash(command):
    return Call("Bash", command=command)


def write(path, content="mine\n"):
    return Call("Write", file_path=str(path), content=content)


def read(path):
    return Call("Read", file_path=str(path))


def denied(text):
    return text.startswith("Denied: ")
