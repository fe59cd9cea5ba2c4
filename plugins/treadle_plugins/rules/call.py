"""A tool call as rules see it. Its command is parsed and its links are followed once, on first use."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treadle import Sandbox
from treadle_plugins.rules.paths import File, Folders

if TYPE_CHECKING:
    from treadle_plugins.rules.shell import Line

SHELLS = ("Bash", "Monitor")
WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
SEARCHES = ("Glob", "Grep")
READERS = ("Read", "NotebookRead", *SEARCHES)
_MAX_MATCHES = 200
_MAX_WILD_FOLDERS = 2
_BRACES = re.compile(r"(?<!\$)\{([^{},]*,[^{}]*)\}")


@dataclass
class Call:
    tool: str
    input: Mapping[str, Any]
    folders: Folders
    sandbox: Sandbox = field(default_factory=Sandbox)
    path: Path | None = None
    """The file as the engine has resolved it. Rules also judge the name that the call gave."""

    @cached_property
    def line(self) -> "Line":
        from treadle_plugins.rules.shell import read_line  # The parser loads on first use.

        return read_line(str(self.input.get("command", "")))

    @cached_property
    def reads(self) -> list[File]:
        if self.tool in SHELLS:
            return self._in_shell(self.line.reads)
        return self._own_files() if self.tool in READERS else []

    @cached_property
    def writes(self) -> list[File]:
        if self.tool in SHELLS:
            return self._in_shell(self.line.writes)
        return self._own_files() if self.tool in WRITERS else []

    def on_the_host(self, name: str) -> str:
        """A path that may have been written inside a container."""
        if self.sandbox.container and name.startswith("/"):
            return str(self.sandbox.outside(Path(name)) or name)
        return name

    def _own_files(self) -> list[File]:
        keys = ("path",) if self.tool in SEARCHES else ("file_path", "notebook_path")
        name = next((str(self.input[key]) for key in keys if self.input.get(key)), ".")
        if self.tool == "Glob" and (folders := re.match(r"[^*?[{]*/", str(self.input.get("pattern")))):
            name = str(Path(name, folders[0]))
        given = self.folders.file(name)
        if self.path is None or str(self.path) in given.paths:
            return [given]
        return [given, self.folders.file(str(self.path))]

    def _in_shell(self, names: Iterable[str]) -> list[File]:
        names = (each for name in dict.fromkeys(names) for each in _with_braces_expanded(name))
        return [self.folders.file(each) for name in names for each in self._expanded(name)]

    def _expanded(self, name: str) -> Iterator[str]:
        """The host's name for a file, and those of the files that its wildcards find."""
        name = self.on_the_host(name)
        yield name
        folder, slash, last = name.rpartition("/")
        if re.search(r"[*?[]", name) and "\0" not in name:
            # In a folder's name, as in `app/[id]`, brackets are mostly meant as they stand.
            is_small_search = len(re.findall(r"[*?][^/]*", folder)) <= _MAX_WILD_FOLDERS
            pattern = (folder.replace("[", "[[]") if is_small_search else glob.escape(folder)) + slash + last
            yield from islice(glob.iglob(pattern, root_dir=self.folders.cwd), _MAX_MATCHES)  # noqa: PTH207


def _with_braces_expanded(name: str) -> list[str]:
    names = [name]
    for each in names:
        if len(names) < _MAX_MATCHES and (braces := _BRACES.search(each)):
            choices = braces[1].split(",")[:_MAX_MATCHES]
            names += [each[: braces.start()] + choice + each[braces.end() :] for choice in choices]
    return names
