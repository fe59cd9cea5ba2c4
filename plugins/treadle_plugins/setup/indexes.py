"""The network list that `init` proposes: the hosts that a project's lock files and package managers name."""

import json
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from treadle import Api, ProcessError, Sandbox

_URL = r"(?:\w+\+)?(https?://[^\s\"',}]+)"
_REQUIREMENT = rf"^(?:[^#\n]*[ \t=@])?{_URL}"
# Lock files also link to sponsors and home pages, so only the keys that name a download count.
_DOWNLOADS = {
    "uv.lock": rf'\b(?:registry|url|git) = "{_URL}',
    "poetry.lock": rf'^url = "{_URL}',
    "requirements*.txt": _REQUIREMENT,
    "package-lock.json": rf'"resolved": *"{_URL}',
    "npm-shrinkwrap.json": rf'"resolved": *"{_URL}',
    "yarn.lock": rf'^ +resolved "?{_URL}',
    "pnpm-lock.yaml": rf"\btarball: {_URL}",
    # A source that begins `registry+` is only a registry's name, and Cargo downloads from elsewhere.
    "Cargo.lock": rf'^source = "(?!registry\+){_URL}',
}


async def network_section(api: Api) -> list[str]:
    """It is a comment, because an index can send its downloads to a host that nothing here names."""
    root = api.session.cwd
    urls = [*_in_lock_files(root), *await _from_package_managers(api, root)]
    entries = sorted(set(filter(None, map(_entry, urls))))
    return [
        "# To give each agent and gate its own loopback, and only the hosts that you list:",
        "# [plugins.slot-guard]",
        f"# network = {json.dumps(entries)}",
    ]


def _in_lock_files(root: Path) -> list[str]:
    files = [(path, keys) for name, keys in _DOWNLOADS.items() for path in root.glob(name) if path.is_file()]
    texts = ((path.read_text(encoding="utf-8-sig", errors="replace"), keys) for path, keys in files)
    return [url for text, keys in texts for url in re.findall(keys, text, re.MULTILINE)]


async def _from_package_managers(api: Api, root: Path) -> list[str]:
    """Yarn and pnpm are not asked, as they can run the project's code. Both read npm's settings too."""

    def has(*names: str) -> bool:
        return any((root / name).is_file() for name in names)

    urls = []
    if has("package.json"):
        urls += await _urls_in(api, ["npm", "config", "get", "registry", "--no-update-notifier"], root)
    if has("pyproject.toml", "setup.py", "requirements.txt") and not has("uv.lock"):
        # Only its help shows the index in use, whether that is set or built in. It runs away from the
        # project, where a file called pip.py would take its place.
        shown = await _output(api, ["python3", "-m", "pip", "install", "--help"], Path("/"))
        urls += re.findall(rf"Index \(default {_URL}\)", " ".join(shown.split()))
        settings = await _output(api, ["python3", "-m", "pip", "config", "list"], Path("/"))
        for value in re.findall(r"\.extra-index-url=(.*)", settings):
            urls += re.findall(_URL, value.replace(r"\n", " "))
    if has("go.mod"):
        # Away from the project too, whose go.mod can make Go download another toolchain.
        urls += await _urls_in(api, ["go", "env", "GOPROXY"], Path("/"))
    return urls


async def _urls_in(api: Api, argv: list[str], cwd: Path) -> list[str]:
    return re.findall(_URL, await _output(api, argv, cwd))


async def _output(api: Api, argv: list[str], cwd: Path) -> str:
    """Nothing, if the program is missing. The width keeps pip from breaking a URL over two lines."""
    with suppress(ProcessError):
        return (await api.process.run(argv, cwd=cwd, env={"COLUMNS": "1000"}, timeout=20)).stdout
    return ""


def _entry(url: str) -> str | None:
    """The host, and its port if it has one, but never a login. None if `network` would not take it."""
    try:
        entry = urlsplit(url).netloc.rpartition("@")[2].lower()
        Sandbox(network=(entry,))
    except ValueError:
        return None
    return None if "*" in entry else entry
