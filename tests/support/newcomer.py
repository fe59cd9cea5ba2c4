"""A person with an empty home and one project."""

import os
import subprocess
import sysconfig

from support.command import TREADLE, environment

OFFLINE = {
    "UV_OFFLINE": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
}


class Newcomer:
    def __init__(self, folder):
        self.project, self.home = folder / "project", folder / "home"
        self.project.mkdir()
        self.bin = folder / "programs"
        self.bin.mkdir()
        path = os.pathsep.join([str(self.bin), sysconfig.get_path("scripts"), os.environ["PATH"]])
        self.env = environment(folder, PATH=path, **OFFLINE)

    def write(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_bytes(text.encode())

    def run(self, *argv, code=0):
        """What the command printed, on both streams."""
        done = subprocess.run(
            argv, cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def treadle(self, *args, code=0):
        return self.run(*TREADLE, *args, code=code)

    def commit(self, folder="."):
        git = ("git", "-C", folder)
        self.run(*git, "init", "-q")
        self.run(*git, "add", "-A")
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        self.run(*git, *identity, "commit", "-q", "--allow-empty", "-m", "Start")
