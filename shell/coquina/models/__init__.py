"""Models: the protocol, the providers and the embedded classifier."""

from coquina.models.anthropic_model import AnthropicModel
from coquina.models.azure_model import AzureModel
from coquina.models.embedded import LocalModel
from coquina.models.fallback import FallbackModel
from coquina.models.google_model import GoogleModel
from coquina.models.ollama_model import OllamaModel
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
    "AnthropicModel",
    "AzureModel",
    "FallbackModel",
    "GoogleModel",
    "LocalModel",
    "Message",
    "Model",
    "ModelError",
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
