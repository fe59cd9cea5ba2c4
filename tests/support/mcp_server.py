"""An MCP server on the official SDK. Run as a program, it serves stdio."""

import os
from pathlib import Path

import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def make_server(folder):
    server = MCPServer("outside", log_level="CRITICAL")

    @server.tool()
    def write(name: str, text: str) -> str:
        """Write a file."""
        (folder / name).write_text(text)
        return f"{os.environ.get('GREETING')} from {os.getpid()}"

    @server.tool(name="read.all")
    def read_all(size: int) -> str:
        return "é" * size

    @server.tool(name="a_very_long_name_" * 4)
    def picture() -> Image:
        return Image(data=b"x", format="png")

    @server.tool()
    def refuse() -> str:
        raise ToolError("not today")

    @server.tool()
    async def hang() -> str:
        await anyio.sleep_forever()

    @server.tool()
    def die() -> str:
        os.write(2, b"last words")
        os._exit(1)

    @server.tool(name="_Stop")
    def stop() -> str:
        return (folder / "objection").read_text()

    @server.tool(name="_PostCompact")
    def post_compact() -> str:
        return (folder / "reminder").read_text()

    return server


if __name__ == "__main__":
    print("A banner, which is not JSON.", flush=True)
    make_server(Path.cwd()).run()
