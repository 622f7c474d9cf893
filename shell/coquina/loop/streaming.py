"""A run that reports as it goes, seen as a stream of events."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator
from contextlib import aclosing
from typing import Any, TypeVar

from coquina.background import iterate_blocking
from coquina.events import Emit, Finished, TextDelta
from coquina.faults import Exit, carrying_exit
from coquina.outcome import Outcome

T = TypeVar("T")


async def events_of(run: Callable[[Emit], Awaitable[Outcome[Any]]]) -> AsyncGenerator[Any, None]:
    """Yield what `run` emits, and then `Finished`. Closing the stream cancels the run."""
    queue: asyncio.Queue[object] = asyncio.Queue()
    task = asyncio.ensure_future(carrying_exit(run(queue.put_nowait)))
    task.add_done_callback(queue.put_nowait)
    try:
        while (event := await queue.get()) is not task:
            yield event
        yield Finished(task.result())
    except Exit as carried:
        raise carried.request from None
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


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
