"""Prompts as data, found by key and client."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coquina_prompts.prompt import (
    Prompt,
    PromptError,
    PromptSource,
    PromptsUnavailable,
    client_name,
)

if TYPE_CHECKING:
    from coquina_prompts.folder import FolderPrompts
    from coquina_prompts.http import HttpPrompts
    from coquina_prompts.sql import SqlPrompts

__all__ = [
    "FolderPrompts",
    "HttpPrompts",
    "Prompt",
    "PromptError",
    "PromptSource",
    "PromptsUnavailable",
    "SqlPrompts",
    "client_name",
]

# Each store brings a library that is slow to import.
_STORES = {"FolderPrompts": "folder", "HttpPrompts": "http", "SqlPrompts": "sql"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _STORES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_STORES[name]}"), name)
