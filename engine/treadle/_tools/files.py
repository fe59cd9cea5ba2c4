"""Read, Write and Edit."""

import re
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeVar

import anyio
from anyio.lowlevel import checkpoint

from treadle._errors import TreadleError
from treadle._tools.fence import Fence
from treadle._tools.overwriting import LINE_LIMIT, has_crlf, keeping_the_unseen, with_endings
from treadle._tools.spec import BeforeCut

if TYPE_CHECKING:
    from treadle._tools.inputs import Edit, Read, Write

T = TypeVar("T")

SMALL = 1 << 16
"""Up to this size, the work takes less time than handing it to a thread."""
READ_LIMIT = 100_000
EDIT_LIMIT = 16 << 20

Unread = dict[Path, int]
"""For each file, the line at which Read cut it short unasked, until the agent has read on to its end."""


async def read(fence: Fence, args: "Read", cwd: Path, unread: Unread, before_cut: BeforeCut | None) -> str:
    path = fence.locate(args.file_path, cwd)
    with fence.open(path) as file, TextIOWrapper(file, "utf-8-sig", "replace", newline="\n") as text:
        if before_cut is None:
            return await _page(text, path, args, unread)
        whole = _require_text(text.read(EDIT_LIMIT + 1), path)
    if len(whole) > EDIT_LIMIT:
        raise TreadleError(f"{path} is over {EDIT_LIMIT >> 20} MiB, too large for Read here. Use Bash.")
    # A page, a cut line and even the line numbers would each break up a secret, so hooks get the file itself.
    return await _page(StringIO(await before_cut(whole), newline="\n"), path, args, unread)


async def _page(text: TextIO, path: Path, args: "Read", unread: Unread) -> str:
    shown: list[str] = []
    number = size = scanned = 0
    line_start = True
    leaves_no_gap = args.offset <= unread.get(path, 1)
    # The file is read in pieces, so that memory stays flat however long a line is.
    while piece := _require_text(text.readline(SMALL), path):
        if line_start and (number := number + 1) >= args.offset:
            if len(shown) == args.limit or size > READ_LIMIT:
                shown.append(f"[The file goes on. Read it with offset={number}.]")
                if leaves_no_gap and (
                    path in unread or "limit" not in args.model_fields_set or size > READ_LIMIT
                ):
                    unread[path] = max(number, unread.get(path, 0))
                break
            shown.append(f"{number}\t{_cut(piece)}")
            size += len(shown[-1])
        line_start = piece.endswith("\n")
        if (scanned := scanned + len(piece)) > SMALL:
            scanned = 0
            await checkpoint()
    else:
        if leaves_no_gap:
            unread.pop(path, None)
    return "\n".join(shown) or (f"[The file ends at line {number}.]" if number else "[The file is empty.]")


def _cut(line: str) -> str:
    line = line.removesuffix("\n").removesuffix("\r")
    return line if len(line) <= LINE_LIMIT else f"{line[:LINE_LIMIT]} [line cut]"


async def write(fence: Fence, args: "Write", cwd: Path, unread: Unread) -> str:
    path = fence.locate(args.file_path, cwd, writing=True)
    old = b""
    with suppress(OSError), fence.open(path) as file:
        old = file.read(EDIT_LIMIT + 1)
    if len(old) > EDIT_LIMIT:
        raise TreadleError(
            f"{path} is over {EDIT_LIMIT >> 20} MiB. To replace the whole file, remove it first."
        )
    if (line := unread.get(path)) and old.removesuffix(b"\n").count(b"\n") + 1 >= line:
        raise TreadleError(
            f"Read stopped before line {line} of {path}, so Write would lose the rest unseen. Use Edit, or "
            f"read on with offset={line}. To replace the whole file, remove it first."
        )
    size = len(old) + len(args.content)
    await _work(size, lambda: fence.replace(path, keeping_the_unseen(old, args.content, path).encode()))
    unread.pop(path, None)
    return f"Wrote {path}."


async def edit(fence: Fence, args: "Edit", cwd: Path) -> str:
    path = fence.locate(args.file_path, cwd, writing=True)
    try:
        with fence.open(path) as file:
            data = file.read(EDIT_LIMIT + 1)
    except FileNotFoundError:
        if args.old_string:
            raise
        data = b""
    if len(data) > EDIT_LIMIT:
        raise TreadleError(f"{path} is over {EDIT_LIMIT >> 20} MiB, too large for Edit. Use Bash.")
    # Bytes that are not UTF-8 pass through unchanged.
    text = _require_text(data.decode(errors="surrogateescape"), path)
    if not args.new_string.isascii() and re.search("[\udc80-\udcff]", text):
        raise TreadleError(f"{path} is not UTF-8, so Edit can put only ASCII into it. Use Bash.")
    if args.old_string:
        edited = await _work(len(text), lambda: _replaced(text, args))
    elif text:
        raise TreadleError(f"old_string is empty, but {path} is not. Quote what to replace, or use Write.")
    else:
        edited = args.new_string
    await _work(len(edited), lambda: fence.replace(path, edited.encode(errors="surrogateescape")))
    return f"Edited {path}."


def _replaced(text: str, args: "Edit") -> str:
    """Match as Read shows the file, with plain newlines, and leave each unchanged line its own ending."""
    plain, old, new = (s.replace("\r\n", "\n") for s in (text, args.old_string, args.new_string))
    if old == new:
        raise TreadleError("old_string and new_string are the same, so nothing would change.")
    first = plain.find(old)
    if first < 0 and "\ufffd" in old:
        raise TreadleError("Read shows \ufffd for bytes that are not UTF-8. Quote only the text beside them.")
    if first < 0:
        raise TreadleError("old_string is not in the file. Read it, and copy the text with its indentation.")
    if not args.replace_all and plain.find(old, first + 1) >= 0:
        raise TreadleError("old_string occurs more than once. Quote more around it, or set replace_all.")
    if plain.count(old) * (len(new) - len(old)) > EDIT_LIMIT:
        raise TreadleError(f"This edit would add over {EDIT_LIMIT >> 20} MiB to the file.")

    returns = [match.start() - n for n, match in enumerate(re.finditer("\r\n", text))]
    in_place_of = cache(partial(with_endings, new=new, crlf=has_crlf(text)))
    pieces, done = [], 0
    for match in re.finditer(re.escape(old), plain):
        start, end = (at + bisect_left(returns, at) for at in match.span())
        pieces += [text[done:start], in_place_of(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])


async def _work(size: int, job: Callable[[], T]) -> T:
    return job() if size <= SMALL else await anyio.to_thread.run_sync(job)


def _require_text(text: str, path: Path) -> str:
    if "\0" in text:
        raise TreadleError(f"{path} is binary or UTF-16, not UTF-8 text. Use Bash.")
    return text
