"""A real MCP server that lists one tool a page: pager.py PAGES."""

import sys

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp_types import ListToolsResult, Tool


async def list_tools(context, params):
    page = int((params and params.cursor) or 0) + 1
    tool = Tool(name=f"tool{page}", input_schema={"type": "object"})
    return ListToolsResult(
        tools=[tool], next_cursor=str(page) if page < float(sys.argv[1]) else None
    )


async def main():
    server = Server("pager", on_list_tools=list_tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
