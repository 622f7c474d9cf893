"""A real MCP server: shop.py TRANSPORT FOLDER [PORT]. It notes what it receives in FOLDER."""

import json
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from pydantic import Field
from starlette.responses import RedirectResponse, Response

transport, folder = sys.argv[1], Path(sys.argv[2])
is_legacy = transport.endswith("-legacy")


def note(kind, value):
    with (folder / f"{kind}.jsonl").open("a") as file:
        print(json.dumps(value), file=file)


async def recording(context, call_next):
    note("requests", {"method": context.method, "params": context.params})
    return await call_next(context)


shop = MCPServer("shop", middleware=[recording], log_level="CRITICAL")


@shop.tool()
def orders(email: Annotated[str, Field(pattern="@|EMAIL")]) -> dict[str, str]:
    """List a customer's orders."""
    note("calls", email)
    print("looking up", email, file=sys.stderr, flush=True)
    return {"customer": email, "item": "kettle"}


@shop.tool(name="shop.pid")
def pid() -> int:
    return os.getpid()


@shop.tool()
def fail(email: str, protocol: bool = False) -> str:
    message = f"No account for {email} under key s3cret-header"
    raise MCPError(-32602, message) if protocol else ToolError(message)


@shop.tool()
def picture() -> Image:
    return Image(data=b"pixels" * 300_000, format="png")


@shop.tool()
def crash() -> str:
    note("calls", "crash")
    os._exit(1)


@shop.tool()
async def wait() -> str:
    try:
        await anyio.sleep_forever()
    finally:
        note("cancelled", True)


@shop.tool()
async def grow(context: Context) -> str:
    shop.add_tool(lambda: "new", name="added")
    await (
        context.session.send_tool_list_changed() if is_legacy else context.notify_tools_changed()
    )
    return "grown"


async def front(scope, receive, send):
    """Plays a gateway that refuses or redirects, and a server from before discovery."""
    headers, moved = dict(scope.get("headers", ())), folder / "redirect"
    if scope["type"] != "http":
        return await app(scope, receive, send)
    note("http", headers.get(b"x-key", b"").decode())
    answer = app
    if headers.get(b"x-key") == b"wrong-key":
        answer = Response(status_code=401)
    elif moved.exists():
        answer = RedirectResponse(moved.read_text(), 307)
    elif is_legacy and headers.get(b"mcp-method") == b"server/discover":
        answer = Response(status_code=400)
    return await answer(scope, receive, send)


note("starts", os.getpid())
if transport == "stdio":
    shop.run()
else:
    app = shop.sse_app(sse_path="/mcp") if transport == "sse" else shop.streamable_http_app()
    listener = socket.create_server(("127.0.0.1", int(sys.argv[3])))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(front, log_level="critical")).run([listener])
