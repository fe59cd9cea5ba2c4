"""Records the states in this folder, by running the `treadle` command of commit 52ed918. CI does not run it.

    git worktree add ../old 52ed918 && make -C ../old setup
    PYTHONPATH=tests .venv/bin/python tests/data/format-1/record.py ../old/.venv/bin/treadle

Each state is a function below. It is recorded on SQLite, and on PostgreSQL with a bare remote. `snapshot.py`
says how it is stored, and `support.format1.restore` rebuilds it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import snapshot

from support import factory_agent
from support.factory import Shop, wait_for
from support.format1 import DATA, STATES, TASK_LIST, configure, folder_of
from support.postgres import running_server

HOLDING_PLUGIN = """\
import anyio, treadle

@treadle.on("{event}", budget=170)
async def hold(api, e, next):
    api.observe("holding")
    await anyio.sleep(160)
"""


class OldShop(Shop):
    """A shop whose commands are those of the old release."""

    def __init__(self, root, executable, postgres):
        super().__init__(root)
        self.executable, self.remote = executable, root / "remote.git" if postgres else None
        if self.remote:
            self.git("clone", "-q", "--bare", ".", self.remote)
            self.git("remote", "add", "origin", self.remote)
        configure(self, postgres)
        model, config = shutil.copy(DATA / "model.py", root), self.repo / "treadle.toml"
        config.write_text(config.read_text().replace(factory_agent.__file__, model))

    def run(self, *args, code=0):
        options = {"env": self.env, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run([self.executable, *args], cwd=self.repo, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def queue(self, task_id, text, *options):
        self.run("task", "add", text, "--id", task_id, *options)

    def status(self):
        return json.loads(self.run("status", "--json"))

    def expect(self, **states):
        found = {task["id"]: task["state"] for task in self.status()}
        assert found.items() >= states.items(), found

    def kill_loop_when(self, condition):
        with subprocess.Popen([self.executable, "factory"], cwd=self.repo, env=self.env) as loop:
            try:
                wait_until(condition)
                assert loop.poll() is None
            finally:
                loop.kill()

    def hold_at(self, event):
        (self.root / "hold.py").write_text(HOLDING_PLUGIN.format(event=event))
        with (self.repo / "treadle.toml").open("a") as config:
            config.write('[plugins."../hold.py"]\n')


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def temporary_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    yield
    path.unlink()


@contextmanager
def landings_held_up(shop):
    if shop.remote:  # a merge in the checkout does not hold up a push
        with temporary_script(shop.remote / "hooks/update", '[ "$1" != refs/heads/main ]'):
            yield
    else:
        shop.write({".git/MERGE_HEAD": shop.git("rev-parse", "HEAD")})
        yield
        (shop.repo / ".git/MERGE_HEAD").unlink()


def at_rest(shop):
    """The loop ended cleanly. Then the operator paused it, answered, imported and cancelled."""
    shop.run("task", "add", "touch t1")
    shop.queue("same", "true")
    third_try_passes = 'if [ "$(wc -l < failed)" -lt 3 ]; then echo BROKEN > broken; else rm broken; fi'
    shop.queue("failed", f"echo try >> failed; {third_try_passes}")
    shop.queue("behind", "cp failed behind", "--after", "failed")
    shop.queue("asking", "echo more >> asking # ask")
    shop.queue("answered", "echo more >> answered # ask")
    shop.queue("dropped", "touch dropped")
    shop.run("task", "cancel", "dropped")
    (shop.root / "start.md").write_text(TASK_LIST.read_text().partition("## Manual")[0])
    shop.run("task", "import", "../start.md")
    shop.run("factory", "--until-idle", code=1)

    shop.queue("held", "touch held # file")
    with landings_held_up(shop):
        shop.run("factory", "--until-idle", code=1)

    shop.run("pause")
    shop.run("task", "answer", "answered", "Make it green.")
    shop.run("task", "import", TASK_LIST)
    shop.queue("unheard", "touch unheard")
    shop.run("task", "cancel", "unheard")
    shop.expect(t1="merged", same="no-change", failed="parked", asking="parked", held="merging")


def mid_attempt(shop):
    """Two agents have unsaved files. One is on its second attempt, and so has a save as well."""
    commit = "touch committed && git add committed && git commit -qm 'Add a file'"
    shop.queue("unsaved", f"{commit}; echo more | tee -a unsaved base.txt # stall")
    first, later = "echo first > saved; echo BROKEN > broken", "echo later >> saved; rm -f broken"
    shop.queue("saved", f"if [ -e saved ]; then {later}; else {first}; fi # stall when resumed")
    shop.queue("next", "touch next", "--after", "unsaved")
    shop.kill_loop_when(lambda: len(shop.records("tool.result")) == 3)
    shop.expect(unsaved="working", saved="working")


def mid_review(shop):
    """The agent has passed its gate, and a `task.merge` hook runs."""
    shop.hold_at("task.merge")
    shop.queue("reviewed", "echo once >> reviewed")
    shop.queue("next", "touch next", "--after", "reviewed")
    shop.kill_loop_when(lambda: shop.records("holding"))
    shop.expect(reviewed="working")


def mid_landing(shop):
    """Git outlives the loop and moves the target, so the task's row still says `merging`."""
    shop.queue("landing", "echo once >> landing")
    shop.queue("next", "touch next", "--after", "landing")
    caught, go = shop.root / "caught", shop.root / "go"
    hold = f"touch {caught}; {wait_for(go)}"
    if shop.remote:
        script, text = shop.remote / "hooks/post-receive", f"if grep -q refs/heads/main; then {hold}; fi"
    else:  # git runs a file's filter while it moves the checkout
        script, text = shop.root / "smudge", f"{hold}; cat"
        shop.git("config", "filter.hold.smudge", script)
        shop.write({".git/info/attributes": "landing filter=hold\n"})
    with temporary_script(script, text):
        shop.kill_loop_when(caught.exists)
        go.touch()
        wait_until(lambda: not shop.processes())
    if not shop.remote:
        shop.git("config", "--remove-section", "filter.hold")
        (shop.repo / ".git/info/attributes").unlink()
    assert shop.landed(shop.remote) == ["landing"]
    shop.expect(landing="merging")


def mid_notice(shop):
    """A task has landed, and a `task.end` hook runs."""
    shop.hold_at("task.end")
    shop.queue("noticed", "echo once >> noticed")
    # The command takes long enough for the loop to delete the notice's row, so that only DBOS has it.
    shop.kill_loop_when(lambda: shop.records("holding") and shop.status())
    shop.queue("next", "touch next", "--after", "noticed")
    shop.expect(noticed="merged")


def main(executable):
    for schema in DATA.glob("schema.*.sql"):
        schema.unlink()
    for name in STATES:
        for server in (nullcontext, running_server):
            with tempfile.TemporaryDirectory() as root, server() as postgres:
                shop = OldShop(Path(root).resolve(), executable, postgres)
                globals()[name.replace("-", "_")](shop)
                wait_until(lambda shop=shop: not shop.processes())
                snapshot.store(shop, postgres, folder_of(name, postgres))
                snapshot.check_restore(name, shop, postgres)
                print("Recorded", folder_of(name, postgres).name, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
