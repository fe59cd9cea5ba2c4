"""Asking each of a project's package managers where it downloads from."""

import json
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from treadle import Api, ProcessError
from treadle_plugins.setup.manifests import Manifests, head, table
from treadle_plugins.setup.node import package_manager
from treadle_plugins.setup.python import python_manager

URL = r"(?:\w+\+)?(https?://[^\s\"',|}]+)"
# Only pip's own source says which host serves the files of its built-in index.
_BUILT_IN_INDEX = (
    "from pip._internal.models.index import PyPI; print(PyPI.simple_url, PyPI.file_storage_domain)"
)
_OFFLINE = {"COREPACK_ENABLE_NETWORK": "0", "npm_config_update_notifier": "false", "GOTOOLCHAIN": "local"}


def urls_in_file(path: Path, pattern: str) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return re.findall(pattern, text, re.MULTILINE)


@dataclass(frozen=True)
class Registries:
    api: Api
    top: Manifests
    slot: Path
    """An empty folder, the only one that the package managers may write."""

    async def urls(self) -> list[str]:
        return [*await self._python(), *await self._node(), *await self._go(), *self._cargo()]

    async def _python(self) -> list[str]:
        manifest = self.top.parse("pyproject.toml", tomllib.loads)
        if (manager := python_manager(self.top, manifest)) is None:
            return []
        # It runs away from the project, where a file called pip.py would take its place.
        said = await self._ask("python3", "-c", _BUILT_IN_INDEX, cwd=self.slot)
        built_in, _, files = said.strip().partition(" ")
        if manager == "uv":
            flags = ("--offline", "--no-header", "--emit-index-url", "--emit-find-links")
            urls = re.findall(URL, await self._ask("uv", "pip", "compile", *flags, "-"))
        elif manager == "poetry":
            listed = table(manifest, "tool", "poetry").get("source")
            sources = [table(one) for one in listed] if isinstance(listed, list) else []
            urls = [str(source.get("url", built_in)) for source in sources]
            if not any(source.get("priority", "primary") in ("primary", "default") for source in sources):
                urls.append(built_in)
        else:
            said = await self._ask("python3", "-m", "pip", "config", "list", cwd=self.slot)
            values = re.findall(r"\.(?:extra-index-url|index-url|find-links)=(.*)", said)
            urls = re.findall(URL, " ".join(values).replace(r"\n", " "))
            replaced = re.search(
                rb"(?m)^(-i|--index-url|--no-index)\b", head(self.top.root / "requirements.txt")
            )
            if not (replaced or ".index-url=" in said):
                urls.append(built_in)
        is_built_in = any(url.rstrip("/") == built_in for url in urls)
        return [*urls, f"https://{files}"] if files and is_built_in else urls

    async def _node(self) -> list[str]:
        if not self.top.has("package.json"):
            return []
        manager = package_manager(self.top, self.top.parse("package.json", json.loads))
        if manager == "yarn" and (
            current := await self._urls_from("yarn", "config", "get", "npmRegistryServer")
        ):
            scopes = await self._ask("yarn", "config", "get", "npmScopes", "--json")
            return [*current, *re.findall(rf'"npmRegistryServer": *"{URL}', scopes)]
        said = await self._ask("pnpm" if manager == "pnpm" else "npm", "config", "list", "--json")
        settings = dict(re.findall(rf'"((?:@[^"]+:)?registry)": *"{URL}', said))
        # pnpm lists this scope of its own for every project.
        if b"@jsr/" not in head(self.top.root / "pnpm-lock.yaml"):
            settings.pop("@jsr:registry", None)
        if manager == "yarn":
            return [*settings.values(), *await self._urls_from("yarn", "config", "get", "registry")]
        return [*settings.values()]

    async def _go(self) -> list[str]:
        if not self.top.has("go.mod"):
            return []
        said = await self._ask("go", "env", "GOPROXY", "GOSUMDB", "GONOPROXY", cwd=self.slot)
        proxies, sums, private = [*said.split("\n"), "", ""][:3]
        # The checksum database is `NAME+KEY`, which an address may follow. Private modules skip the proxy.
        names = [sums.partition("+")[0]] if "://" not in sums else []
        names += private.split(",")
        return [*re.findall(URL, f"{proxies} {sums}"), *(f"https://{name}" for name in names if "." in name)]

    def _cargo(self) -> list[str]:
        """Cargo has no stable command that shows its settings, so its files are read."""
        if not self.top.has("Cargo.toml"):
            return []
        usual = Path(self.api.env.get("HOME") or Path.home(), ".cargo")
        home = Path(self.api.env.get("CARGO_HOME") or usual)
        files = [
            folder / name
            for folder in (self.top.root / ".cargo", usual)
            for name in ("config", "config.toml")
        ]
        urls = [
            url for file in files for url in urls_in_file(file, rf"^[^#\n]*\b(?:registry|index) *= *.{URL}")
        ]
        named = {urlsplit(url).hostname for url in urls}
        is_replaced = any(b"replace-with" in head(file) for file in files)
        # Each index that it has read has a folder, HOST-HASH, which says where the downloads are.
        for settings in home.glob("registry/index/*/config.json"):
            host = settings.parent.name.rpartition("-")[0]
            if host in named or not is_replaced:
                urls += urls_in_file(settings, rf'"dl": *"{URL}')
                urls += [] if host in named else [f"https://{host}"]
        return urls

    async def _urls_from(self, *argv: str) -> list[str]:
        return re.findall(rf"(?m)^{URL}", await self._ask(*argv))

    async def _ask(self, *argv: str, cwd: Path | None = None) -> str:
        """Nothing, if the program is missing or fails."""
        with suppress(ProcessError):
            done = await self.api.process.run(
                argv, cwd=cwd or self.top.root, slot=self.slot, env=_OFFLINE, timeout=60
            )
            return "" if done.exit_code else done.stdout
        return ""
