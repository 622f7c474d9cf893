"""Models: the protocol, the providers and the embedded classifier."""

from coquina.models.embedded import LocalModel
from coquina.models.openai_model import OpenAIModel
from coquina.models.protocol import (
    Message,
    Model,
    ModelError,
    Part,
    Reply,
    ReplySchema,
    Request,
    Text,
    Thinking,
    ToolCall,
)

__all__ = [
    "LocalModel",
    "Message",
    "Model",
    "ModelError",
    "OpenAIModel",
    "Part",
    "Reply",
    "ReplySchema",
    "Request",
    "Text",
    "Thinking",
    "ToolCall",
]
