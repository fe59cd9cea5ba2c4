"""What is added to a failure that the guard may have caused: the option that would mend it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from treadle import Sandbox, sandbox_abilities

Asker = Literal["setup", "gate", "agent"]

_READ_ONLY = re.compile(r"read-only file system|\bEROFS\b", re.IGNORECASE)
# Landlock refuses a write with the error that a file's mode gives.
_DENIED = re.compile(r"permission denied(?! \(publickey)|\bEACCES\b", re.IGNORECASE)
_NO_LOGIN = re.compile(
    r"\b(http|status|code|error|got|response)\W{1,3}401\b|\b401\W{1,3}(unauthorized|client error)|[E_]401\b"
    r"|authentication (failed|required)|could not read (username|password)|permission denied \(publickey",
    re.IGNORECASE,
)
_PORT_TAKEN = re.compile(r"address already in use|\bEADDRINUSE\b", re.IGNORECASE)
_NOT_SERVED = re.compile(r"connection refused|\bECONNREFUSED\b|(couldn't|could not) connect", re.IGNORECASE)
_LOOPBACK = re.compile(r"\blocalhost\b|\b127\.0\.0\.1\b|\[::1\]", re.IGNORECASE)
# These are nearly always set, for the model, and a build does not log in with them.
_MODEL_KEYS = ("ANTHROPIC_", "CLAUDE_", "GEMINI_", "OPENAI_")
_LOGIN_FILES = (".netrc", ".git-credentials", ".ssh", "credentials.toml")
_TABLE = "under [plugins.slot-guard]"
_MOST_NAMED = 8


def hints(asker: Asker, said: str, sandbox: Sandbox, outside: Mapping[str, str]) -> str:
    """`said` is the command and its output. `outside` has the variables that it was not given outright."""
    lines = [*_about_variables(asker, said, sandbox, outside), *_about_logins(said, sandbox)]
    lines += _about_ports(said, sandbox)
    if asker != "agent" and _refused_a_write(said, sandbox):  # The engine says that to an agent.
        lines.append(
            "Hint: the sandbox refuses writes outside the slot and $TMPDIR. "
            f"Only the operator can allow another folder, with `writable` {_TABLE}."
        )
    return "\n".join(lines)


def _refused_a_write(said: str, sandbox: Sandbox) -> bool:
    if not sandbox_abilities(sandbox).confines_writes:
        return False
    return bool(_READ_ONLY.search(said) or (sandbox.kind == "landlock" and _DENIED.search(said)))


def _about_variables(asker: Asker, said: str, sandbox: Sandbox, outside: Mapping[str, str]) -> Iterator[str]:
    shown = replace(sandbox, env={}).environ(outside)
    withheld = sorted(name for name in outside if outside[name] and name not in shown)
    suspects = [name for name in withheld if re.search(rf"\b{re.escape(name)}\b", said)]
    # An installer that lacks a login often says only that it found no such package.
    if not suspects and (asker == "setup" or _NO_LOGIN.search(said)):
        suspects = [name for name in withheld if not name.startswith(_MODEL_KEYS)]
    if suspects:
        option = "`setup_env` (to set-up alone) or `pass_env`" if asker == "setup" else "`pass_env`"
        yield (
            f"Hint: the sandbox withholds {_listed(suspects)}. If this needs such a variable, "
            f"only the operator can give it, with {option} {_TABLE}."
        )


def _about_logins(said: str, sandbox: Sandbox) -> Iterator[str]:
    if not (sandbox_abilities(sandbox).hides and _NO_LOGIN.search(said)):
        return
    if hidden := [str(path) for path in sandbox.hidden if path.name in _LOGIN_FILES and os.path.exists(path)]:  # noqa: PTH110 (pathlib's can raise)
        yield (
            f"Hint: the sandbox hides {_listed(hidden)}. If this needs a login from there, "
            f'only the operator can show it, with "!PATH" in `secrets` {_TABLE}.'
        )


def _about_ports(said: str, sandbox: Sandbox) -> Iterator[str]:
    if sandbox.network is None:
        if _PORT_TAKEN.search(said) and sandbox_abilities(sandbox).limits_network:
            yield (
                "Hint: all slots share the machine's ports, so another task may have this one. Only the "
                f'operator can give each its own, with `network = ["*"]` {_TABLE}.'
            )
    elif _PORT_TAKEN.search(said):
        if lent := [entry for entry in sandbox.network if _LOOPBACK.match(entry)]:
            yield f"Hint: `network` {_TABLE} lists {_listed(lent)}, so no command can serve on such a port."
    elif _NOT_SERVED.search(said) and _LOOPBACK.search(said):
        yield (
            "Hint: this sandbox has a loopback of its own. If this needs a service of the machine, only the "
            f'operator can allow it, as "localhost:PORT" in `network` {_TABLE}.'
        )


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
