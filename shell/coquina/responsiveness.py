"""Keeps a review quick for people while other threads rewrite its file and learn.

A decision gives up the interpreter at each of some hundred calls of the database, and by default
waits 5 ms each time for a busy thread to hand it back. The state here is the process's, as the
interpreter is, and each of its settings is put back as soon as it is not needed.
"""

import gc
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH_SECONDS = 0.0005
_LONGEST_PAUSE_SECONDS = 0.1
# The request for the next row comes right after a decision.
_FOLLOW_UP_SECONDS = 0.006
# Or people who never pause would keep the file from being written.
_WORK_PER_SECOND_PAUSED = 0.2


class _Process:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.waiting = self.frozen = 0
        self.switch_seconds = sys.getswitchinterval()


class _Thread(threading.local):
    waiting = 0
    works_until = 0.0


_process, _thread = _Process(), _Thread()


@contextmanager
def somebody_waits() -> Iterator[None]:
    """Mark work that a person is waiting for."""
    with _process.changed:
        if not _process.waiting:
            _process.switch_seconds = sys.getswitchinterval()
            sys.setswitchinterval(_SWITCH_SECONDS)
        _process.waiting += 1
    _thread.waiting += 1
    try:
        yield
    finally:
        _thread.waiting -= 1
        with _process.changed:
            _process.waiting -= 1
            if not _process.waiting:
                sys.setswitchinterval(_process.switch_seconds)
                _process.changed.notify_all()


def give_way() -> None:
    """Pause long work while somebody waits. Call it often, and with no lock that they need."""
    if not _process.waiting or _thread.waiting:
        return
    if (began := time.monotonic()) < _thread.works_until:
        return
    while _process.waiting and (left := began + _LONGEST_PAUSE_SECONDS - time.monotonic()) > 0:
        with _process.changed:
            _process.changed.wait_for(lambda: not _process.waiting, left)
        time.sleep(_FOLLOW_UP_SECONDS)
    now = time.monotonic()
    _thread.works_until = now + (now - began) * _WORK_PER_SECOND_PAUSED


@contextmanager
def long_lived() -> Iterator[None]:
    """Keep what exists now from the garbage collector, which stops every thread as it searches."""
    with _process.changed:
        _process.frozen += 1
        gc.freeze()
    try:
        yield
    finally:
        with _process.changed:
            _process.frozen -= 1
            if not _process.frozen:
                gc.unfreeze()
