"""What `stream` yields. Text and arguments hold real values, so they are left out of each repr."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from coquina.outcome import Outcome, ToolUse

Result_co = TypeVar("Result_co", covariant=True)


@dataclass(frozen=True)
class TextDelta:
    text: str = field(repr=False)


@dataclass(frozen=True)
class ThinkingDelta:
    text: str = field(repr=False)


@dataclass(frozen=True)
class ToolStarted:
    id: str
    name: str
    arguments: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class ToolEnded:
    call: ToolUse


@dataclass(frozen=True)
class Suggestions:
    """What the user might ask next."""

    questions: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class Finished(Generic[Result_co]):
    """The last event of every stream, whether the run succeeded or not."""

    outcome: Outcome[Result_co]


Progress = TextDelta | ThinkingDelta | ToolStarted | ToolEnded | Suggestions
Emit = Callable[[Any], None]
