"""Giving a slot the untracked files of the checkout that `copy` names."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import anyio

from treadle_plugins.factory.slots.slot import Slot
from treadle_plugins.git import Git


async def copy_into(slot: Slot, checkout: Git, patterns: Sequence[str]) -> None:
    for pattern in patterns:
        names = await checkout.names("ls-files", "-z", "--others", "--directory", "--", pattern)
        if not names:
            checkout.api.session.tell(f"factory: copy names {pattern}, which is no untracked file here.")
        for name in (name.rstrip("/") for name in names):
            source, place = checkout.cwd / name, slot.path / name
            # What the commit has there stays, and a link in it must not lead the copy out of the slot.
            if not os.path.lexists(place) and place.resolve() == place:
                await anyio.to_thread.run_sync(_copy, source, place)
                slot.copied.append(name)


def _copy(source: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, place, symlinks=True)
    else:
        shutil.copy2(source, place)
