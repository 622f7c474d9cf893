"""A server's result, as plain data or text."""

from collections.abc import Mapping

import mcp_types as types

from coquina.tools.protocol import ToolError


def value_of(result: types.CallToolResult) -> object:
    """Raises `ToolError` with the server's words if the tool failed."""
    parts = [_read(block) for block in result.content]
    text = "\n".join(words for words, _ in parts)
    if result.is_error:
        raise ToolError(text or "The tool failed, and gave no reason.")
    data = result.structured_content
    if data is None:
        return text
    # Servers wrap whatever is not an object.
    if isinstance(data, dict) and data.keys() == {"result"}:
        data = data["result"]
    notes = {encoded: words for words, encoded in parts if encoded}
    return {"result": _noted(data, notes), "notes": list(notes.values())} if notes else data


def _read(block: types.ContentBlock) -> tuple[str, str]:
    """Return the words for a block, and the base64 that they stand for, if any."""
    if isinstance(block, types.TextContent):
        return block.text, ""
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}", ""
    if not isinstance(block, types.EmbeddedResource):
        return _note(block.mime_type), block.data
    if isinstance(block.resource, types.TextResourceContents):
        return block.resource.text, ""
    return _note(block.resource.mime_type), block.resource.blob


def _note(media_type: str | None) -> str:
    return f"(Content of type {(media_type or 'binary')[:60]} was left out.)"


def _noted(data: object, notes: Mapping[str, str]) -> object:
    if isinstance(data, dict):
        return {key: _noted(value, notes) for key, value in data.items()}
    if isinstance(data, list):
        return [_noted(each, notes) for each in data]
    return notes.get(data, data) if isinstance(data, str) else data
