"""Removing slots, which takes seconds once a package manager has filled them."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from treadle import Api, TreadleError

MOST_AT_ONCE = 8
"""Beyond this a caller waits, so that a slow disk does not fill up."""


class Trash:
    """Owns the folders on their way out. A later run takes any that is left for a slot with no work."""

    def __init__(self, api: Api, root: Path) -> None:
        self._api, self._root = api, root
        self._group: TaskGroup | None = None
        self._room = anyio.Semaphore(MOST_AT_ONCE)

    @asynccontextmanager
    async def in_background(self) -> AsyncIterator[None]:
        """Within this, `put` does not wait for the deletion. The end waits for all of them."""
        try:
            async with anyio.create_task_group() as self._group:
                yield
        finally:
            self._group = None

    async def put(self, path: Path, *, at_once: bool = False) -> None:
        """The path is free on return if it lies under the root, and with `at_once` so is its room."""
        with anyio.CancelScope(shield=True):
            if not os.path.lexists(path):
                return
            is_moved = False
            with suppress(OSError):  # A full disk may have no room even for a name.
                path, is_moved = path.rename(self._root / f"trash-{secrets.token_hex(4)}"), True
            if is_moved and self._group and not at_once:
                await self._room.acquire()
                self._group.start_soon(self._delete_in_turn, path)
            else:
                await self._delete(path)

    async def _delete_in_turn(self, path: Path) -> None:
        with anyio.CancelScope(shield=True):
            await self._delete(path)
        self._room.release()

    async def _delete(self, path: Path) -> None:
        run = self._api.process.run
        with suppress(TreadleError):
            if (await run(["rm", "-rf", path])).exit_code:  # Some tools make their folders read-only.
                await run(["chmod", "-R", "u+rwX", path])
                await run(["rm", "-rf", path])
