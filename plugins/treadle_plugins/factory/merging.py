"""Merges that are made without a checkout, and what is left of their conflicts."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from treadle_plugins.git import Git, GitError, is_id, path_line, shown
from treadle_plugins.git_batch import LONGEST_ANSWER, Batch
from treadle_plugins.git_objects import ObjectReader

UNFINISHED = "Work in progress, committed by Treadle"
CONFLICT_NOTE = "TREADLE-CONFLICTS"
_SCRATCH_IDENTITY = [
    f"{role} Treadle <treadle@localhost> 946684800 +0000" for role in ("author", "committer")
]


@dataclass(frozen=True)
class Merged:
    tree: str
    conflicts: list[str]
    """Files that the tree holds with conflict markers, or in one side's version and named in a note."""

    def __post_init__(self) -> None:
        vars(self)["conflicts"] = [*map(shown, self.conflicts)]

    def gives(self, tree: str) -> bool:
        return not self.conflicts and self.tree == tree


class Merger:
    """Owns the git process that writes scratch commits."""

    def __init__(self, git: Git, git_dir: Path, objects: ObjectReader) -> None:
        self._git, self._git_dir, self._objects = git, git_dir, objects
        self._commit_writer = Batch(git, "hash-object", "-w", "-t", "commit", "--stdin-paths")

    async def scratch_commit(self, tree: str, *parents: str) -> str:
        """One that no history will have. Its date is fixed, so a second try writes no new object."""
        header = [f"tree {tree}", *(f"parent {parent}" for parent in parents), *_SCRATCH_IDENTITY]
        with NamedTemporaryFile("w") as file:
            print(*header, "", UNFINISHED, sep="\n", file=file, flush=True)
            async with self._commit_writer.answer_to(path_line(file.name)) as answer:
                return (await answer.receive_until(b"\n", LONGEST_ANSWER)).decode()

    async def merge(self, onto: str, base: str, work: str) -> Merged:
        """The tree of `onto`, which may be a tree itself, with the change from `base` to `work`."""
        if onto == base:
            return Merged(await self._objects.tree(work), [])
        merged = await self._merge(onto, base, work)
        marked = await self.unresolved(onto, merged.tree) if merged.conflicts else []
        if not (unmarked := [name for name in merged.conflicts if name not in marked]):
            return merged
        # Git cannot mark a conflict in a binary or a deleted file, so one side would win with nobody's say.
        text = (
            f"These conflict, and have no markers. The target's version is in the commit {onto}, and the "
            f"work's in {work}. Make each one right, and then delete this file.\n\n"
        )
        blob = await self._git("hash-object", "-w", "--stdin", stdin=text + "\n".join([*unmarked, ""]))
        empty = await self.scratch_commit(await self._tree_of(""))
        note = await self._tree_of(f"100644 blob {blob}\t{CONFLICT_NOTE}\n")
        noted = await self._merge(merged.tree, empty, note)
        return Merged(noted.tree, [*merged.conflicts, f"(see the file {CONFLICT_NOTE})"])

    async def _merge(self, ours: str, base: str, theirs: str) -> Merged:
        """Each side is a commit or a tree."""
        # Both sides are put straight on `base`. Then just that change is carried over, whatever the agent
        # did to its history or a person to the target's.
        parent = (await self._objects.commit(base)).id
        sides = [ours, theirs]
        if not await self._are_apart_since(parent, ours, theirs):
            sides = [await self.scratch_commit(await self._objects.tree(side), parent) for side in sides]
        flags = ("--write-tree", "-z", "--name-only", "--no-messages")
        done = await self._git.run("merge-tree", *flags, *sides, ok=(0, 1))
        tree, *conflicts = done.stdout.rstrip("\0").split("\0")
        if not tree:
            raise GitError(f"git merge-tree failed: {done.stderr.strip()}")
        return Merged(tree, conflicts or ["(a folder that was renamed)"] * done.exit_code)

    async def _are_apart_since(self, base: str, ours: str, theirs: str) -> bool:
        """Whether `base` is surely the last commit that the two have in common."""
        if (self._git_dir / "shallow").exists():  # Git may then not see a parent that a commit names.
            return False
        left, right = [is_id(side) and await self._objects.line(base, side) for side in (ours, theirs)]
        return bool(left and right and left[0] != right[0])

    async def unresolved(self, base: str, work: str) -> list[str]:
        """The files in which `work` has left the markers of a `merge`, and its note if that is left."""
        marker = "^(<{3,}|>{3,}) [0-9a-f]{40}"  # an attribute sets their length
        marked = [*map(shown, await self.with_new_lines(base, work, marker))]
        return marked + [CONFLICT_NOTE] * bool(await self._objects.find(f"{work}:{CONFLICT_NOTE}"))

    async def with_new_lines(self, base: str, work: str, pattern: str) -> list[str]:
        """The files in which `work` has changed lines that match the pattern, and still has some."""
        touched = [one.path for one in await self._objects.differences(base, work, "--text", f"-G{pattern}")]
        grep = ("--literal-pathspecs", "grep", "--quiet", "--extended-regexp", pattern, work, "--")
        return [name for name in touched if await self._git.ask(*grep, name) is not None]

    async def _tree_of(self, entries: str) -> str:
        return await self._git("mktree", stdin=entries)
