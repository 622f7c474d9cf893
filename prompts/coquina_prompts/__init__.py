"""Prompts as data, found by key and client."""

from coquina_prompts.prompt import Prompt, PromptSource, client_name

__all__ = ["Prompt", "PromptSource", "client_name"]
