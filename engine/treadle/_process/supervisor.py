"""A program that runs one command and sees to it that nothing the command starts outlives the engine.

It reads its orders from a socket, and reports there, a line each: `started PID` or `failed WHY`, then
`exited CODE`, and `lost WHY` if the sweep failed. It stays for as long as any descendant does, and ends them
all when the socket ends, by the engine's wish or its death. Orphans become its children, so neither `setsid`
nor a double fork gets away.

It starts once for each command, under `python -IS`, and imports nothing of Treadle's. Of `os`, `signal` and
`ctypes` it takes only the parts that are written in C, because the rest would add a third to its cost.
"""

import _ctypes
import marshal
import posix
import resource
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal

LINUX = sys.platform == "linux"
HASTY_GRACE = 0.3
"""The grace once the engine is dead, when an agent works unwatched."""

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 4, 36, 38
CAPABILITY_VERSION = 0x20080522
LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 445, 446
PATH_BENEATH, READ_AND_MOVE = 1, 1 << 2 | 1 << 13


def living() -> list[tuple[int, int, int]]:
    """The id, parent and group of each process that has not ended."""
    found = []
    for name in filter(str.isdigit, posix.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                fields = stat.read().rpartition(b")")[2].split()
        except OSError:
            continue
        # A process whose first thread has ended looks like a zombie, however many others run.
        if fields and (fields[0] != b"Z" or fields[17] != b"1"):
            found.append((int(name), int(fields[1]), int(fields[2])))
    return found


class CLong(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class CFunction(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


def libc(name: str, *args: int | bytes) -> None:
    function = CFunction(_ctypes.dlsym(_ctypes.dlopen(None), name))  # type: ignore[arg-type]
    if function(*(CLong(arg) if isinstance(arg, int) else arg for arg in args)) < 0:
        raise OSError(_ctypes.get_errno(), posix.strerror(_ctypes.get_errno()), name)


def confine(ruleset: int, own_mounts: list[str]) -> None:
    for folder in own_mounts:
        fd = posix.open(folder, posix.O_PATH)
        rule = READ_AND_MOVE.to_bytes(8, sys.byteorder) + fd.to_bytes(4, sys.byteorder)
        libc("syscall", LANDLOCK_ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
    libc("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    libc("capset", CAPABILITY_VERSION.to_bytes(4, sys.byteorder) + bytes(4), bytes(24))
    libc("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
    posix.close(ruleset)


def lower(number: int, limit: int) -> None:
    """Lower the soft and the hard limit. One that is lower already stays."""
    soft, hard = (limit if old < 0 else min(old, limit) for old in resource.getrlimit(number))
    resource.setrlimit(number, (soft, hard))


def execute(places: list[bytes], argv: list[bytes], env: dict[bytes, bytes]) -> "NoReturn":
    """Become the first of `places` that runs. A program that is there says more than one that is not."""
    errors = []
    for place in places:
        try:
            posix.execve(place, argv, env)
        except OSError as error:
            errors.append(error)
    raise min(errors, key=lambda error: isinstance(error, FileNotFoundError | NotADirectoryError))


class Supervisor:
    def __init__(self, line: int, orders: "dict[str, Any]") -> None:
        self.line, self.orders = line, orders
        self.command = 0
        self.wakeup, alarm = posix.pipe()
        posix.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        self.events = select.poll()
        self.events.register(self.wakeup, select.POLLIN)
        # Handled, not ignored, since the command would inherit that. A stray `pkill python` must not end us.
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        if LINUX:
            libc("prctl", PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            libc("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)

    def report(self, word: str, detail: object = "") -> bool:
        """Returns whether the engine is still there."""
        try:
            posix.write(self.line, " ".join(f"{word} {detail}".splitlines()).encode(errors="replace") + b"\n")
        except OSError:
            return False
        return True

    def launch(self) -> bool:
        error_reader, error_writer = posix.pipe()
        self.command = posix.fork()
        if not self.command:
            self.become_command(error_writer)
        posix.close(error_writer)
        if why := posix.read(error_reader, 4096):
            self.report("failed", why.decode(errors="replace"))
            posix.wait()
            return False
        nothing = posix.open("/dev/null", posix.O_RDWR)
        posix.dup2(nothing, 0)
        posix.dup2(nothing, 1)
        self.report("started", self.command)
        return True

    def become_command(self, error_writer: int) -> "NoReturn":
        orders = self.orders
        subject = orders["cwd"]
        try:
            posix.setsid()
            posix.chdir(subject)
            subject = b"a limit"
            for number, limit in orders["rlimits"].items():
                lower(number, limit)
            subject = b"Landlock"
            if orders["ruleset"] is not None:
                confine(orders["ruleset"], orders["own_mounts"])
            if orders["merged"]:
                posix.dup2(1, 2)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            subject = orders["argv"][0]
            execute(orders["places"], orders["argv"], orders["env"])
        except Exception as error:
            why = getattr(error, "strerror", None) or str(error)
            posix.write(error_writer, why.encode(errors="replace") + b": " + subject)
        finally:
            posix._exit(127)

    def pause(self, seconds: float | None) -> bool:
        """Sleep until a child ends or the socket does. Returns whether it was the socket."""
        ready = dict(self.events.poll(None if seconds is None else seconds * 1000))
        if self.wakeup in ready:
            posix.read(self.wakeup, 4096)
        return self.line in ready

    def reap(self) -> bool:
        """Returns whether any child is left."""
        while True:
            try:
                pid, status = posix.waitpid(-1, posix.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if pid == self.command:
                self.report("exited", posix.waitstatus_to_exitcode(status))

    def signal_all(self, *numbers: int) -> bool:
        """Returns whether anything is left to signal."""
        left = self.reap()
        if not LINUX:
            targets = [-self.command]
        elif left:
            children: dict[int, list[int]] = {}
            for pid, parent, _ in living():
                children.setdefault(parent, []).append(pid)
            targets = children.pop(posix.getpid(), [])
            for pid in targets:
                targets += children.pop(pid, [])
        else:
            return False
        for target in targets:
            for number in numbers:
                try:
                    posix.kill(target, number)
                except OSError:
                    break
                left = True
        return left

    def watch(self) -> bool:
        """Wait for the socket to end, or the tree. Returns whether anything may be left."""
        self.events.register(self.line, select.POLLIN)
        while self.reap() and not self.pause(None):
            pass
        if not self.reap() and not self.signal_all(0) and not (self.orders["sweep"] and self.sweep("look")):
            return False
        while not self.pause(None):
            self.reap()
        self.events.unregister(self.line)
        return True

    def sweep(self, how: str) -> str:
        """Run the command that reaches what is not our descendant: the processes inside a container."""
        import subprocess

        argv, limit = [*self.orders["sweep"], how], self.orders["patience"] / 2
        try:
            done = subprocess.run(argv, env=self.orders["env"], capture_output=True, timeout=limit)
        except (OSError, subprocess.TimeoutExpired) as error:
            self.report("lost", getattr(error, "strerror", "it does not answer"))
            return "unknown"
        if done.returncode:
            self.report("lost", done.stderr[-1000:].decode(errors="replace"))
            return "unknown"
        return done.stdout.decode(errors="replace")

    def end(self) -> None:
        grace = self.orders["grace"] if self.report("ending") else HASTY_GRACE
        began = time.monotonic()
        if self.orders["sweep"]:
            self.sweep(str(round(grace * 10)))
            began = time.monotonic()
            while self.reap() and time.monotonic() < began + grace:  # the client is about to say how it ended
                self.pause(0.05)
        left = self.signal_all(signal.SIGTERM, signal.SIGCONT)
        while left and (waited := time.monotonic() - began) < self.orders["patience"]:
            self.pause(0.05)
            left = self.signal_all(signal.SIGKILL if waited > grace else 0)


def main(line: int) -> None:
    posix.set_inheritable(line, False)
    with open(line, "rb", closefd=False) as socket:
        supervisor = Supervisor(line, marshal.load(socket))
    if supervisor.launch() and supervisor.watch():
        supervisor.end()


if __name__ == "__main__":
    main(int(sys.argv[1]))
    posix._exit(0)  # the engine is waiting, and there is nothing to flush
