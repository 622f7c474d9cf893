"""A prompt, and what an agent needs from a source of prompts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Prompt:
    """One version of the text for a key. With no client it is shared by all."""

    key: str
    text: str
    version: int | str = 1
    client: str | None = None
    labels: Mapping[str, str] | None = None
    model: str | None = None

    @property
    def version_label(self) -> str:
        return f"{self.client or 'shared'}@{self.version}"


class PromptSource(Protocol):
    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        """Return the client's prompt, else the shared one, else None."""
        ...


def client_name(client: str | None) -> str | None:
    """Return the one spelling of a client's name."""
    if client is None:
        return None
    if not isinstance(client, str) or not client.strip():
        raise ValueError("`client` must be a name. Leave it out, or pass None, for no client.")
    return client.strip().casefold()
