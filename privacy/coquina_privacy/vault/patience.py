"""Waiting, and saying so: for another process's lock on SQLite, or for a server to come back."""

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
_RECONNECT_SECONDS = 0.25
_REMINDER_SECONDS = 15.0

_log = logging.getLogger("coquina.waiting")


class Outage:
    """How long a server has been away. All callers share it, so none sits through a second wait."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._has_answered = False
        self._since: float | None = None
        self._seen_at = self._said_at = -math.inf

    def end(self) -> None:
        self._has_answered, self._since = True, None

    def pause(self, asked_at: float, seconds: float) -> bool:
        """After a failed try that began at `asked_at`, wait a little and say whether to go on."""
        now, since = monotonic(), self._since
        # While nobody was trying, the server may have come back and gone again.
        if since is None or asked_at - self._seen_at > _REMINDER_SECONDS:
            self._since, self._said_at = (since := asked_at), -math.inf
        self._seen_at = now
        # One that never answered more likely has a wrong address.
        if not self._has_answered or (left := since + seconds - now) <= 0:
            return False
        if now - self._said_at > _REMINDER_SECONDS:
            self._said_at = now
            _log.info("The database %s is away. Waiting up to %.0f s more.", self._name, left)
        sleep(_RECONNECT_SECONDS)
        return True


class PatientConnection(sqlite3.Connection):
    """Waits in Python, since SQLite's own wait can neither be interrupted nor announced."""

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
                _log.info(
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
