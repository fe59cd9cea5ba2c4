"""What is protected unless `paths` says otherwise: what decides the gate, or runs outside the sandbox."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from treadle import Api, Config, TreadleError
from treadle_plugins.protect.scripts import scripts_in
from treadle_plugins.protect_list import ProtectList


async def default_paths(api: Api, at_start: Config) -> list[str]:
    """From the checkout's top, with no link followed. Raises `TreadleError` if the list is not whole."""
    top, heard = api.session.cwd, list[ProtectList]()

    async def core(e: ProtectList) -> None:
        heard.append(e)

    e = ProtectList(files=("treadle.toml", *_imported(top, (*sys.modules,))))
    # The file may have changed since the start, and then the next start runs what it names now.
    for config in (at_start, Config.read(top)):
        e = e.including(files=_code_files(config), commands=_commands(config))
    for failure in (await api.deliver(e, core)).failures:
        raise TreadleError(f"The plugin {failure.plugin} could not say what to protect: {failure.error}")
    names = [name for e in heard for name in e.files]
    names += (name for e in heard for command in e.commands for name in scripts_in(command))
    return [*dict.fromkeys(path for name in names for path in _inside(top, name))]


def _inside(top: Path, name: str | Path) -> Iterator[str]:
    """The name itself, and where it leads on this machine, as links that git does not track may."""
    path = top / os.path.expanduser(name)  # noqa: PTH111 (`Path.expanduser` raises for an unknown user.)
    for place in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
        if top in place.parents:
            yield str(place.relative_to(top))


@lru_cache(maxsize=1)
def _imported(top: Path, names: tuple[str, ...]) -> list[str]:
    """The checkout's modules among these that run in this process, such as a plugin's helpers."""
    files = (getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in names)
    inside = (file for file in files if isinstance(file, str) and file.startswith(f"{top}/"))
    return [file for file in inside if "/site-packages/" not in file]


def _code_files(config: Config) -> Iterator[str]:
    script = config.model if isinstance(config.model, str) and config.model.startswith("script:") else ""
    for name in (*config.plugins, script.removeprefix("script:")):
        file = name if name.endswith(".py") else name.rpartition(":")[0]
        if file.endswith(".py"):
            yield file


def _commands(config: Config) -> Iterator[str]:
    yield from _texts(config.plugins.get("gate", {}).get("commands"))
    for option in ("setup", "message_command"):
        yield from _texts(config.plugins.get("factory", {}).get(option))
    servers = config.plugins.get("mcp-servers", {}).get("servers")
    for table in (*config.backends.values(), *(servers.values() if isinstance(servers, Mapping) else ())):
        if isinstance(table, Mapping) and (argv := _texts(table.get("command"))):
            yield f"cd {shlex.quote(str(table.get('cwd', '.')))}; {shlex.join(argv)}"


def _texts(option: Any) -> list[str]:
    """The file as it is now has been checked by no plugin, so an option may have any type."""
    return [text for text in (option if isinstance(option, list) else [option]) if isinstance(text, str)]
