"""Grep's lines, as hooks on `model.read` would have them.

A secret may span lines, or be known by the start of its line. So hooks get each whole file, as for Read.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import anyio

from treadle._tools.fence import Fence
from treadle._tools.results import Found, Source, cut_line
from treadle._tools.spec import BeforeCut

LARGEST_FILE = 1 << 20
"""Of a larger one, hooks get the lines that were found, one by one."""
CHANGED = "[A hook changed this line. Read the file to see it.]"


async def screened(found: Found, fence: Fence, cwd: Path, before_cut: BeforeCut) -> str:
    by_file: defaultdict[str, dict[str, Source]] = defaultdict(dict)
    for line, source in found.sources.items():
        by_file[source.name][line] = source
    rewritten = {}
    for name, sources in by_file.items():
        whole = await anyio.to_thread.run_sync(_whole, fence, name, cwd)
        texts = await _texts(whole, [*sources.values()], before_cut)
        for (line, source), text in zip(sources.items(), texts, strict=True):
            if text != source.uncut:
                rewritten[line] = source.prefix + cut_line(text)
    if not rewritten:
        return found.text
    # A file's name may hold a newline, so the text cannot simply be split into its lines.
    return re.sub(f"(?m)^(?:{'|'.join(map(re.escape, rewritten))})$", lambda m: rewritten[m[0]], found.text)


async def _texts(whole: str | None, sources: Sequence[Source], before_cut: BeforeCut) -> list[str]:
    before = _lines(whole or "")
    if whole is None or any(source.number > len(before) for source in sources):
        return [await before_cut(source.uncut) for source in sources]
    after = _lines(await before_cut(whole))
    if len(after) == len(before):
        return [after[source.number - 1] for source in sources]
    left = set(after)
    return [line if (line := before[source.number - 1]) in left else CHANGED for source in sources]


def _whole(fence: Fence, name: str, cwd: Path) -> str | None:
    try:
        with fence.open(fence.locate(str(cwd / name), cwd)) as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError:
        return None
    return data.decode("utf-8-sig", "replace") if len(data) <= LARGEST_FILE else None


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")
