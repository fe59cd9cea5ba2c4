"""The network list that `init` proposes: the hosts that a project's lock files and package managers name."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from treadle import Engine, Sandbox, SetupError
from treadle_plugins.setup.machine import no_moves
from treadle_plugins.setup.manifests import Manifests
from treadle_plugins.setup.registries import URL, Registries, urls_in_file
from treadle_plugins.slot_guard import SlotGuard

_REQUIREMENT = rf"^(?:[^#\n]*[ \t=@])?{URL}"
# Lock files also link to sponsors and home pages, so only the keys that name a download count.
_DOWNLOADS = {
    "uv.lock": rf'\b(?:registry|url|git) = "{URL}',
    "poetry.lock": rf'^url = "{URL}',
    "*requirements*.txt": _REQUIREMENT,
    "requirements/*.txt": _REQUIREMENT,
    "package-lock.json": rf'"resolved": *"{URL}',
    "npm-shrinkwrap.json": rf'"resolved": *"{URL}',
    "yarn.lock": rf'^ +(?:resolved "?|resolution: "@?[^@\n]+@){URL}',
    "pnpm-lock.yaml": rf"\b(?:tarball|repo): {URL}",
    # A source that begins `registry+` is only a registry's name, and Cargo downloads from elsewhere.
    "Cargo.lock": rf'^source = "(?!registry\+){URL}',
}


async def proposed_network(top: Manifests, logins: Sequence[str] = ()) -> list[str] | None:
    """None where a list could not be enforced. `logins` are the variables that the settings may name."""
    files = ((path, keys) for name, keys in _DOWNLOADS.items() for path in top.root.glob(name))
    urls = [url for path, keys in files for url in urls_in_file(path, keys)]
    try:
        urls += await _from_package_managers(top, logins)
    except SetupError:
        return None
    return sorted(set(filter(None, map(_entry, urls))))


async def _from_package_managers(top: Manifests, logins: Sequence[str]) -> list[str]:
    """They can run the project's code, so they are asked in a sandbox: read-only, and with no network."""
    with TemporaryDirectory(prefix="treadle-") as scratch, redirect_stderr(io.StringIO()):
        slot = Path(scratch, "slot")
        slot.mkdir()
        guard = SlotGuard(network=[], setup_env=logins)
        async with Engine([guard], run_dir=scratch, cwd=top.root, model=no_moves) as engine:
            return await Registries(engine.api, top, slot).urls()


def _entry(url: str) -> str | None:
    """The host, and its port if it has one, but never a login. None if `network` would not take it."""
    try:
        entry = urlsplit(url).netloc.rpartition("@")[2].lower()
        Sandbox(network=(entry,))
    except ValueError:
        return None
    return None if "*" in entry else entry
