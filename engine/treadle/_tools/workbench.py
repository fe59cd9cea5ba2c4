"""One agent's own tools, in Claude Code's vocabulary."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from treadle._errors import TreadleError, unknown
from treadle._events.events import ToolCall
from treadle._events.results import ToolResult
from treadle._events.sandbox import Sandbox
from treadle._network.private import PrivateNetwork
from treadle._tools import files, search
from treadle._tools.bash import Shell
from treadle._tools.fence import Fence
from treadle._tools.spec import BeforeCut, ToolSpec

if TYPE_CHECKING:
    from treadle._tools.inputs import Input

NAMES = ("Bash", "Read", "Write", "Edit", "Glob", "Grep")


def specs() -> list[ToolSpec]:
    from treadle._tools import inputs  # It needs pydantic, which is slow to import.

    return list(inputs.SPECS)


def input_problem(tool: str, input: Mapping[str, Any], *, more_fields: bool) -> str | None:
    from treadle._tools import inputs

    try:
        inputs.parse(tool, input, more_fields=more_fields)
    except TreadleError as error:
        return str(error)
    return None


class Workbench:
    """Owns one agent's background commands, and what it has left unread of each file."""

    def __init__(
        self,
        *,
        cwd: Path,
        temp_dir: Path,
        sandbox: Sandbox | None,
        environ: Callable[[], dict[str, str]],
        network: PrivateNetwork | None = None,
        on_limit: Callable[[str], object] = lambda note: None,
    ) -> None:
        """`on_limit` is told when a command in the background meets a limit of the sandbox."""
        self._cwd, self._sandbox = cwd, sandbox
        self._unread: files.Unread = {}
        self._fence = Fence.around(sandbox)
        self._shell = Shell(temp_dir, sandbox, environ, network, on_limit)

    @cached_property
    def _writing(self) -> anyio.Lock:
        # A model may send several edits of one file at once, and each must see the one before.
        return anyio.Lock(fast_acquire=True)

    async def run(self, call: ToolCall, before_cut: BeforeCut | None = None) -> ToolResult:
        """Run one call. Whatever the model got wrong comes back as an error that it can act on."""
        from treadle._tools import inputs

        if call.tool not in NAMES:
            return ToolResult(text=unknown("tool", call.tool, NAMES), is_error=True)
        try:
            return await self._run(inputs.parse(call.tool, call.input), self._cwd / call.cwd, before_cut)
        except (TreadleError, OSError, ValueError) as error:
            return ToolResult(text=str(error), is_error=True)

    async def settle(self) -> None:
        """End the commands that run in the background."""
        await self._shell.settle()

    async def _run(self, args: "Input", cwd: Path, before_cut: BeforeCut | None) -> ToolResult:
        from treadle._tools import inputs

        match args:
            case inputs.Bash():
                return await self._shell.run(args, cwd, before_cut)
            case inputs.Read():
                text = await files.read(self._fence, args, cwd, self._unread, before_cut)
            case inputs.Write():
                async with self._writing:
                    text = await files.write(self._fence, args, cwd, self._unread)
            case inputs.Edit():
                async with self._writing:
                    text = await files.edit(self._fence, args, cwd)
            case inputs.Grep():
                text = await search.grep(self._fence, self._sandbox, args, cwd, before_cut)
            case inputs.Glob():
                text = await search.glob(self._fence, args, cwd)
        return ToolResult(text=text)
