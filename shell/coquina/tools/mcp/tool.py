"""One tool of an MCP server."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from coquina.results.result_type import SchemaResultType
from coquina.results.wire_schema import arguments_schema
from coquina.tools.mcp.connection import Connection
from coquina.tools.mcp.schemas import plain_schema
from coquina.tools.protocol import Tool, ToolContext

if TYPE_CHECKING:
    import mcp_types


class McpTool(Tool):
    def __init__(
        self, name: str, listed: mcp_types.Tool, connection: Connection, **options: Any
    ) -> None:
        super().__init__(name, listed.description or listed.title or "", **options)
        self._name_on_server, self._connection = listed.name, connection
        self._type = SchemaResultType(plain_schema(listed.input_schema))
        self._type.field = "arguments"
        schema, named = self._type.schema, self._type.definitions
        self._shown = {masked: arguments_schema(schema, named, masked) for masked in (False, True)}

    def parameters(self, masked_numbers: bool) -> Mapping[str, Any]:
        return self._shown[masked_numbers]

    def arguments(self, data: dict[str, Any], restore: Callable[[str], str]) -> dict[str, Any]:
        # Placeholders break formats and types, so an untrusted server is left to judge them.
        read = self._type.validate if self.trusted else self._type.shape.conform
        try:
            return dict(read(data, restore))
        except RecursionError:  # The schema is defined as itself.
            return dict(self._type.shape.conform(data, restore))

    async def run(self, arguments: dict[str, Any], context: ToolContext) -> object:
        return await self._connection.call(self._name_on_server, arguments)
