"""The secrets that this process knows of: those in the `copy` files and in variables."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import anyio

from treadle_plugins.factory.leaks import values
from treadle_plugins.factory.options import Options
from treadle_plugins.git import Git, shown

MARK = re.compile(rb"\[removed secret: ([\w.-]{1,80})\]")
"""What stands where a value was."""
LARGEST_FILE = 1 << 20

_SETTINGS_FILES = (
    *("", ".cfg", ".conf", ".env", ".ini", ".json", ".pem", ".properties", ".tfvars", ".toml", ".txt"),
    *(".xml", ".yaml", ".yml", *values.KEY_STORES),
)
_PACKAGE_FOLDERS = {".git", ".venv", "node_modules", "site-packages", "vendor"}
# The first names the queue, and the others are a shell's folders.
_ORDINARY_VARIABLES = {"TREADLE_AGENT_OF", "PWD", "OLDPWD"}


@dataclass(frozen=True)
class Secret:
    name: str
    file: str = ""
    """The `copy` file that has it. A variable has none."""

    @property
    def mark(self) -> str:
        return f"[removed secret: {re.sub(r'[^A-Za-z0-9_.-]', '_', self.name)[:80]}]"

    @property
    def origin(self) -> str:
        if not self.file:
            return f"the variable {self.name}"
        return self.file if Path(self.file).name == self.name else f"{self.name} in {self.file}"


class Secrets:
    """Owns each value that it has seen. It forgets none, as a slot may hold a file's older version."""

    def __init__(self, git: Git, options: Options, target_ref: str) -> None:
        self.by_value: dict[str, Secret] = {}
        self._git, self._options, self._target_ref = git, options, target_ref
        self._masked: list[str] = []
        """The values that the target lacks. The longest is first, because one may hold another."""
        self._read: set[object] = set()
        self._learning = anyio.Lock()

    async def refresh(self) -> None:
        await self.learn(self._git.api.env.all())
        if not self._options.copy:
            return
        names = await self._git.names("ls-files", "-z", "--others", "--directory", "--", *self._options.copy)
        async with self._learning:
            found, unread = await anyio.to_thread.run_sync(self._in_new_files, names)
            await self._add(found)
        for name in unread:
            self._git.api.session.tell(f"factory: {name} is over 1 MiB, so no secret in it is looked for.")

    async def learn(self, variables: Mapping[str, str]) -> None:
        async with self._learning:
            new = [pair for pair in variables.items() if pair not in self._read]
            self._read.update(new)
            await self._add(
                (value, Secret(shown(name)))
                for name, text in new
                if name not in _ORDINARY_VARIABLES
                for value in values.in_setting(name, text)
            )

    async def declare(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Learn variables that are secret whatever they look like. Gives each value's mark."""
        found = [
            (value, Secret(shown(name)))
            for name, text in variables.items()
            for value in values.in_declared(name, text)
        ]
        async with self._learning:
            await self._add(found)
        return {value: self.by_value[value].mark for value, _ in found if value in self._masked}

    def mask(self, text: str) -> str:
        for value in self._masked:
            text = text.replace(value, self.by_value[value].mark)
        return text

    async def absent_from(self, commit: str, candidates: Collection[str]) -> list[str]:
        """The candidates that no file of `commit` has. If git cannot tell, that is all of them."""
        # Grep would take each line of a binary file for a pattern.
        lines = [value for value in candidates if "\n" not in value and "\0" not in value]
        if not (lines and await self._has_any(commit, lines)):
            return [*candidates]
        return [
            value for value in candidates if not (value in lines and await self._has_any(commit, [value]))
        ]

    async def _has_any(self, commit: str, lines: list[str]) -> bool:
        grep = ("grep", "--quiet", "--text", "--fixed-strings", "--no-recurse-submodules", "-f", "-", commit)
        return (await self._git.run(*grep, "--", stdin="\n".join(lines), ok=range(256))).exit_code == 0

    async def _add(self, found: Iterable[tuple[str, Secret]]) -> None:
        new = []
        for value, secret in found:
            if value not in self.by_value and {secret.name, secret.file}.isdisjoint(self._options.not_secret):
                self.by_value[value] = secret
                new.append(value)
        # A password that is also the project's name must not be masked wherever that name stands.
        absent = new
        try:
            absent = await self.absent_from(self._target_ref, new)
        finally:
            self._masked = sorted([*self._masked, *absent], key=len, reverse=True)
            for value in absent:
                self._git.api.redact(value)

    def _in_new_files(self, names: list[str]) -> tuple[list[tuple[str, Secret]], list[str]]:
        """Gives the secrets, and the files of settings that are too large to read."""
        found, unread = [], []
        for file in (file for name in names for file in _files_in(self._git.cwd / name)):
            path = file.relative_to(self._git.cwd)
            try:
                stat = file.stat()
                if (version := (file, stat.st_ctime_ns, stat.st_size)) in self._read or not file.is_file():
                    continue
                if stat.st_size <= LARGEST_FILE:
                    for name, value in values.in_file(path, file.read_bytes()):
                        found.append((value, Secret(shown(name), shown(path))))
                elif _holds_settings(file.name):
                    unread.append(shown(path))
                self._read.add(version)
            except OSError:
                continue  # No slot can get a copy of it either.
        return found, unread


def _files_in(place: Path) -> Iterator[Path]:
    """In a folder that is copied whole, code and installed packages are passed over."""
    if not place.is_dir():
        yield place
    elif place.name not in _PACKAGE_FOLDERS:
        for folder, folders, names in os.walk(place):
            folders[:] = sorted(set(folders) - _PACKAGE_FOLDERS)
            yield from (Path(folder, name) for name in sorted(names) if _holds_settings(name))


def _holds_settings(name: str) -> bool:
    return Path(name).suffix in _SETTINGS_FILES or bool(re.search(r"^\.env|secret|credential", name))
