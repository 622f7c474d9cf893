"""Models: the protocol, the providers and the embedded classifier."""

from coquina.models.anthropic import AnthropicModel
from coquina.models.azure import AzureModel
from coquina.models.embedded import LocalModel
from coquina.models.google import GoogleModel
from coquina.models.ollama import OllamaModel
from coquina.models.openai import OpenAIModel
from coquina.models.protocol import (
    Message,
    Model,
    ModelError,
    ModelInfo,
    Part,
    Reply,
    ReplySchema,
    Request,
    Text,
    Thinking,
    ToolCall,
)
from coquina.models.specs import FallbackModel

__all__ = [
    "AnthropicModel",
    "AzureModel",
    "FallbackModel",
    "GoogleModel",
    "LocalModel",
    "Message",
    "Model",
    "ModelError",
    "ModelInfo",
    "OllamaModel",
    "OpenAIModel",
    "Part",
    "Reply",
    "ReplySchema",
    "Request",
    "Text",
    "Thinking",
    "ToolCall",
]
