"""A program on a pseudo-terminal, with a test as the person who reads and types."""

import fcntl
import os
import re
import struct
import subprocess
import termios
from contextlib import asynccontextmanager, suppress

import anyio

_CONTROLS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\].*?(\x07|\x1b\\)|.)|\s", re.DOTALL)
PATIENCE = 90


async def until(holds, explain):
    """Like `support.until`, but a failure says what was on the screen."""
    with anyio.move_on_after(PATIENCE):
        while not holds():
            await anyio.sleep(0.05)
    assert holds(), explain()


class Terminal:
    def __init__(self, keyboard, process):
        self.process, self._keyboard = process, keyboard
        self._output = b""

    @property
    def shown(self):
        """All that was drawn since the last key. A program may move the cursor in place of any space."""
        return _CONTROLS.sub("", self._output.decode(errors="replace"))

    async def shows(self, text):
        await until(lambda: "".join(text.split()) in self.shown, lambda: f"no {text!r} in {self.shown}")

    def press(self, keys):
        self._output = b""
        os.write(self._keyboard, keys.encode())

    async def enter(self, line):
        """Enter is pressed apart from the text, or it would count as part of a paste."""
        self.press(line)
        await self.shows(line[-4:])
        self.press("\r")

    async def idle(self):
        """Wait until nothing is drawn for a while. A busy Claude Code counts the seconds on the screen."""
        before = None
        while before != (before := self._output):
            await anyio.sleep(1.5)

    async def choose(self, *keys):
        """A dialog ignores keys for a moment after it opens, as they may be meant for the prompt."""
        for key in keys:
            await anyio.sleep(1)
            self.press(key)

    async def exit_code(self):
        await until(lambda: self.process.poll() is not None, lambda: self.shown)
        return self.process.returncode

    async def watch(self):
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
            while True:
                await anyio.wait_readable(self._keyboard)
                self._output += os.read(self._keyboard, 1 << 16)


@asynccontextmanager
async def on_terminal(argv, *, cwd, env):
    keyboard, screen = os.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 60, 200, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
    process = subprocess.Popen(["setsid", "--ctty", *argv], cwd=cwd, env=env, **streams)
    os.close(screen)
    terminal = Terminal(keyboard, process)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(terminal.watch)
            yield terminal
            tasks.cancel_scope.cancel()
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
