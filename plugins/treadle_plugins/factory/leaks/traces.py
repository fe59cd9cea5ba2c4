"""Taking the secrets that set-up alone was given out of the files that it wrote, such as an `.npmrc`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from treadle import Api, TreadleError
from treadle_plugins.git import shown

# It runs in the sandbox, because agents write in the shared folders and could lay a link there. The values
# come in variables, since anybody can read a command's arguments. Files in a shared folder come and go.
_SCRIPT = r"""
since=$1; shift
found=$(mktemp) || exit
trap 'rm -f "$found"' EXIT
search='printf "%s\n" "$VALUES" | grep -lsZF -f - -- "$@"; true'
find . -type f -exec sh -c "$search" sh {} + >"$found" || exit
for folder; do
    find "$folder" -type f -newerct "@$since" -exec sh -c "$search" sh {} + >>"$found" 2>/dev/null
done
xargs -0 -r sh -c 'printf "%s\n" "$EDITS" | sed -i -f - -- "$@"' sh <"$found" && cat "$found"
"""
_SLACK = 2
"""Seconds by which a file's time may lag behind the clock."""


async def erase(
    api: Api, marks: Mapping[str, str], slot: Path, shared: Sequence[Path], since: float
) -> list[str]:
    """Put each value's mark in its place, in the slot and in what is new in `shared`. Gives those files."""
    if not marks:
        return []
    values = sorted(marks, key=len, reverse=True)  # One may hold another.
    edits = (f"s/{_literal(value)}/{marks[value]}/g" for value in values)
    env = {"VALUES": "\n".join(values), "EDITS": "\n".join(edits), "LC_ALL": "C"}
    argv: list[str | Path] = ["sh", "-c", _SCRIPT, "sh", str(int(since) - _SLACK), *shared]
    done = await api.process.run(argv, slot=slot, env=env, lossless=True)
    if done.exit_code:
        raise TreadleError(
            f"cannot take set-up's secrets out of the files that it left: {done.stderr.strip()}"
        )
    return sorted(shown(name.removeprefix("./")) for name in done.stdout.split("\0")[:-1])


def _literal(value: str) -> str:
    """As a pattern of sed's."""
    return re.sub(r"[\[/.*^$\\]", r"\\\g<0>", value)
