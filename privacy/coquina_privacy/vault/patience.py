"""A SQLite connection that waits for another process's lock in Python.

SQLite's own wait can neither be interrupted nor say that it is waiting.
"""

import logging
import math
import sqlite3
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, Self, TypeVar, cast

T = TypeVar("T")

TRY_SECONDS = 0.25
LOCK_SECONDS = 60.0
_NOTICE_SECONDS = 3.0
_SAME_LOCK_SECONDS = 5.0


class PatientConnection(sqlite3.Connection):
    _gave_up_at = -math.inf

    def cursor(self, factory: Any = None) -> Any:
        return super().cursor(factory or _PatientCursor)

    def commit(self) -> None:
        self.patiently(super().commit)

    def patiently(self, work: Callable[..., T], *arguments: Any) -> T:
        started = monotonic()
        while True:
            try:
                return work(*arguments)
            except sqlite3.OperationalError as error:
                if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                    raise
                waited = monotonic() - started
                # Those who queued behind one full wait do not each sit through another.
                if waited > LOCK_SECONDS or started - self._gave_up_at < _SAME_LOCK_SECONDS:
                    self._gave_up_at = monotonic()
                    raise
            if waited > _NOTICE_SECONDS:
                logging.getLogger("coquina.waiting").info(
                    "Another process has locked the database. Waiting up to %.0f s more.",
                    LOCK_SECONDS - waited,
                )
            sleep(0.01)  # SQLite refuses at once where it sees no use in waiting.


class _PatientCursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        return self._patiently(super().execute, sql, parameters)

    def executemany(self, sql: str, rows: Any, /) -> Self:
        # The lock is taken for the first row, so a second try repeats none.
        return self._patiently(super().executemany, sql, list(rows))

    def _patiently(self, work: Callable[..., T], *arguments: Any) -> T:
        return cast(PatientConnection, self.connection).patiently(work, *arguments)
