"""Offers the tools of outside MCP servers to agents."""

from treadle_plugins.mcp_servers.plugin import McpServers

__all__ = ["McpServers"]
