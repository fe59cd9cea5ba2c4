"""Grep through ripgrep, which runs in the agent's sandbox, so that it reads no more than a shell could.

A first run lists the files that match. Lines are then read only from as many of them as fill the page.
"""

import os
import re
import shutil
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from treadle._errors import TreadleError
from treadle._events.sandbox import Sandbox
from treadle._process import runner
from treadle._tools import results
from treadle._tools.fence import Fence

if TYPE_CHECKING:
    from treadle._tools.inputs import Grep

FLAGS = ("--no-config", "--no-messages", "--no-ignore-messages", "--null", "--with-filename", "--color=never")
FILES_A_RUN = 300
_BY_EXTENSION = re.compile(r"(?:\*\*/)?(\*\.[\w.{},]+)")
_COUNT = re.compile(rb"([^\0]+)\0(\d+)\r?\n")
_LINE = re.compile(rb"(?:--\r?\n)?([^\0]+)\0(\d+)([:-])([^\n]*)\n")
_CLASS_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\\.|\n")
_BOM = b"\xef\xbb\xbf"


class PatternRefused(Exception):
    """ripgrep cannot read the pattern, as with a look-ahead. The engine's own search may."""


def program(fence: Fence, sandbox: Sandbox | None) -> str | None:
    """The path of ripgrep, if it is installed and can keep to the fence."""
    # On the host, a link that a container's shell swaps in during the search could lead it anywhere.
    if (sandbox and sandbox.container) or (found := shutil.which("rg")) is None:
        return None
    real = os.path.realpath(found)
    agents_own = fence.writable != ("/",) and real.startswith(fence.writable)
    return None if agents_own or fence.hides(real) else real


class Ripgrep:
    """One search."""

    def __init__(self, program: str, fence: Fence, sandbox: Sandbox | None, args: "Grep", cwd: Path) -> None:
        self._program, self._fence, self._args, self._cwd = program, fence, args, cwd.resolve()
        self._sandbox = sandbox and replace(sandbox, network=None, max_disk=None)  # It only reads.
        self._quoter = results.Quoter(with_numbers=args.numbers)
        self._root = fence.locate(args.path, cwd)
        self._folder = self._root if self._root.is_dir() else self._root.parent
        self._pattern = [
            "--crlf",
            *(["--ignore-case"] if args.ignore_case else []),
            *(["--multiline", "--multiline-dotall"] if args.multiline else []),
            f"--regexp={_for_any_line_end(args.pattern) if args.multiline else args.pattern}",
        ]

    async def search(self) -> results.Found:
        args, found = self._args, await self._matching_files()
        names = [name for name in found if not self._fence.hides(os.path.join(self._folder, name))]  # noqa: PTH118
        names.sort(key=results.own_first)
        if args.output_mode == "content":
            lines = iter(await self._first_lines(names))
        else:
            lines = (self._shown(name) + found[name] for name in names)
        page = results.page(islice(lines, args.offset, None), args.head_limit)
        return self._quoter.found(page or results.NO_MATCHES)

    async def _matching_files(self) -> dict[str, str]:
        """Each one's path from the folder, and what follows it in a list."""
        if self._root == self._folder:
            return await self._matching_below()
        with self._fence.open(self._root) as file:
            if b"\0" in file.read(8192):
                raise TreadleError(f"{self._root} is binary or UTF-16, not UTF-8 text. Use Bash.")
        return await self._matching("--text", "--", f"./{self._root.name}")

    async def _matching_below(self) -> dict[str, str]:
        walk, globs = self._walk(), results.split_globs(self._args.glob, self._root, self._cwd)
        endings = [match[1] for glob in globs if (match := _BY_EXTENSION.fullmatch(glob))]
        if self._args.type:
            walk.append(f"--type={self._args.type}")
        elif globs and len(endings) == len(globs):
            walk += [*(f"--type-add=asked:{ending}" for ending in endings), "--type=asked"]
            globs = []
        found = await self._matching(*walk, "--", ".")
        if not (globs and found):
            return found
        # In the search itself, a glob would bring back files that git ignores.
        wanted = _names(
            await self._output("--files", *walk, *(f"--glob={glob}" for glob in globs), "--", ".")
        )
        return {name: found[name] for name in wanted if name in found}

    def _walk(self) -> list[str]:
        flags = ["--hidden", "--no-ignore-global", "--glob=!.git"]
        if not any((folder / ".git").exists() for folder in (self._root, *self._root.parents)):
            flags += ["--no-require-git", "--no-ignore-parent"]
        # Before version 15, ripgrep takes a BOM for part of the first rule.
        with suppress(OSError), self._fence.open(self._fence.locate(".gitignore", self._root)) as file:
            if rule := re.match(_BOM + rb"([\w*./][\w*./-]*)\s*$", file.readline(1000)):
                flags.append(f"--glob=!{rule[1].decode()}")
        return flags

    async def _matching(self, *where: str) -> dict[str, str]:
        if self._args.output_mode != "count":
            return dict.fromkeys(
                _names(await self._output("--files-with-matches", *self._pattern, *where)), ""
            )
        counts = _COUNT.findall(await self._output("--count", *self._pattern, *where))
        return {os.fsdecode(name).removeprefix("./"): f":{int(count)}" for name, count in counts}

    async def _first_lines(self, names: Sequence[str]) -> list[str]:
        """At least one more than the page takes, if there are that many."""
        args, size = self._args, 0
        lines: list[str] = []
        flags = ["--threads=1", "--text", "--line-number", "--max-columns-preview"]
        flags.append(f"--max-columns={results.SCREENED_LINE_LIMIT}")
        flags += [f"--before-context={args.lines_before}"] if args.lines_before else []
        flags += [f"--after-context={args.lines_after}"] if args.lines_after else []
        for start in range(0, len(names), FILES_A_RUN):
            files = (f"./{name}" for name in names[start : start + FILES_A_RUN])
            async with aclosing(self._stream(*flags, *self._pattern, "--", *files)) as chunks:
                unread = b""
                async for chunk in chunks:
                    unread, at = unread + chunk, 0
                    while row := _LINE.match(unread, at):
                        full = size > results.TEXT_LIMIT or 0 < args.head_limit <= len(lines) - args.offset
                        lines.append(self._content(row))
                        size += len(lines[-1]) + 1 if len(lines) > args.offset else 0
                        at = row.end()
                        if full:
                            return lines
                    unread = unread[at:]
        return lines

    def _content(self, row: re.Match[bytes]) -> str:
        text = row[4].removesuffix(b"\r").decode(errors="replace")
        name = self._shown(os.fsdecode(row[1]))
        return self._quoter.quote(name, int(row[2]), text, matches=row[3] == b":")

    def _shown(self, name: str) -> str:
        return results.shown(self._folder / name, self._cwd).encode(errors="replace").decode()

    async def _output(self, *words: str) -> bytes:
        return b"".join([chunk async for chunk in self._stream(*words)])

    async def _stream(self, *words: str) -> AsyncGenerator[bytes, None]:
        argv = [self._program, *FLAGS, *words]
        async with runner.start(argv, cwd=self._folder, env={}, sandbox=self._sandbox) as child:
            child.stdin.close()
            async for chunk in child.stdout:
                yield chunk
            code, complaint = await child.wait(), child.stderr_tail().strip()
        if "regex parse error" in complaint:
            raise PatternRefused
        # With no complaint, 2 means that some file could not be read.
        if code not in (0, 1, 2) or (code == 2 and complaint):
            advice = " Set multiline." if "--multiline" in complaint else ""
            raise TreadleError(
                f"The search failed: {complaint.splitlines()[0] if complaint else code}{advice}"
            )


def _for_any_line_end(pattern: str) -> str:
    """Read shows CRLF as a plain newline, so that is how a model spells it."""
    widened = dict.fromkeys((r"\n", "\n"), r"(?:\r?\n)")
    return _CLASS_OR_ESCAPE.sub(lambda found: widened.get(found[0], found[0]), pattern)


def _names(output: bytes) -> list[str]:
    return [name.removeprefix("./") for name in os.fsdecode(output).split("\0")[:-1]]
