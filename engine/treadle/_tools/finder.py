"""The program behind Glob, and behind Grep where ripgrep cannot be used.

It takes a request on stdin, and prints what it found as JSON.
"""

import json
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from pathspec import GitIgnoreSpec

from treadle._events.call_paths import LEADING_FOLDERS
from treadle._tools import patterns
from treadle._tools.fence import Fence
from treadle._tools.results import NO_MATCHES, Quoter, is_vendored, own_first, page, shown, split_globs

if TYPE_CHECKING:
    from treadle._tools.inputs import Glob, Grep

GLOB_LIMIT = 100
FILE_LIMIT = 64 << 20

Rules = list[tuple[Path, GitIgnoreSpec]]


def glob(fence: Fence, args: "Glob", cwd: Path) -> str:
    # The folders that a pattern begins with may be absolute, or lead through a link or `..`.
    start, pattern = args.path, args.pattern
    if fixed := LEADING_FOLDERS.match(pattern):
        start, pattern = str(Path(start, fixed[0])), f"/{pattern[fixed.end() :]}"
    root, wanted = fence.locate(start, cwd), _globs(pattern)
    if fixed and not root.exists():
        return "No files found."
    found = []
    for path, at, ignored in _walk(fence, root, _rules_above(fence, root), with_ignored=True):
        if wanted.match_file(relative := str(path.relative_to(root))):
            found.append((ignored, is_vendored(relative), -at, path))
    return page((shown(path, cwd) for *_, path in sorted(found)), GLOB_LIMIT) or "No files found."


def grep(fence: Fence, args: "Grep", cwd: Path, quoter: Quoter) -> str:
    if args.type:
        raise ValueError("`type` cannot be honoured in this search. Use `glob`, such as `*.py`.")
    hits_in, root = _matcher(args), fence.locate(args.path, cwd)
    paths = [root]
    if is_folder := root.is_dir():
        wanted = _globs(*split_globs(args.glob, root, cwd) or ["*"])
        names = (str(path.relative_to(root)) for path, *_ in _walk(fence, root, _rules_above(fence, root)))
        paths = [root / name for name in sorted(filter(wanted.match_file, names), key=own_first)]

    def results() -> Iterator[str]:
        for path in paths:
            try:
                text = _text(fence, path)
            except OverflowError as error:
                yield f"[{error}]"
            except OSError:
                if not is_folder:
                    raise
            else:
                lines = text.removesuffix("\n").split("\n") if text else []
                yield from _report(lines, hits_in(text, lines), args, shown(path, cwd), quoter)

    return page(islice(results(), args.offset, None), args.head_limit) or NO_MATCHES


def _matcher(args: "Grep") -> Callable[[str, list[str]], set[int]]:
    """Finds the numbers of the lines that match, from 0, given a text and its lines."""
    if not args.multiline:
        matches = patterns.line_test(args.pattern, ignore_case=args.ignore_case)
        return lambda text, lines: {n for n, line in enumerate(lines) if matches(line)}
    regex = patterns.in_python(
        args.pattern, re.MULTILINE | re.DOTALL | (re.IGNORECASE if args.ignore_case else 0)
    )

    def spanned(text: str, lines: list[str]) -> set[int]:
        hits: set[int] = set()
        line = seen = 0
        for match in regex.finditer(text):
            line, seen = line + text.count("\n", seen, match.start()), match.start()
            hits.update(range(line, min(line + match[0].count("\n", 0, -1) + 1, len(lines))))
        return hits

    return spanned


def _report(lines: list[str], hits: set[int], args: "Grep", name: str, quoter: Quoter) -> Iterator[str]:
    if args.output_mode != "content":
        if hits:
            yield f"{name}:{len(hits)}" if args.output_mode == "count" else name
        return
    done = 0
    for hit in sorted(hits):
        for n in range(
            max(hit - args.lines_before, done), done := min(hit + args.lines_after + 1, len(lines))
        ):
            yield quoter.quote(name, n + 1, lines[n], matches=n in hits)


def _text(fence: Fence, path: Path) -> str:
    with fence.open(path) as file:
        if b"\0" in (head := file.read(8192)):
            raise OSError(f"{path} is binary or UTF-16, not UTF-8 text. Use Bash.")
        data = head + file.read(FILE_LIMIT)
    if len(data) > FILE_LIMIT:
        raise OverflowError(f"{path} is over {FILE_LIMIT >> 20} MiB and was not searched. Use Bash.")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _walk(
    fence: Fence, folder: Path, rules: Rules | None, *, with_ignored: bool = False
) -> Iterator[tuple[Path, float, bool]]:
    """Each file below `folder`, when it changed and whether git ignores it. No link is followed.

    `rules` is None in a folder that is itself ignored.
    """
    entries = fence.entries(folder)
    if rules is not None and any(path.name == ".gitignore" for path, _ in entries):
        rules = _rules_in(fence, folder) + rules
    for path, status in entries:
        is_folder = stat.S_ISDIR(status.st_mode)
        ignored = rules is None or _ignored(path, is_folder, rules)
        if path.name == ".git" or (ignored and not with_ignored):
            continue
        if is_folder:
            with suppress(OSError):
                yield from _walk(fence, path, None if ignored else rules, with_ignored=with_ignored)
        else:
            yield path, status.st_mtime, ignored


def _ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for base, spec in rules:
        if (verdict := spec.check_file(f"{path.relative_to(base)}{'/' * is_folder}").include) is not None:
            return verdict
    return False


def _rules_in(fence: Fence, folder: Path) -> Rules:
    try:
        lines = _text(fence, fence.locate(".gitignore", folder)).split("\n")
        return [(folder, GitIgnoreSpec.from_lines(lines))]
    except (OSError, OverflowError, ValueError, re.error):
        return []  # Searching too much is the safe way to be wrong.


def _rules_above(fence: Fence, root: Path) -> Rules:
    rules: Rules = []
    for folder in (root, *root.parents):
        if folder != root:
            rules += _rules_in(fence, folder)
        if (folder / ".git").exists():
            return [] if _ignored(root, True, rules) else rules  # A folder asked for by name is searched.
    return []


def _globs(*globs: str) -> GitIgnoreSpec:
    lines = [re.sub(r"^#", r"\#", one) for glob in globs for one in _expanded(glob.removeprefix("./"))]
    return GitIgnoreSpec.from_lines(["*", *lines] if all(glob.startswith("!") for glob in globs) else lines)


def _expanded(pattern: str) -> Iterator[str]:
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        for choice in braces[1].split(","):
            yield from _expanded(pattern[: braces.start()] + choice + pattern[braces.end() :])
    else:
        yield pattern


def main() -> None:
    request = json.load(sys.stdin.buffer)
    fence = Fence(**{name: tuple(roots) for name, roots in request["fence"].items()})
    args, cwd = SimpleNamespace(**request["args"]), Path(request["cwd"]).resolve()
    quoter = Quoter(with_numbers=request["args"].get("numbers", False))
    try:
        if request["tool"] == "Glob":
            text = glob(fence, cast("Glob", args), cwd)
        else:
            text = grep(fence, cast("Grep", args), cwd, quoter)
    except re.error as error:
        sys.exit(f"The pattern is not valid: {error}.")
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(json.dumps(quoter.found(text), ensure_ascii=False).encode(errors="replace"))


if __name__ == "__main__":
    main()
