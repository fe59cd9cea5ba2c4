"""A program on a pseudo-terminal, with a test as the person who reads and types."""

import fcntl
import os
import struct
import subprocess
import termios
from contextlib import asynccontextmanager, suppress

import anyio
import pyte

ROWS, COLUMNS = 60, 200
PATIENCE = 90
PROMPT = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"


async def until(holds, explain):
    """Like `support.until`, but a failure says what was on the screen."""
    with anyio.move_on_after(PATIENCE):
        while not holds():
            await anyio.sleep(0.05)
    assert holds(), explain()


class Terminal:
    """Keeps a real screen, because a program redraws only the letters that differ from those on it."""

    def __init__(self, keyboard, process):
        self.process, self._keyboard = process, keyboard
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)
        self._frames = []

    @property
    def shown(self):
        """Each screen since the last key, with no spaces, so that it does not matter where lines wrap."""
        return "".join(self._frames)

    async def shows(self, text):
        await until(lambda: "".join(text.split()) in self.shown, lambda: f"no {text!r} in {self._last_frame}")

    def press(self, keys):
        self._frames = []
        os.write(self._keyboard, keys.encode())

    async def enter(self, line):
        """Enter is pressed apart from the text, or it would count as part of a paste."""
        self.press(line)
        await self.shows(PROMPT + line)
        self.press("\r")

    async def idle(self):
        """Wait until nothing is drawn for a while. A busy Claude Code counts the seconds on the screen."""
        before = None
        while before != (before := len(self._frames)):
            await anyio.sleep(1.5)

    async def choose(self, *keys):
        """A dialog ignores keys for a moment after it opens, as they may be meant for the prompt."""
        for key in keys:
            await anyio.sleep(1)
            self.press(key)

    async def exit_code(self):
        await until(lambda: self.process.poll() is not None, lambda: self._last_frame)
        return self.process.returncode

    async def watch(self):
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
            while True:
                await anyio.wait_readable(self._keyboard)
                self._stream.feed(os.read(self._keyboard, 1 << 16))
                rows = (self._screen.buffer[number] for number in range(ROWS))
                text = "".join(row[column].data for row in rows for column in sorted(row))
                self._frames.append("".join(text.split()))

    @property
    def _last_frame(self):
        return "".join(self._frames[-1:])


@asynccontextmanager
async def on_terminal(argv, *, cwd, env):
    keyboard, screen = os.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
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
