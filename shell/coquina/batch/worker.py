"""Runs the embedded model off the event loop, so that it can report and be cancelled."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class _Cancelled(Exception):
    pass


class Worker:
    def __init__(self, report: Callable[[int], None] = lambda count: None) -> None:
        self._report = report
        self._cancelled = threading.Event()

    def tick(self, count: int) -> None:
        """For the work to call now and then, with the number of rows newly done."""
        if self._cancelled.is_set():
            raise _Cancelled
        self._report(count)

    async def run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except asyncio.CancelledError:
            self._cancelled.set()
            raise
