"""What the model is shown of a command's output."""

import os
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from treadle._tools.fence import Fence
from treadle._tools.spec import BeforeCut

SHOWN_LIMIT = 30_000
SCREENED_LIMIT = 2 << 20
"""Of a longer output, hooks read the two ends, which reach far beyond what the model is shown."""


class _Ends(NamedTuple):
    head: bytes
    left_out: int = 0
    tail: bytes = b""


async def excerpt(output: Path, before_cut: BeforeCut | None) -> str:
    """The output, or its two ends. The file is the agent's to tamper with, so no link is followed."""
    try:
        with Fence().open(output) as file:
            ends = _ends(file, SCREENED_LIMIT if before_cut else SHOWN_LIMIT)
    except OSError:
        return f"[The output is lost: the command removed or replaced {output}]"
    if before_cut and len(ends.head) > SHOWN_LIMIT:
        ends = await _screened(ends, before_cut)
    note = f"\n[{ends.left_out} bytes left out. The whole output is in {output}]\n" if ends.left_out else ""
    return (ends.head + os.fsencode(note) + ends.tail).decode(errors="replace").rstrip("\n")


def _ends(file: BinaryIO, limit: int) -> _Ends:
    data, half = file.read(limit + 1), limit // 2
    if len(data) <= limit:
        return _Ends(data)
    left_out = file.seek(-half, os.SEEK_END) - half
    return _Ends(data[:half], left_out, file.read(half))


async def _screened(ends: _Ends, before_cut: BeforeCut) -> _Ends:
    async def screen(data: bytes) -> bytes:
        return (await before_cut(data.decode(errors="replace"))).encode(errors="replace")

    head = await screen(ends.head)
    if not ends.left_out:
        return _ends(BytesIO(head), SHOWN_LIMIT)
    tail = await screen(ends.tail)
    # The inner edge of each end may hold half of a secret, so it stays unseen however much hooks removed.
    kept = min(SHOWN_LIMIT, len(head), len(tail)) // 2
    return _Ends(head[:kept], ends.left_out + len(head) + len(tail) - 2 * kept, tail[len(tail) - kept :])
