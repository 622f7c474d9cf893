import json
import re
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from coquina.errors import ConfigurationError
from coquina.results.parsing import InvalidReply
from coquina.tools.mcp import McpServer
from coquina.tools.mcp.server import McpTool, names_for_model

types = pytest.importorskip("mcp_types")

REAL = {"[EMAIL_1]": "dana@example.com", "[PHONE_1]": "2025550143"}
CONTACT = {"email": {"type": "string", "format": "email"}, "phone": {"type": ["integer", "null"]}}
NESTED = {
    "properties": {"to": {"type": "array", "items": {"$ref": "#/definitions/contact"}}},
    "definitions": {"contact": {"properties": CONTACT}},
}
MASKED = {"to": [{"email": "[EMAIL_1]", "phone": "[PHONE_1]"}]}


def restore(text):
    return REAL.get(text, text)


def tool_with(schema, trusted=True):
    listed = types.Tool(name="send", input_schema={"type": "object", **schema})
    return McpTool("send", listed, None, trusted=trusted)


def test_nested_values_and_numbers_are_restored():
    restored = tool_with(NESTED).arguments(MASKED, restore)
    assert restored == {"to": [{"email": "dana@example.com", "phone": 2025550143}]}


def test_placeholders_pass_the_shown_schema_and_reach_an_untrusted_server():
    tool = tool_with(NESTED, trusted=False)
    checker = Draft202012Validator.FORMAT_CHECKER
    assert Draft202012Validator(tool.parameters(True), format_checker=checker).is_valid(MASKED)
    assert tool.arguments(MASKED, str) == MASKED


def test_an_invalid_argument_is_described_without_its_value():
    with pytest.raises(InvalidReply, match=r"^to\.0\.email: format$"):
        tool_with(NESTED).arguments({"to": [{"email": "[PHONE_1]"}]}, restore)


@pytest.mark.parametrize(
    "field",
    [
        True,
        {"$ref": "other.json#/thing"},
        {"$ref": "#/$defs/missing"},
        {"$ref": "#/properties/x"},
        {"anyOf": [True, {"$ref": "#"}]},
        {"oneOf": [{"$ref": "a.json"}, {"$ref": "b.json"}]},
        {"type": "text", "required": True, "enum": 3, "description": 4},
        {"type": "string", "pattern": r"\p{L}+", "exclusiveMinimum": True},
        {"items": [{"type": "string"}], "properties": []},
    ],
)
def test_an_odd_schema_still_gives_a_working_tool(field):
    tool = tool_with({"properties": {"x": field}})
    Draft202012Validator.check_schema(tool.parameters(True))
    assert ".json" not in json.dumps(tool.parameters(True))
    assert tool.arguments({"x": "[EMAIL_1]"}, restore) == {"x": "dana@example.com"}


def test_names_become_valid_and_stay_distinct():
    names = names_for_model(["a.b", "a_b", "a/b", "c.d", "x" * 70, "x" * 71, ""], "")
    assert len(set(names.values())) == 7
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names.values())
    assert (names["a_b"], names["c.d"]) == ("a_b", "c_d")


def test_base64_is_kept_out_of_structured_content():
    from coquina.tools.mcp.link import value_of

    image = types.ImageContent(data="cGl4ZWxz", mime_type="image/png")
    result = types.CallToolResult(content=[image], structured_content={"shots": [image.data]})
    note = "(Content of type image/png was left out.)"
    assert value_of(result) == {"result": {"shots": [note]}, "notes": [note]}


@pytest.mark.parametrize(
    "options",
    [
        {"url": "localhost/mcp?key=s3cret"},
        {"url": "http://me:s3cret/mcp"},
        {"only": "orders"},
        {"timeout": 0},
        {"aproval": True},
        {"headers": {"X-Key": b"s3cret"}},
    ],
)
def test_mistakes_raise_at_once_and_show_no_secret(options):
    with pytest.raises(ConfigurationError) as raised:
        McpServer.http(**{"url": "http://127.0.0.1/mcp"} | options)
    assert "s3cret" not in str(raised.value)


def test_without_the_sdk_the_error_names_the_extra():
    code = (
        "import sys; sys.modules['mcp'] = sys.modules['mcp_types'] = None\n"
        "from coquina.tools.mcp import McpServer; McpServer.stdio('server')"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (
        "ConfigurationError: MCP servers need an extra: pip install 'coquina[mcp]'" in ended.stderr
    )
