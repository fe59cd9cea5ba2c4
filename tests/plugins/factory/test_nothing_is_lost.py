"""Random changes in a slot: each is on the target, or in a ref that its task names, or was named."""

import os
import random
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import pytest

from support.cloning import add_remote, add_submodule, fresh_clone, kept, notes, use_lfs
from treadle.testing import Call, Say
from treadle_plugins.git import shown

ODD = [
    "a",
    "a b",
    'q"',
    "it's",
    "b\\s",
    "é",
    "caf\udce9",
    "n\nl",
    "t\tb",
    "-r",
    "[x]",
    "*",
    ":(x)",
    "$v",
    "#",
]
LANDING = ["file", "executable", "link", "lfs", "committed", "forced", "nested", "edit", "deletion"]
ASIDE = ["branch", "tag", "stash", "lfs branch", "lfs stash", "ignored"]
HOLDING = ["sealed", "shut", "bad name", "submodule edit", "submodule commit", "submodule stash"]
TASKS, PIECES = 3, 9


@dataclass
class Piece:
    kind: str
    token: str
    """Its content, which no other piece has."""
    path: str

    @property
    def command(self):
        quoted = "'" + self.path.replace("'", "'\\''").replace("\udce9", "'$'\\351''") + "'"
        write = f'f=./{quoted}; mkdir -p "${{f%/*}}"; echo {self.token} > "$f"'
        commit = 'git add -f "$f"; git commit -qm Mine "$f"'
        stash = 'git add "$f"; git stash -q -- "$f"'
        inside = 'cd lib; f=".${f#./lib}"'
        rest = {
            "executable": 'chmod +x "$f"',
            "link": f'ln -sf {self.token} "$f"',
            "committed": commit,
            "forced": 'git add -f "$f"',
            "nested": 'git init -q "${f%/*}"',
            "deletion": 'rm "$f"',
            "branch": f"git checkout -qb {self.token}; {commit}; git checkout -q -",
            "tag": f"git checkout -q --detach; {commit}; git tag {self.token}; git checkout -q -",
            "stash": stash,
            "sealed": 'chmod 0 "$f"',
            "shut": 'chmod 0 "${f%/*}"',
            "submodule commit": f"{inside}; {commit}",
            "submodule stash": f"{inside}; {stash}",
        }.get(self.kind.removeprefix("lfs "), "true")
        return f"set -e; export GIT_LITERAL_PATHSPECS=1; {write}; {rest}; echo made"

    def is_in(self, folder):
        path = folder / self.path
        if self.kind == "deletion":
            return not path.exists()
        if self.kind == "link":
            return path.is_symlink() and path.readlink() == Path(self.token)
        has_mode = os.access(path, os.X_OK) == (self.kind == "executable")
        return path.is_file() and has_mode and path.read_text() == f"{self.token}\n"


def random_piece(rng, kind, token):
    folder, name = f"{rng.choice(ODD)}{token}", rng.choice(ODD)
    path = {
        "lfs": f"{folder}/{name}.png",
        "ignored": rng.choice([f"{folder}/{name}.log", f"{folder}/build/{name}"]),
        "forced": f"{folder}/{name}.log",
        "bad": f"{folder}/.GIT/{name}",
        "submodule": f"lib/{folder}/{name}",
    }.get(kind.split()[0], rng.choice([f"{folder}/{name}", f"{folder}/deep/{name}"]))
    return Piece(kind, token, path)


def is_saved(shop, task, piece):
    if piece.kind.startswith("submodule"):
        return f"+{piece.token}" in kept(shop, task["reason"])
    if task["ref"] is None:
        return False
    history = shop.git("log", "-p", "-m", "--no-renames", "--format=", task["ref"])
    if piece.kind.startswith("lfs"):
        oid = sha256(f"{piece.token}\n".encode()).hexdigest()
        return oid in history and any((shop.repo / ".git/lfs/objects").rglob(oid))
    return (f"-before {piece.token}" if piece.kind == "deletion" else f"+{piece.token}") in history


def is_named(piece, words):
    path = Path(piece.path)
    return f"- {shown(path.parent if piece.kind == 'shut' else path)}: " in words


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREADLE_SEEDS", 3))))
async def test_each_piece_lands_or_is_saved_or_is_named(shop, seed):
    rng, plans, failures = random.Random(seed), {}, []
    for task in range(TASKS):
        # The first task can land. Each of the others has some pieces that hold it up.
        kinds = rng.choices(LANDING + ASIDE, k=PIECES) + rng.sample(HOLDING, k=task)
        rng.shuffle(kinds)
        plans[f"t{task}"] = [random_piece(rng, kind, f"T{task}P{n:02}") for n, kind in enumerate(kinds)]
    pieces = [piece for plan in plans.values() for piece in plan]
    shop.write({p.path: f"before {p.token}\n" for p in pieces if p.kind in ("edit", "deletion")})
    shop.git("add", ".")
    shop.write({".gitignore": "*.log\nbuild/\n"})
    shop.git("add", ".gitignore")
    shop.git("commit", "-qm", "Files to change")
    add_submodule(use_lfs(shop))
    remote = rng.choice([None, "origin"])
    if remote:
        add_remote(shop)
    shop.add(**{name: name for name in plans})

    def script(prompt):
        for piece in plans[prompt.split()[0]]:
            if "made" not in (output := (yield Call("Bash", command=piece.command))):
                failures.append((piece, output))
        yield Say("Done.")

    async with shop.factory(script, remote=remote, slots=TASKS) as factory:
        await factory.run(until_idle=True)

    assert not failures
    assert shop.states() == {"t0": "merged", "t1": "parked", "t2": "parked"}
    clone, tasks, words = fresh_clone(shop), shop.tasks(), notes(shop)
    for name, plan in plans.items():
        for piece in plan:
            if name == "t0" and piece.kind in LANDING:
                assert piece.is_in(clone), piece
            else:
                assert is_saved(shop, tasks[name], piece) or is_named(piece, words), piece
