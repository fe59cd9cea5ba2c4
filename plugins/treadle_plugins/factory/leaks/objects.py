"""The git objects that some work adds, and copies of them with marks in place of secret values."""

import hashlib
import mmap
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from treadle_plugins.factory.leaks.known import MARK
from treadle_plugins.factory.lfs import place_in
from treadle_plugins.git import object_format
from treadle_plugins.git_objects import tree_entries

Held = dict[bytes, set[bytes]]
"""The values and marks at each path."""

_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize \d+\n")
_SIGNATURES = (b"gpgsig", b"mergetag")
_FOLDER = b"40000"


class Objects:
    """Owns the output of `git cat-file --batch`, in which parents come before their children."""

    def __init__(self, dump: mmap.mmap, lfs_store: Path) -> None:
        self.lfs_store = lfs_store
        self.kinds: dict[bytes, bytes] = {}
        self._dump = dump
        self._places: dict[bytes, slice] = {}
        while header := dump.readline():
            id, self.kinds[id], size = header.split()
            self._places[id] = slice(dump.tell(), dump.tell() + int(size))
            dump.seek(int(size) + 1, os.SEEK_CUR)

    def __getitem__(self, id: bytes) -> bytes:
        return self._dump[self._places[id]]

    def present(self, values: Collection[bytes]) -> set[bytes]:
        """Those of the values that are anywhere in them or in their LFS content, and all marks."""
        found = _found_in(self._dump, values)
        for oid in set(_POINTER.findall(self._dump)):
            found |= self.in_lfs(oid, values)
        return found

    def in_lfs(self, oid: bytes, values: Collection[bytes]) -> set[bytes]:
        file = place_in(self.lfs_store, oid.decode())
        if not (file.exists() and file.stat().st_size):
            return set()  # What is not here is not uploaded.
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return _found_in(content, values)


class Rewrite:
    """Owns the new objects. The same input gives the same ids, so a later save descends from an earlier."""

    def __init__(self, objects: Objects, marks: Mapping[bytes, bytes], folder: Path) -> None:
        """`marks` has what to put for each value. A mark that is there already stands for itself."""
        self.written: dict[bytes, list[Path]] = {}
        """The files for `git hash-object`, by kind."""
        self._objects, self._marks, self._folder = objects, marks, folder
        self._pattern = re.compile(b"|".join(map(re.escape, sorted(marks, key=len, reverse=True))))
        self._done: dict[bytes, tuple[bytes, Held]] = {}
        for id, kind in objects.kinds.items():
            if kind == b"commit":
                self.of(id)

    def of(self, id: bytes) -> tuple[bytes, Held]:
        """An object's new id, and what the files in it hold."""
        if id not in self._objects.kinds:
            return id, {}
        if id not in self._done:
            kind, old = self._objects.kinds[id], self._objects[id]
            rewriters: dict[bytes, Callable[[bytes], tuple[bytes, Held]]] = {
                b"blob": self._blob,
                b"tree": lambda tree: self._tree(tree, len(id) // 2),
                b"commit": self._commit,
            }
            new, held = rewriters[kind](old)
            self._done[id] = id if new == old else self._write(kind, new, object_format(id)), held
        return self._done[id]

    def in_messages(self, commit: bytes) -> set[bytes]:
        """The values in the messages of a commit and its first parents, from which a landing's is made."""
        found = set()
        while commit in self._objects.kinds:
            header, _, message = self._objects[commit].partition(b"\n\n")
            found.update(self._pattern.findall(message))
            commit = next(iter(re.findall(rb"^parent (\w+)", header, re.MULTILINE)), b"")
        return {value for value in found if self._marks[value] != value}

    def _blob(self, content: bytes) -> tuple[bytes, Held]:
        if pointer := _POINTER.fullmatch(content):
            if not (found := self._objects.in_lfs(pointer[1], self._marks) & self._marks.keys()):
                return content, {}
            return self._lfs_pointer(pointer[1].decode()), {b"": found}
        found = set(self._pattern.findall(content))
        return (self._marked(content), {b"": found}) if found else (content, {})

    def _lfs_pointer(self, oid: str) -> bytes:
        store = self._objects.lfs_store
        content = self._marked(place_in(store, oid).read_bytes())
        place = place_in(store, hashlib.sha256(content).hexdigest())
        place.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=store.parent) as folder:
            Path(folder, "draft").write_bytes(content)
            Path(folder, "draft").replace(place)
        version = "version https://git-lfs.github.com/spec/v1"
        return f"{version}\noid sha256:{place.name}\nsize {len(content)}\n".encode()

    def _tree(self, tree: bytes, id_size: int) -> tuple[bytes, Held]:
        entries: dict[bytes, tuple[bytes, bytes]] = {}
        held: Held = {}
        for mode, old_name, id in tree_entries(tree, id_size):
            name = self._marked(old_name)
            while name in entries:
                name += b"~"
            new_id, within = self.of(id)
            entries[name] = mode, bytes.fromhex(new_id.decode())
            held |= {(name + b"/" + path).rstrip(b"/"): found for path, found in within.items()}
            if found := set(self._pattern.findall(old_name)):
                held[name] = held.get(name, set()) | found
        if not held:
            return tree, {}
        # Git sorts a folder as if its name ended in a slash.
        names = sorted(entries, key=lambda name: name + b"/" if entries[name][0] == _FOLDER else name)
        return b"".join(b"%s %s\0%s" % (entries[name][0], name, entries[name][1]) for name in names), held

    def _commit(self, commit: bytes) -> tuple[bytes, Held]:
        header, gap, message = commit.partition(b"\n\n")
        fields: list[bytes] = []
        held: Held = {}
        for field in re.split(rb"\n(?! )", header):
            name, _, id = field.partition(b" ")
            if name == b"tree":
                id, held = self.of(id)
            elif name == b"parent":
                id = self.of(id)[0]
            fields.append(name + b" " + id if name in (b"tree", b"parent") else self._marked(field))
        if b"\n".join(fields) == header and self._marked(message) == message:
            return commit, held
        kept = (field for field in dict.fromkeys(fields) if not field.startswith(_SIGNATURES))
        return b"\n".join(kept) + gap + self._marked(message), held

    def _marked(self, content: bytes) -> bytes:
        return self._pattern.sub(lambda found: self._marks[found[0]], content)

    def _write(self, kind: bytes, content: bytes, algorithm: str) -> bytes:
        whole = b"%s %d\0%s" % (kind, len(content), content)
        id = hashlib.new(algorithm, whole).hexdigest()
        (self._folder / id).write_bytes(content)
        self.written.setdefault(kind, []).append(self._folder / id)
        return id.encode()


def _found_in(content: mmap.mmap, values: Collection[bytes]) -> set[bytes]:
    marks = {found[0] for found in MARK.finditer(content)}
    return marks | {value for value in values if content.find(value, 0) >= 0}
