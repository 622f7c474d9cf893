"""A clock that skips the time in which everything waits, so that ten minutes pass at once.

It drives `time.monotonic` and the timers of every event loop in the process, the simulator's and
those behind `_sync` methods included. It never runs backwards, and `time.time` stays real.

It knows of work on a loop, in a loop's executor and in the test's own thread. It would skip ahead
of any other thread or process, such as a plain function called as a tool, or a command.
"""

import asyncio
import math
import os
import select
import selectors
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from unittest.mock import patch

_real_monotonic, _real_result = time.monotonic, Future.result


class Clock:
    def __init__(self):
        self._skipped = 0.0
        self._forget_threads()

    def _forget_threads(self):
        self._lock = threading.RLock()
        self._threads = {}  # Of the loops that are running.
        self._deadlines = {}  # Of the loops that have nothing to do.
        self._executor_jobs = set()
        self._test_thread = self._test_awaits = None

    def now(self):
        return _real_monotonic() + self._skipped

    def skip(self, seconds):
        with self._lock:
            self._skipped += seconds
            for loop in self._threads:
                loop.call_soon_threadsafe(lambda: None)  # Its wait was reckoned in real time.

    @contextmanager
    def skipping_waits(self):
        def result(future, timeout=None):
            if threading.current_thread() is self._test_thread:
                self._test_awaits = future
                self._skip_if_idle()
            return _real_result(future, timeout)

        self._test_thread = threading.current_thread()
        try:
            with patch.object(Future, "result", result):
                yield self
        finally:
            self._test_thread = self._test_awaits = None
            self._executor_jobs.clear()

    def _skip_if_idle(self):
        with self._lock:
            if self._test_thread and self._is_idle():
                seconds = min(self._deadlines.values(), default=math.inf) - self.now()
                if 0 < seconds < math.inf:
                    self.skip(seconds)

    def _is_idle(self):
        is_blocked = self._test_awaits and not self._test_awaits.done()
        return (
            (is_blocked or self._test_thread in self._threads.values())
            and not self._executor_jobs
            and self._deadlines.keys() == self._threads.keys()
            # A selector is itself readable while it has an event for its loop.
            and not select.select([loop.selector for loop in self._threads], [], [], 0)[0]
        )


clock = Clock()


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        if timeout == 0:
            return super().select(0)
        try:
            with clock._lock:
                clock._deadlines[self._loop] = clock.now() + (timeout or math.inf)
                clock._skip_if_idle()
            return super().select(timeout)
        finally:
            with clock._lock:
                clock._deadlines.pop(self._loop, None)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.selector = _Selector(self)
        super().__init__(self.selector)

    def run_forever(self):
        with clock._lock:
            clock._threads[self] = threading.current_thread()
        try:
            super().run_forever()
        finally:
            with clock._lock:
                clock._threads.pop(self, None)

    def run_in_executor(self, *arguments):
        job = super().run_in_executor(*arguments)
        if clock._test_thread:
            clock._executor_jobs.add(job)
            job.add_done_callback(clock._executor_jobs.discard)
        return job


class _Policy(asyncio.DefaultEventLoopPolicy):
    def new_event_loop(self):
        return _Loop()


# For good and at import, since modules take `monotonic` by name and loops outlive a test.
time.monotonic = clock.now
asyncio.set_event_loop_policy(_Policy())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=clock._forget_threads)
