"""How a project installs and checks itself, judged from the files at its top."""

import re
import tomllib

from treadle_plugins.setup.manifests import Manifests, Recipe, head, table
from treadle_plugins.setup.node import node_recipe
from treadle_plugins.setup.python import python_recipe


class Project(Manifests):
    def recipe(self) -> Recipe:
        """Raises `SetupError` for a manifest that cannot be read."""
        parts = [python_recipe(self), node_recipe(self), self._cargo(), self._go()]
        return Recipe(
            setup=[command for part in parts for command in part.setup],
            gate=[command for part in parts for command in part.gate] or self._make(),
            chores=[chore for part in parts for chore in part.chores],
            keep=[folder for part in parts for folder in part.keep],
            prunes=all(part.prunes for part in parts),
        )

    def _cargo(self) -> Recipe:
        if not self.has("Cargo.toml"):
            return Recipe()
        # What a gate changes does not land, so without this flag a stale lock file would.
        locked = " --locked" if self.has("Cargo.lock") else ""
        manifest = self.parse("Cargo.toml", tomllib.loads)
        has_defaults = "package" in manifest or "default-members" in table(manifest, "workspace")
        members = " --workspace" if "workspace" in manifest and has_defaults else ""
        return Recipe([f"cargo fetch{locked}"], [f"cargo test{locked}{members}"], keep=["target"])

    def _go(self) -> Recipe:
        if not self.has("go.mod"):
            return Recipe()
        is_vendored = self.has("vendor/modules.txt") and "vendor" not in self.ignored
        # Go would reuse a result from the shared cache although a program that the test starts has changed.
        return Recipe([] if is_vendored else ["go mod download"], ["go vet ./...", "go test -count=1 ./..."])

    def _make(self) -> list[str]:
        for target in ("check", "test") if self.has("Makefile") else ():
            if re.search(rb"^%b *:(?!:?=)" % target.encode(), head(self.root / "Makefile"), re.MULTILINE):
                return [f"make {target}"]
        return []
