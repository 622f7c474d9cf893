"""Conversations: earlier turns, and the pseudonyms that they use."""

from coquina.conversations.store import Conversations

__all__ = ["Conversations"]
