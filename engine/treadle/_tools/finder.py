"""The program behind Glob and Grep: a request on stdin, the model's text on stdout."""

import json
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from pathspec import GitIgnoreSpec

from treadle._tools.fence import Fence

if TYPE_CHECKING:
    from treadle._tools.inputs import Glob, Grep

GLOB_LIMIT = 100
FILE_LIMIT = 64 << 20
LINE_LIMIT = 500
TEXT_LIMIT = 30_000

Rules = list[tuple[Path, GitIgnoreSpec]]


def glob(fence: Fence, args: "Glob", cwd: Path) -> str:
    # The folders that a pattern begins with may be absolute, or lead through a link or `..`.
    start, pattern = args.path, args.pattern
    if fixed := re.match(r"[^*?\[{]*/(?=.)", pattern):
        start, pattern = str(Path(start, fixed[0])), f"/{pattern[fixed.end() :]}"
    root, wanted = fence.locate(start, cwd), _globs(pattern)
    if fixed and not root.exists():
        return "No files found."
    found = [
        (-at, path) for path, at in _walk(fence, root, None) if wanted.match_file(path.relative_to(root))
    ]
    return _page((_shown(path, cwd) for _, path in sorted(found)), GLOB_LIMIT) or "No files found."


def grep(fence: Fence, args: "Grep", cwd: Path) -> str:
    flags = re.MULTILINE | (re.IGNORECASE if args.ignore_case else 0) | (re.DOTALL if args.multiline else 0)
    regex, root = re.compile(args.pattern, flags), fence.locate(args.path, cwd)
    paths: Iterable[Path] = [root]
    if is_folder := root.is_dir():
        wanted = _globs(args.glob or "*")
        walk = _walk(fence, root, _rules_above(fence, root))
        paths = (path for path, _ in walk if wanted.match_file(path.relative_to(root)))

    def results() -> Iterator[str]:
        for path in paths:
            try:
                yield from _matches(_text(fence, path), regex, args, _shown(path, cwd))
            except OverflowError as error:
                yield f"[{error}]"
            except OSError:
                if not is_folder:
                    raise

    return _page(islice(results(), args.offset, None), args.head_limit) or "No matches found."


def _matches(text: str, regex: re.Pattern[str], args: "Grep", name: str) -> Iterator[str]:
    lines = text.removesuffix("\n").split("\n") if text else []
    hits: set[int] = set()
    if args.multiline:
        line = seen = 0
        for match in regex.finditer(text):
            line, seen = line + text.count("\n", seen, match.start()), match.start()
            hits.update(range(line, min(line + match[0].count("\n", 0, -1) + 1, len(lines))))
    else:
        hits.update(n for n, line in enumerate(lines) if regex.search(line))
    if args.output_mode != "content":
        if hits:
            yield f"{name}:{len(hits)}" if args.output_mode == "count" else name
        return
    before, after, shown = args.before or args.around, args.after or args.around, 0
    for hit in sorted(hits):
        for n in range(max(hit - before, shown), shown := min(hit + after + 1, len(lines))):
            body = lines[n] if len(lines[n]) <= LINE_LIMIT else f"{lines[n][:LINE_LIMIT]} [line cut]"
            yield (":" if n in hits else "-").join([name, str(n + 1), body] if args.numbers else [name, body])


def _text(fence: Fence, path: Path) -> str:
    with fence.open(path) as file:
        if b"\0" in (head := file.read(8192)):
            raise OSError(f"{path} is binary or UTF-16, not UTF-8 text. Use Bash.")
        data = head + file.read(FILE_LIMIT)
    if len(data) > FILE_LIMIT:
        raise OverflowError(f"{path} is over {FILE_LIMIT >> 20} MiB and was not searched. Use Bash.")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _walk(fence: Fence, folder: Path, rules: Rules | None) -> Iterator[tuple[Path, float]]:
    """Each file below `folder` and when it changed, following no link. With `rules`, obeys .gitignore."""
    entries = fence.entries(folder)
    if rules is not None:
        rules = _rules_in(fence, folder) + rules
    for path, status in entries:
        is_folder = stat.S_ISDIR(status.st_mode)
        if path.name == ".git" or _ignored(path, is_folder, rules or []):
            continue
        if is_folder:
            with suppress(OSError):
                yield from _walk(fence, path, rules)
        else:
            yield path, status.st_mtime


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
        return []  # searching too much is the safe way to be wrong


def _rules_above(fence: Fence, root: Path) -> Rules:
    rules: Rules = []
    for folder in (root, *root.parents):
        if folder != root:
            rules += _rules_in(fence, folder)
        if (folder / ".git").exists():
            return [] if _ignored(root, True, rules) else rules  # a folder asked for by name is searched
    return []


def _globs(pattern: str) -> GitIgnoreSpec:
    patterns = [re.sub(r"^#", r"\#", one) for one in _expanded(pattern.removeprefix("./"))]
    return GitIgnoreSpec.from_lines(["*", *patterns] if pattern.startswith("!") else patterns)


def _expanded(pattern: str) -> Iterator[str]:
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        for choice in braces[1].split(","):
            yield from _expanded(pattern[: braces.start()] + choice + pattern[braces.end() :])
    else:
        yield pattern


def _shown(path: Path, cwd: Path) -> str:
    return str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)


def _page(results: Iterable[str], limit: int) -> str:
    shown: list[str] = []
    size = 0
    for result in results:
        if (limit and len(shown) == limit) or size > TEXT_LIMIT:
            return "\n".join([*shown, f"[Only the first {len(shown)} are shown. Narrow the search.]"])
        shown.append(result)
        size += len(result) + 1
    return "\n".join(shown)


def main() -> None:
    request = json.load(sys.stdin.buffer)
    fence = Fence(**{name: tuple(roots) for name, roots in request["fence"].items()})
    args, cwd = SimpleNamespace(**request["args"]), Path(request["cwd"]).resolve()
    try:
        if request["tool"] == "Glob":
            text = glob(fence, cast("Glob", args), cwd)
        else:
            text = grep(fence, cast("Grep", args), cwd)
    except re.error as error:
        sys.exit(f"The pattern is not valid: {error}.")
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    main()
