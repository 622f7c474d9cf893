"""An MCP server that knows where parcels are. The support agent starts it."""

from mcp.server import MCPServer

server = MCPServer("parcels")
PARCELS = {"Dana Whitlock": {"status": "out for delivery", "address": "14 Elm Grove, Leeds"}}


@server.tool()
def track_parcel(customer: str) -> dict[str, str]:
    """Say where a customer's latest parcel is."""
    return PARCELS.get(customer, {"status": "no parcel for that customer"})


if __name__ == "__main__":
    server.run()
