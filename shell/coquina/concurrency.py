"""Event loops, threads and cancellation. Every `_sync` method runs its async twin from here."""

import asyncio
import atexit
import concurrent.futures
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
)
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from coquina.telemetry import log

T = TypeVar("T")
U = TypeVar("U")

_SHUTDOWN_SECONDS = 2.0
# Masking takes up to a few milliseconds for each thousand characters.
_BRIEF_CHARACTERS = 1_000
_LONG_CHARACTERS = 5_000
_CLEAN_UP_SECONDS = 7.0  # Longer than a job gives its calls to land.
_lock = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []
_detached: set[concurrent.futures.Future[Any]] = set()
_thread = threading.local()


def _loop() -> asyncio.AbstractEventLoop:
    # A hook that calls `run_sync` blocks the loop it runs on, so it is served by the next one.
    depth: int = getattr(_thread, "depth", 0)
    with _lock:
        while depth >= len(_loops):
            _loops.append(asyncio.new_event_loop())
            arguments = (_loops[-1], len(_loops))
            threading.Thread(target=_serve, args=arguments, name="coquina", daemon=True).start()
        return _loops[depth]


def _serve(loop: asyncio.AbstractEventLoop, depth: int) -> None:
    _thread.depth = depth
    while True:
        # A task that raises these stops its loop, which others share. Its caller gets them too.
        with suppress(KeyboardInterrupt, SystemExit):
            return loop.run_forever()


class _Call:
    """A coroutine under way on the background loop."""

    def __init__(self, work: Coroutine[Any, Any, Any], on_end: Callable[[], None]) -> None:
        self._ended = threading.Event()
        self._on_end = on_end
        self._exit: BaseException | None = None
        self._future = asyncio.run_coroutine_threadsafe(self._run(work), _loop())

    async def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            return await work
        except (KeyboardInterrupt, SystemExit) as request:
            # Raised in a hook, these would end the shared loop instead of the caller.
            self._exit = request
        finally:
            self._ended.set()
            self._on_end()

    def result(self) -> Any:
        result = self._future.result()
        if self._exit is not None:
            raise self._exit
        return result

    def stop(self) -> None:
        """Cancel, and wait for the clean-up, so that nothing is sent after the caller left."""
        if self._future.cancel():
            self._ended.wait(_CLEAN_UP_SECONDS)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from any thread, inside a running loop or not."""
    call = _Call(work, lambda: None)
    try:
        result: T = call.result()
        return result
    finally:
        call.stop()


def run_detached(work: Coroutine[Any, Any, Any]) -> None:
    """Start a coroutine and leave it. If it raises, the exception's type is logged."""

    def ended(future: concurrent.futures.Future[Any]) -> None:
        _detached.discard(future)
        if not future.cancelled() and (error := future.exception()):
            log.warning("A background run raised %s.", type(error).__name__)

    _detached.add(future := asyncio.run_coroutine_threadsafe(work, _loop()))
    future.add_done_callback(ended)


def iterate_blocking(
    transform: Callable[[AsyncIterator[T]], AsyncGenerator[U, None]], inputs: Iterator[T]
) -> Generator[U, None, None]:
    """Run an async stream transformer as a plain generator.

    `inputs` is advanced in the caller's thread, because database cursors refuse any other.
    """
    errands: queue.SimpleQueue[tuple[list[U], concurrent.futures.Future[list[T]]] | None]
    errands = queue.SimpleQueue()

    async def ask_caller(outputs: list[U]) -> list[T]:
        """Hand the caller an output, or with none, ask it for the next input."""
        reply: concurrent.futures.Future[list[T]] = concurrent.futures.Future()
        reply.set_running_or_notify_cancel()
        errands.put((outputs, reply))
        return await asyncio.wrap_future(reply)

    async def pull() -> AsyncIterator[T]:
        while pulled := await ask_caller([]):
            yield pulled[0]

    async def pump() -> None:
        async with aclosing(transform(pull())) as outputs:
            async for output in outputs:
                await ask_caller([output])

    call = _Call(pump(), lambda: errands.put(None))
    try:
        while errand := errands.get():
            outputs, reply = errand
            yield from outputs
            try:
                reply.set_result([] if outputs else [next(inputs)])
            except StopIteration:
                reply.set_result([])
            except Exception as error:
                reply.set_exception(error)
        call.result()
    finally:
        call.stop()


async def call_plain_or_async(function: Callable[[], Any]) -> Any:
    """Await an async function. A plain one gets a thread, which cannot hold up the exit."""
    if inspect.iscoroutinefunction(function):
        return await function()
    ended: concurrent.futures.Future[Any] = concurrent.futures.Future()
    ended.set_running_or_notify_cancel()

    # If the function calls `run_sync`, the loops before this one are blocked.
    depth = max(getattr(_thread, "depth", 0) - 1, 0)

    def work() -> None:
        _thread.depth = depth
        try:
            ended.set_result(function())
        except StopIteration:  # A future refuses to carry it.
            ended.set_exception(RuntimeError("StopIteration"))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    result = await asyncio.wrap_future(ended)
    return await result if inspect.isawaitable(result) else result


async def sharing_the_loop(characters: float, work: Callable[[], T]) -> T:
    """Do CPU work on so much text without holding up the other runs on this loop."""
    if characters > _LONG_CHARACTERS:
        result: T = await call_plain_or_async(work)
        return result
    if characters > _BRIEF_CHARACTERS:
        await asyncio.sleep(0)
    return work()


@atexit.register
def _close_connections() -> None:
    for loop in _loops:
        closing = asyncio.run_coroutine_threadsafe(_wind_down(), loop)
        with suppress(TimeoutError):
            closing.result(_SHUTDOWN_SECONDS)


async def _wind_down() -> None:
    await cancel_and_wait(*asyncio.all_tasks() - {asyncio.current_task()})
    await asyncio.get_running_loop().shutdown_asyncgens()


def _forget_parent_threads() -> None:
    global _lock
    _lock = threading.Lock()
    _loops.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)


def is_fault(error: BaseException) -> bool:
    """Say whether a function failed, as opposed to the run being told to stop.

    Libraries raise `SystemExit` at a bad argument, and `CancelledError` for a task of their own.
    """
    if isinstance(error, asyncio.CancelledError):
        return not ((task := asyncio.current_task()) and task.cancelling())
    return isinstance(error, Exception | SystemExit)


async def to_its_end(work: Awaitable[T]) -> T:
    """Let work finish even if its caller is cancelled, as saving what was paid for must."""
    task = asyncio.ensure_future(work)
    # With nobody left to read its error, asyncio would log the traceback.
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return await asyncio.shield(task)


async def gather(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run them together, and return their results in order.

    When one raises, the others are cancelled and awaited, and its own exception is raised.
    """
    coroutines = list(works)
    errors: list[BaseException] = []

    # Caught here, since a group would wrap it, and an exit in a task would stop the whole loop.
    async def run(work: Coroutine[Any, Any, T]) -> Any:
        try:
            return await work
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            errors.append(error)
            for task in tasks if len(errors) == 1 else ():
                task.cancel()

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(work)) for work in coroutines]
    finally:
        for work in coroutines:
            work.close()  # One that was cancelled before it began would warn.
    if errors:
        raise errors[0]
    return [task.result() for task in tasks]


async def cancel_and_wait(*tasks: asyncio.Future[Any]) -> None:
    """Stop tasks and let them clean up. What they raise is dropped."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
