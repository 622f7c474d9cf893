"""Background work gives way to people, and the interpreter is left as it was."""

import gc
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from coquina.responsiveness import give_way, long_lived, somebody_waits


def seconds_given_way():
    started = time.monotonic()
    give_way()
    return time.monotonic() - started


def test_other_threads_pause_but_not_for_ever():
    before = sys.getswitchinterval()
    with ThreadPoolExecutor() as pool, somebody_waits(), somebody_waits():
        assert sys.getswitchinterval() < before
        assert pool.submit(seconds_given_way).result(timeout=30) >= 0.1
    assert sys.getswitchinterval() == before


def test_the_garbage_collector_gets_everything_back():
    with long_lived():
        with long_lived():
            pass
        assert gc.get_freeze_count()
    assert not gc.get_freeze_count()
    gc.freeze()  # As the tests have it.
