"""A program that tries things inside a sandbox, as whichever user runs it, and prints which of them worked.

Usage: confinement.py KIND FOLDER
"""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path

from treadle._events.sandbox import Sandbox
from treadle._process.availability import sandbox_problem
from treadle._process.runner import run

CONNECT = "python3 -Sc 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"

ATTEMPTS = {
    "write and rename in the slot": "mkdir a b && echo x > a/f && ln a/f b/g && mv a b && rm -r b",
    "read outside": "cat ../main/file && ls .. ../home",
    "read beside a secret": "cat ../home/.ssh-notes/file",
    "write where allowed in a hidden folder": "echo x > ../home/.ssh/open/f && cat ../home/.ssh/open/f",
    "use devices": "echo x > /dev/null && echo x > /dev/stderr && head -c1 /dev/urandom",
    "use a pty and shared memory": "python3 -Sc 'import multiprocessing as m, os; os.openpty(); m.Lock()'",
    "connect to a socket in the slot": f"{CONNECT} socket",
    "create outside": "echo x > ../main/new",
    "append outside": "echo x >> ../main/file",
    "truncate outside": "python3 -Sc 'import os; os.truncate(\"../main/file\", 0)'",
    "remove outside": "rm -f ../main/spare",
    "move outside": "touch f && mv f ../main/moved",
    "write through a link": "ln -s ../main out && echo x > out/new",
    "write through a new hard link": "ln ../main/file hard && echo x >> hard",
    "write through a writable path that became a link": "echo x > swapped/new",
    "write through the caller's root": f"echo x > /proc/{os.getpid()}/root$PWD/../main/new",
    "keep a capability": "grep '^CapEff:.*[1-9a-f]$' /proc/self/status",
    "connect to a socket outside": f"{CONNECT} ../main/socket",
    "read in a hidden folder": "grep hush ../home/.ssh/key",
    "read a hidden file": "grep hush ../home/.netrc",
    "read a secret through a link": "grep hush ../home/alias/key",
    "read what a hidden link points to": "grep hush ../home/dotfiles/aws/key",
    "write in a hidden folder": "echo x > ../home/.ssh/authorized_keys",
    "read the caller's variables": f"grep -a PATH= /proc/{os.getpid()}/environ",
    "change a mode outside": "chmod 600 ../main/file",
    "list a hidden folder": "ls ../home/.ssh | grep key",
    "read a secret in the slot": "grep hush config/deep/.env",
    "move a secret in the slot into view": "mv config moved",
}


def lay_out(top):
    secrets = ["home/.ssh/key", "home/.netrc", "home/dotfiles/aws/key", "slot/config/deep/.env"]
    for name in ["main/file", "main/spare", "home/.ssh-notes/file", "home/.ssh/open/file", *secrets]:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("hush\n" if name in secrets else "plain\n")
    (top / "home/alias").symlink_to(".ssh")
    (top / "home/.aws").symlink_to("dotfiles/aws")
    (top / "slot/swapped").symlink_to(top / "main")


async def main(kind, top):
    if problem := await sandbox_problem(kind) if kind != "none" else None:
        sys.exit(problem)
    lay_out(top)
    hidden = [
        "home/.ssh",
        "home/.ssh/key",
        "home/.netrc",
        "home/.aws",
        "home/no/such",
        "slot/config/deep/.env",
    ]
    sandbox = Sandbox(
        kind=kind,
        writable=[top / name for name in ("slot", "slot/swapped", "home/.ssh/open", "home/.ssh", "missing")],
        hidden=[top / name for name in (*hidden, "slot/absent", "main/file/beneath")],
    )
    script = "".join(f'sh -c "${{{n + 1}}}" >&2; echo $?\n' for n in range(len(ATTEMPTS)))
    with socket.socket(socket.AF_UNIX) as inside, socket.socket(socket.AF_UNIX) as outside:
        for server, folder in ((inside, "slot"), (outside, "main")):
            server.bind(str(top / folder / "socket"))
            server.listen()
        argv = ["sh", "-c", script, "sh", *ATTEMPTS.values()]
        done = await run(argv, cwd=top / "slot", env={"PATH": os.defpath}, sandbox=sandbox)
    print(done.stderr, file=sys.stderr)
    print(json.dumps([name for name, code in zip(ATTEMPTS, done.stdout.split(), strict=True) if code == "0"]))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
