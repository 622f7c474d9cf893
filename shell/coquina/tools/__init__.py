"""Tools: functions that a model can call, which see real values where it sees pseudonyms."""

from coquina.tools.functions import tool
from coquina.tools.pool import register_tools
from coquina.tools.protocol import ApprovalRequest, Tool, ToolContext, ToolError, ToolSource

__all__ = [
    "ApprovalRequest",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolSource",
    "register_tools",
    "tool",
]
