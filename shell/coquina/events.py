"""A run's events, and the streams that carry them. They hold real values, so no repr shows any."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from coquina.concurrency import cancel_and_wait, iterate_blocking
from coquina.outcome import Outcome, ToolUse

__all__ = ["Finished", "Suggestions", "TextDelta", "ThinkingDelta", "ToolEnded", "ToolStarted"]

T = TypeVar("T")
Result_co = TypeVar("Result_co", covariant=True)


@dataclass(frozen=True)
class TextDelta:
    """The next piece of the answer, with real values restored. The run may yet fail."""

    text: str = field(repr=False)


@dataclass(frozen=True)
class ThinkingDelta:
    """The next piece of the model's reasoning. It is no part of the answer."""

    text: str = field(repr=False)


@dataclass(frozen=True)
class ToolStarted:
    """The model has called a tool. `arguments` hold real values."""

    id: str
    name: str
    arguments: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class ToolEnded:
    """A tool's call is over, whether it worked or not: see `call.status`."""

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


async def events_of(run: Callable[[Emit], Awaitable[Outcome[Any]]]) -> AsyncGenerator[Any, None]:
    """Yield what `run` emits, and then `Finished`. Closing the stream cancels the run."""
    queue: asyncio.Queue[object] = asyncio.Queue()

    async def ending() -> object:
        try:
            return Finished(await run(queue.put_nowait))
        except (KeyboardInterrupt, SystemExit) as request:
            return request  # Raised in a task, it would stop the whole event loop.

    task = asyncio.create_task(ending())
    task.add_done_callback(queue.put_nowait)
    try:
        while (event := await queue.get()) is not task:
            yield event
        if isinstance(last := task.result(), BaseException):
            raise last
        yield last
    finally:
        await cancel_and_wait(task)


async def text_of(events: AsyncGenerator[Any, None]) -> AsyncGenerator[str, None]:
    """Raises `RunFailed` at the end of a failed run, or half an answer would pass for whole."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event, TextDelta):
                yield event.text
            elif isinstance(event, Finished):
                event.outcome.unwrap()


def blocking(stream: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    def ignoring_inputs(_: AsyncIterator[None]) -> AsyncGenerator[T, None]:
        return stream

    return iterate_blocking(ignoring_inputs, iter(()))
