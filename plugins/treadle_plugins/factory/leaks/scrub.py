"""Taking secret values out of some work and all of its history, before any ref keeps it."""

import mmap
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile

import anyio

from treadle import TempFolder
from treadle_plugins.factory.leaks.known import MARK, Secret, Secrets
from treadle_plugins.factory.leaks.objects import Objects, Rewrite
from treadle_plugins.factory.lfs import Lfs
from treadle_plugins.git import Git, GitError, path_line, shown
from treadle_plugins.git_objects import ObjectReader

_LOSSLESS = "surrogateescape"


@dataclass(frozen=True)
class Scrubbed:
    commit: str
    """The same commit, if there was no value to take out."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Each of its files that has a mark in place of a value, with where that value is from."""
    messages: str = ""
    """Where the values are from that were in its messages."""


class Scrubber:
    """Owns a reader that takes each object as it is, whatever `git replace` has put in its place."""

    def __init__(self, git: Git, lfs: Lfs, secrets: Secrets) -> None:
        self._git, self._lfs, self._secrets = replace(git, env={"GIT_NO_REPLACE_OBJECTS": "1"}), lfs, secrets
        self._reader = ObjectReader(self._git)

    async def scrub(self, commit: str, base: str) -> Scrubbed:
        """Of all that `commit` adds to `base`. A value that `base` has in a file is no secret any more."""
        await self._secrets.refresh()
        with TemporaryFile() as file:
            try:
                flags = ("--objects", "--no-object-names", "--topo-order", "--reverse")
                ids = (await self._git.output("rev-list", *flags, commit, "--not", base)).decode().split()
                await self._reader.dump(ids, into=file)
                file.flush()
            except (GitError, OSError) as error:
                raise GitError(f"cannot look for secrets in the work: {error}") from None
            if not ids:
                return Scrubbed(commit)
            with mmap.mmap(file.fileno(), 0) as dump:
                return await self._scrub_dump(dump, commit, base)

    async def _scrub_dump(self, dump: mmap.mmap, commit: str, base: str) -> Scrubbed:
        known = {text.encode(errors=_LOSSLESS): one for text, one in self._secrets.by_value.items()}
        objects, present = await anyio.to_thread.run_sync(_search, dump, await self._lfs.store(), known)
        absent = await self._secrets.absent_from(base, [one.decode(errors=_LOSSLESS) for one in present])
        marks = {
            value: known[value].mark.encode() if value in known else value
            for value in (text.encode(errors=_LOSSLESS) for text in absent)
        }
        if not marks:
            return Scrubbed(commit)
        with TempFolder() as folder:
            rewrite = await anyio.to_thread.run_sync(Rewrite, objects, marks, Path(folder))
            in_messages = rewrite.in_messages(commit.encode())
            clean, held = rewrite.of(commit.encode())
            for kind, files in rewrite.written.items():
                flags = ("-w", "-t", kind.decode(), "--no-filters", "--stdin-paths")
                await self._git("hash-object", *flags, stdin="".join(map(path_line, files)))
        origins = {shown(os.fsdecode(path)): _origins(found, known) for path, found in held.items()}
        return Scrubbed(clean.decode(), origins, _origins(in_messages, known))


def _search(dump: mmap.mmap, lfs_store: Path, values: Collection[bytes]) -> tuple[Objects, set[bytes]]:
    objects = Objects(dump, lfs_store)
    return objects, objects.present(values)


def _origins(found: Iterable[bytes], known: Mapping[bytes, Secret]) -> str:
    """A mark may have been left by a worker that has other secrets, and then its name is all there is."""
    by_mark = {secret.mark.encode(): secret for secret in known.values()}
    origins = set()
    for value in found:
        secret = known.get(value) or by_mark.get(value)
        origins.add(secret.origin if secret else MARK.sub(rb"\1", value).decode())
    return ", ".join(sorted(origins))
