"""How a Node project installs and checks itself, with npm, pnpm, Yarn or Bun."""

import json
import re
from collections.abc import Mapping
from typing import Any

from treadle_plugins.factory.slots.stale_installs import PNPM_FLAG
from treadle_plugins.setup.manifests import Manifests, Recipe, head, table

_LOCKS = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_CHECKS = ("lint", "typecheck", "type-check")
_TESTS = ("test", "test:ci", "test:run", "test:once", "test:unit", "test:e2e", "e2e")
"""The first that ends by itself is taken."""
# `CI` ends a runner that watches by default, but not one that is told to.
NEVER_ENDS = re.compile(
    r"--(watch|watchAll|ui)(=true)?(\s|$)|\bvitest (watch|dev)\b|\bnodemon\b|\bcypress open\b"
)
_EVEN_IF_KEPT = {"pnpm": f" {PNPM_FLAG}", "yarn": " --force"}
"""In a kept node_modules, pnpm would skip `postinstall`, and Yarn 1 would keep old `file:` dependencies."""


def node_recipe(top: Manifests) -> Recipe:
    if not top.has("package.json"):
        return Recipe()
    manifest = top.parse("package.json", json.loads)
    manager = package_manager(top, manifest)
    scripts = scripts_of(manifest)
    endless = [name for name in (*_CHECKS, *_TESTS) if NEVER_ENDS.search(scripts.get(name, ""))]
    checks, tests = ([n for n in names if n in scripts and n not in endless] for names in (_CHECKS, _TESTS))
    gate = [f"{manager} run {name}" for name in (*checks, *tests[:1])]
    if not tests and any(top.root.glob("playwright.config.*")):
        gate.append(f"{'npx' if manager == 'npm' else manager} playwright test")
    chores = [
        f'The script "{name}" never ends, so it is not in the gate. Add a command that runs once.'
        for name in endless
        if name in _CHECKS or not tests
    ]
    # With no lock file, only npm's install is known to bring a kept node_modules up to date.
    prunes = manager == "npm" or (manager != "bun" and any(map(top.has, _LOCKS[manager])))
    return Recipe(_install(top, manager), gate, chores, keep=["node_modules"], prunes=prunes)


def scripts_of(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Without the stand-in that `npm init` writes."""
    scripts = table(manifest, "scripts").items()
    return {name: str(text) for name, text in scripts if text and "no test specified" not in str(text)}


def package_manager(top: Manifests, manifest: Mapping[str, Any]) -> str:
    named = str(manifest.get("packageManager")).partition("@")[0]
    locked = (manager for manager, locks in _LOCKS.items() if any(map(top.has, locks)))
    return named if named in _LOCKS else next(locked, "npm")


def _install(top: Manifests, manager: str) -> list[str]:
    if not any(map(top.has, _LOCKS[manager])):
        return ["npm install --no-package-lock --no-audit" if manager == "npm" else f"{manager} install"]
    if manager == "npm":
        # `npm ci` would delete a kept node_modules, so it only checks that the lock file is up to date.
        return ["npm ci --dry-run --ignore-scripts --no-audit", "npm install --no-save --no-audit"]
    if manager == "yarn" and b"__metadata:" in head(top.root / "yarn.lock"):
        return ["yarn install --immutable"]
    return [f"{manager} install --frozen-lockfile{_EVEN_IF_KEPT.get(manager, '')}"]
