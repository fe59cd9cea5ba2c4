"""The engine's tools with no engine around them, in a slot beside a checkout and a secret."""

import os

from treadle import Sandbox, ToolCall
from treadle._tools.workbench import Workbench


class Desk:
    def __init__(self, root, container=None):
        self.slot, self.main, self.temp, self.vault = (
            root / name for name in ("slot", "main", "temp", "vault")
        )
        for folder in (self.slot, self.main, self.temp, self.vault):
            folder.mkdir()
        (self.vault / "key.txt").write_text("dummy-secret\n")
        self.env = {"PATH": os.environ["PATH"], "TMPDIR": str(self.temp)}
        sandbox = Sandbox(
            writable=(self.slot, self.temp),
            protected=(self.slot / "kept",),
            hidden=(self.vault,),
            container=container,
        )
        self.bench = Workbench(cwd=self.slot, temp_dir=self.temp, sandbox=sandbox, environ=self.env.copy)

    async def __call__(self, tool, **input):
        return await self.bench.run(
            ToolCall(agent_id="a", call_id="c", tool=tool, input=input, cwd=self.slot)
        )

    async def ok(self, tool, **input):
        result = await self(tool, **input)
        assert not result.failed, result.text
        return result.text

    async def error(self, tool, **input):
        result = await self(tool, **input)
        assert result.is_error, result.text
        return result.text

    def put(self, files):
        for name, content in files.items():
            (self.slot / name).parent.mkdir(parents=True, exist_ok=True)
            (self.slot / name).write_bytes(content if isinstance(content, bytes) else content.encode())
