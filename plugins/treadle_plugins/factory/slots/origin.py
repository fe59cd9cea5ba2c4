"""A repository from which clones are made, and the files that their git folders begin with."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self
from urllib.parse import urlsplit

from treadle_plugins.factory.repository import Repository
from treadle_plugins.git import Git, object_format

Settings = list[tuple[str, str]]

ALTERNATES = "objects/info/alternates"
_SETTINGS = r"^(remote\..*\.url|submodule\..*\.(url|active)|submodule\.active)$"
_KINDS = ("refs/heads", "refs/remotes", "refs/tags")
_TABLES = ("packed-refs", "reftable/tables.list")
_NO_PUSH = "treadle lands your work: do not push"
_COPIED = ("shallow", "info/attributes", "info/exclude")


@dataclass(frozen=True)
class Refs:
    """Branches and tags, each by its name."""

    ids: Mapping[str, str]
    symbolic: Mapping[str, str]

    def without(self, branch: str) -> "Refs":
        """With room for a new branch of that name."""
        ref = f"refs/heads/{branch}"
        ids, symbolic = (
            {name: value for name, value in refs.items() if name != ref and not name.startswith(f"{ref}/")}
            for refs in (self.ids, self.symbolic)
        )
        return Refs(ids, symbolic)

    def updated(self, ids: Mapping[str, str]) -> "Refs":
        return Refs({**self.ids, **ids}, {name: to for name, to in self.symbolic.items() if name not in ids})

    @property
    def files(self) -> dict[str, bytes]:
        """One file holds any number of them at no cost for each. Symbolic refs cannot go there."""
        texts = {name: f"ref: {other}\n" for name, other in self.symbolic.items()}
        texts["packed-refs"] = "".join(f"{id} {name}\n" for name, id in self.ids.items())
        return {name: text.encode(errors="surrogateescape") for name, text in texts.items()}


class Origin:
    """Owns those of git's answers that the next clone can use again."""

    def __init__(
        self, git: Git, git_dir: Path, identity: tuple[str, str], landing: str | None = None
    ) -> None:
        """`landing` is the name or the address of the remote that work lands on."""
        self.git, self.git_dir = git, git_dir
        self._identity, self._landing = identity, landing
        self._initial_config = b""
        self._last_settings: tuple[bytes, Settings] | None = None
        self._last_refs: tuple[object, Refs] | None = None

    @classmethod
    def of(cls, repo: Repository) -> Self:
        return cls(repo.git, repo.git_dir, repo.identity, repo.remote)

    async def refs(self, passed_over: Collection[str] = ()) -> Refs:
        """Those that are `passed_over` may be out of date, so a target that has moved costs no new list."""
        try:
            grounds = self._files_of_refs(passed_over)
        except OSError:  # Git is packing them.
            return await self._read_refs()
        if self._last_refs is None or self._last_refs[0] != grounds:
            self._last_refs = grounds, await self._read_refs()
        return self._last_refs[1]

    def _files_of_refs(self, passed_over: Collection[str]) -> dict[Path, tuple[int, int]]:
        """Each with what tells it from the one that git would put in its place."""
        files = [file for name in _TABLES if (file := self.git_dir / name).exists()]
        walks = (step for kind in _KINDS for step in os.walk(self.git_dir / kind))
        loose = {Path(folder, name) for folder, _, names in walks for name in names}
        files += loose - {self.git_dir / ref for ref in passed_over}
        return {file: ((about := file.stat()).st_ino, about.st_ctime_ns) for file in files}

    async def _read_refs(self) -> Refs:
        form = "--format=%(objectname) %(refname) %(symref)"
        output = await self.git.output("for-each-ref", form, *_KINDS)
        rows = [line.split(" ") for line in os.fsdecode(output).split("\n")[:-1]]
        return Refs({name: id for id, name, to in rows if not to}, {name: to for _, name, to in rows if to})

    async def files(self, folder: Path, commit: str, settings: Settings) -> dict[str, bytes]:
        """All but the refs, for a clone in `folder` that is to hold `commit`."""
        files = {name: file.read_bytes() for name in _COPIED if (file := self.git_dir / name).is_file()}
        config = _as_config(settings).encode(errors="surrogateescape")
        return files | {
            "config": await self._initial_config_in(folder, commit) + config,
            "info/exclude": files.get("info/exclude", b"") + b"\n",
            ALTERNATES: bytes(self.git_dir / "objects") + b"\n",
        }

    async def settings(self) -> Settings:
        """Those of a clone."""
        text = (self.git_dir / "config").read_bytes()
        if not self._last_settings or self._last_settings[0] != text or b"[include" in text.lower():
            self._last_settings = text, await self._read_settings()
        return self._last_settings[1]

    async def _initial_config_in(self, folder: Path, commit: str) -> bytes:
        """Git tries out what a file system can do, and all clones lie on the same one."""
        if not self._initial_config:
            flags = ("--quiet", "--template=", f"--object-format={object_format(commit)}")
            with TemporaryDirectory(dir=folder) as trial:
                await Git(self.git.api, Path(trial), env={"GIT_DEFAULT_REF_FORMAT": "files"})("init", *flags)
                self._initial_config = Path(trial, ".git/config").read_bytes()
        return self._initial_config

    async def _read_settings(self) -> Settings:
        git, landing = self.git, self._landing
        output = await git.ask("config", "-z", "--local", "--includes", "--get-regexp", _SETTINGS) or ""
        entries = [entry.partition("\n")[::2] for entry in output.split("\0")[:-1]]
        keys = {key for key, _ in entries}
        if "remote.origin.url" not in keys:
            unnamed = landing if f"remote.{landing}.url" not in keys else None
            entries.append(("remote.origin.url", unnamed or str(git.cwd)))
        settings = [
            *zip(("user.name", "user.email"), self._identity, strict=True),
            ("commit.gpgSign", "false"),
            ("lfs.url", self.git_dir.as_uri()),
            ("lfs.storage", "lfs"),
            ("lfs.skipDownloadErrors", "true"),
        ]
        for key, value in entries:
            if not key.endswith(".url"):
                settings.append((key, value or "true"))
                continue
            is_path = "://" not in value and ":" not in value.partition("/")[0] and not value.startswith("~")
            settings.append((key, str((git.cwd / value).resolve()) if is_path else public_address(value)))
            if key.startswith("remote."):
                section = key.removesuffix(".url")
                refspec = f"+refs/heads/*:refs/remotes/{section.removeprefix('remote.')}/*"
                settings += [(f"{section}.fetch", refspec), (f"{section}.pushUrl", _NO_PUSH)]
        return settings


def public_address(url: str) -> str:
    """A remote's address without its credentials. The user of an SSH address is none."""
    if "://" not in url:
        return url
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    if parts.scheme == "file":
        return url
    login, _, host = parts.netloc.rpartition("@")
    if login and "ssh" in parts.scheme:
        host = f"{login.partition(':')[0]}@{host}"
    return f"{parts.scheme}://{host}{parts.path}"


def _as_config(settings: Settings) -> str:
    """The text for a config file. `git config` would take a process for each setting."""
    lines = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        header = f"{section} {_quoted('.'.join(middle))}" if middle else section
        lines.append(f"[{header}]\n\t{name} = {_quoted(value)}\n")
    return "".join(lines)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'
