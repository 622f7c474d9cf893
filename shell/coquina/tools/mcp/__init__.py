"""The tools of MCP servers. Using them needs the `mcp` extra; importing this does not."""

from coquina.tools.mcp.server import McpServer

__all__ = ["McpServer"]
