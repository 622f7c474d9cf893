"""What surrounds a single question: earlier messages, tools, and somebody watching."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from coquina.errors import Failure
from coquina.loop.narrator import Narrator
from coquina.models import Message, Reply
from coquina.models.protocol import ToolSpec


class Tools(Protocol):
    def specs(self) -> tuple[ToolSpec, ...]: ...

    async def call(self, reply: Reply, *, is_retry: bool) -> Sequence[Message] | Failure:
        """Run a reply's calls, and return their masked results, or why the run must end."""
        ...


@dataclass(repr=False)
class Turn:
    """`steps` grows by each reply that called tools, and by their results."""

    history: Sequence[Message] = ()
    tools: Tools | None = None
    narrator: Narrator | None = None
    steps: list[Message] = field(default_factory=list)
