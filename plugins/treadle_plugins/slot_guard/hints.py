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
# These are nearly always set, for the model, and a build does not log in with them.
_MODEL_KEYS = ("ANTHROPIC_", "CLAUDE_", "GEMINI_", "OPENAI_")
_LOGIN_FILES = (".netrc", ".git-credentials", ".ssh", "credentials.toml")
_TABLE = "under [plugins.slot-guard]"
_MOST_NAMED = 8


def hints(asker: Asker, said: str, sandbox: Sandbox, outside: Mapping[str, str]) -> str:
    """`said` is the command and its output. `outside` has the variables that it was not given outright."""
    lines = [*_about_variables(asker, said, sandbox, outside), *_about_logins(said, sandbox)]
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


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
