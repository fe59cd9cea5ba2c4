"""The real package managers, and for each a small project that needs a package from an index on loopback."""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

from support import indexes, need

NODE_PACKAGES = Path(__file__).parents[2] / ".toolchains/node_modules"
"""`make toolchains` fills it."""
_MACHINE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
PROGRAMS = {
    "pnpm": f"@pnpm/exe.linux-{_MACHINE}/pnpm",
    "pnpm 10": "pnpm-10/bin/pnpm.cjs",
    "yarn": "@yarnpkg/cli-dist/bin/yarn.js",
    "yarn classic": "yarn/bin/yarn.js",
}
# No tool may ask its maker for anything.
QUIET = {
    "UV_PYTHON_DOWNLOADS": "never",
    "PIP_CONFIG_FILE": os.devnull,
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "pnpm_config_update_notifier": "false",
    "YARN_ENABLE_TELEMETRY": "0",
    "GOSUMDB": "off",
    "GOTOOLCHAIN": "local",
    "RUSTUP_AUTO_INSTALL": "0",
    "PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS": "1",
}
_RUSTUP_HOME = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")
_PYTHON_PROJECT = (
    '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["sums"]\n'
)
_PYTHON_FILES = {
    ".gitignore": ".venv/\n__pycache__/\n",
    "tests/test_it.py": "import sums, unittest\nclass It(unittest.TestCase):\n"
    "    def test_it(self):\n        assert sums.add(1, 2) == 3\n",
}
_PLAYWRIGHT_TEST = """
const { test, expect } = require("@playwright/test");
test("a page shows the sum", async ({ page }) => {
  await page.setContent(`<p>${require("sums")(1, 2)}</p>`);
  await expect(page.locator("p")).toHaveText("3", {timeout: 100_000});
});
"""
_CHROMIUM_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"


def put_on_path(person, name, packages=NODE_PACKAGES):
    link = person.bin / name.split()[0]
    link.symlink_to(need(str(packages / PROGRAMS[name])))


def uv(person, index, downloads):
    indexes.serve_wheel(index, downloads)
    corp = f'[[tool.uv.index]]\nname = "corp"\nurl = "{index.url}/simple"\ndefault = true\n'
    person.write({**_PYTHON_FILES, "pyproject.toml": _PYTHON_PROJECT + corp})
    person.run(need("uv"), "sync", "--python", sys.executable)
    return [index, downloads]


def pip(person, index, downloads):
    indexes.serve_wheel(index, index)
    person.env["PIP_INDEX_URL"] = f"{index.url}/simple"
    person.env["PIP_TRUSTED_HOST"] = index.entry
    person.write({**_PYTHON_FILES, "requirements.txt": "sums\n"})
    return [index]


def poetry(person, index, downloads):
    indexes.serve_wheel(index, index)
    corp = '[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = "corp"\n'
    corp += f'url = "{index.url}/simple"\n'
    person.write({**_PYTHON_FILES, "pyproject.toml": _PYTHON_PROJECT + corp})
    person.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
    person.run(sys.executable, "-m", "venv", "--without-pip", person.home / "active")
    person.env["VIRTUAL_ENV"] = str(person.home / "active")
    person.run(need("poetry"), "lock")
    return [index]


def _node_project(person, index, downloads, **manifest):
    indexes.serve_node_package(index, downloads)
    usual = {"name": "app", "scripts": {"test": "node test.js"}, "dependencies": {"sums": "1.0.0"}}
    person.write(
        {
            ".gitignore": "node_modules\n.yarn/\n.pnp.*\n",
            "package.json": json.dumps(usual | manifest, indent=2) + "\n",
            "test.js": 'require("node:assert").equal(require("sums")(1, 2), 3);\n',
        }
    )
    (person.home / ".npmrc").write_text(f"registry={index.url}/\n")


def npm(person, index, downloads):
    _node_project(person, index, index)
    person.run(need("npm"), "install")
    return [index]


def pnpm(person, index, downloads, name="pnpm", packages=NODE_PACKAGES):
    _node_project(person, index, index)
    put_on_path(person, name, packages)
    person.run("pnpm", "install")
    return [index]


def pnpm_10(person, index, downloads):
    return pnpm(person, index, downloads, "pnpm 10")


def yarn(person, index, downloads):
    _node_project(person, index, index)
    (person.home / ".npmrc").unlink()
    put_on_path(person, "yarn")
    person.write({".yarnrc.yml": f'npmRegistryServer: "{index.url}"\nunsafeHttpWhitelist: ["127.0.0.*"]\n'})
    person.run("yarn", "install")
    return [index]


def yarn_classic(person, index, downloads):
    _node_project(person, index, downloads)
    put_on_path(person, "yarn classic")
    (person.home / ".yarnrc").write_text(f'registry "{index.url}"\ndisable-self-update-check true\n')
    person.run("yarn", "install")
    return [index, downloads]


def go(person, index, downloads):
    indexes.serve_go_module(downloads)  # Go never asks a proxy for an address of the loopback.
    test = "func TestIt(t *testing.T) { if sums.Add(1, 2) != 3 { t.Fail() } }"
    person.write(
        {
            "go.mod": "module app\ngo 1.19\nrequire sums.test/sums v1.0.0\n",
            "app_test.go": f'package app\nimport ("testing"; "sums.test/sums")\n{test}\n',
        }
    )
    person.env["GOFLAGS"] = "-modcacherw"  # Or pytest could not remove the caches.
    person.run(need("go"), "env", "-w", f"GOPROXY={downloads.url}")
    person.run("go", "mod", "tidy")
    return [downloads]


def cargo(person, index, downloads):
    indexes.serve_crate(index, downloads)
    person.env["RUSTUP_HOME"] = _RUSTUP_HOME
    (person.home / ".cargo").mkdir()
    (person.home / ".cargo/config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "corp"\n[source.corp]\nregistry = "sparse+{index.url}/"\n'
    )
    person.write(
        {
            ".gitignore": "/target\n",
            "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n'
            '[lib]\ndoctest = false\n[dependencies]\nsums = "1"\n',
            "src/lib.rs": "#[test]\nfn adds() { assert_eq!(sums::add(1, 2), 3); }\n",
        }
    )
    person.run(need("cargo"), "fetch")
    return [index, downloads]


def submodule(person, index, downloads):
    library = person.home / "library"
    library.mkdir()
    (library / "add.sh").write_text(f'mkdir -p "$XDG_CACHE_HOME" && touch "$XDG_CACHE_HOME/{indexes.SIGN}"\n')
    person.commit(library)
    person.write({"Makefile": "test:\n\tsh lib/add.sh\n"})
    person.commit()
    person.run("git", "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    return []


def playwright(person, index, downloads):
    need(str(NODE_PACKAGES / "@playwright/test/cli.js"))
    for name in ("@playwright/test", "playwright", "playwright-core"):
        indexes.serve_installed_node_package(index, NODE_PACKAGES / name)
    needs = {"sums": "1.0.0", "@playwright/test": "*"}
    _node_project(person, index, index, scripts={}, dependencies=needs)
    config = "module.exports = {timeout: 200_000, use: {channel: 'chromium'}};\n"
    person.write({"playwright.config.js": config, "page.spec.js": _PLAYWRIGHT_TEST})
    (person.project / "test.js").unlink()
    install_browser(person.env, NODE_PACKAGES)
    return [index]


def install_browser(env, packages):
    """Debian's Chromium stands where `playwright install` would have put its own. Gives that path."""
    ask = "console.log(require(process.argv[1]).chromium.executablePath())"
    argv = [need("node"), "-e", ask, packages / "playwright-core"]
    browser = Path(subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout.strip())
    browser.parent.mkdir(parents=True)
    browser.write_text(f'#!/bin/sh\nexec {need("chromium")} {_CHROMIUM_FLAGS} "$@"\n')
    browser.chmod(0o755)
    (browser.parents[1] / "INSTALLATION_COMPLETE").touch()
    return browser


PROJECTS = [uv, pip, poetry, npm, pnpm, pnpm_10, yarn, yarn_classic, go, cargo, submodule, playwright]
"""Each lays a project out as its person would have it, and gives the servers that installing it needs."""
