"""Plugins whose annotations name what only a type checker imports."""

import sys

from support.engines import one_turn
from treadle import load_plugin
from treadle.testing import Call, Say

# From Python 3.14 on, annotations are lazy without this line.
LAZY = "" if sys.version_info >= (3, 14) else "from __future__ import annotations"
PLUGIN = f"""{LAZY}
from dataclasses import dataclass
from typing import TYPE_CHECKING

from treadle import on, tool

if TYPE_CHECKING:
    from treadle import Agent, Api, Next, ToolCall, ToolResult


@dataclass
class Lazy:
    times: int = 1

    @tool
    async def repeat(self, api: Api, agent: Agent, word: str) -> str | ToolResult:
        return word * self.times

    @on("tool.call")
    async def watch(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        return await next(e)
"""


async def test_its_hook_its_tool_and_its_options_work(tmp_path):
    def script(prompt):
        yield Say((yield Call("repeat", word="la")))

    (tmp_path / "lazy.py").write_text(PLUGIN)
    plugin = load_plugin("./lazy.py", {"times": 2}, cwd=tmp_path)
    assert (await one_turn(tmp_path, plugin, model=script)).answer == "lala"
