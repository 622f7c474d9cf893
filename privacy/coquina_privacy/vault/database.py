"""Connections to SQLite or PostgreSQL, and the little that differs between them."""

import logging
import math
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from time import monotonic, sleep
from typing import Any, Self, TypeVar, cast
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa
from more_itertools import sliced
from sqlalchemy.dialects import postgresql, sqlite

from coquina_privacy.vault.errors import VaultError

T = TypeVar("T")

TRY_SECONDS = 0.25
LOCK_SECONDS = 60.0
_NOTICE_SECONDS = 3.0
_SAME_LOCK_SECONDS = 5.0
_RECONNECT_SECONDS = 0.25
_REMINDER_SECONDS = 15.0

_log = logging.getLogger("coquina.waiting")

_CONNECT_SECONDS = 10
_CACHE_KIBIBYTES = 32_768
_VALUES_IN_A_QUERY = 2000
_CREATION_LOCK = 0x636F7175
# The driver gives no code for a failure to connect. These words mean that waiting is no use.
_REFUSALS = ("does not exist", "authentication failed", "no password", "pg_hba.conf", "permission")


class _Away(VaultError):
    """The connection to the server was lost, or could not be made."""


class Database:
    def __init__(self, url: str, wait: float = 0) -> None:
        self._url, self._wait = _parse(url), wait
        self.is_sqlite = self._url.get_backend_name() == "sqlite"
        self.name = self._url.set(query={}).render_as_string(hide_password=True)
        self._engine = self._sqlite_engine() if self.is_sqlite else self._postgres_engine()
        self._process, self._outage = os.getpid(), _Outage(self.name)
        # SQLite has one writer, and threads queue better on a lock than on its polling.
        self.transaction_lock = threading.RLock() if self.is_sqlite else nullcontext()
        self.close = weakref.finalize(self, _dispose, self._engine, self._process)
        _FORK_GUARD.watch(self)

    @property
    def file(self) -> Path | None:
        path = self._url.database
        if path and path.startswith("file:") and "uri" in self._url.query:
            path = unquote(urlsplit(path).path)
        return Path(path) if self.is_sqlite and path and path != ":memory:" else None

    def _sqlite_engine(self) -> sa.Engine:
        engine = sa.create_engine(
            self._url,
            connect_args={
                "timeout": TRY_SECONDS,
                "check_same_thread": False,
                "factory": _PatientConnection,
            },
            poolclass=sa.StaticPool,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", _configure_sqlite)
        return engine

    def _postgres_engine(self) -> sa.Engine:
        try:
            return sa.create_engine(
                self._url,
                connect_args={"connect_timeout": _CONNECT_SECONDS},
                pool_pre_ping=True,
                paramstyle="format",
                hide_parameters=True,
            )
        except ImportError:
            raise VaultError("PostgreSQL needs an extra: pip install 'coquina[postgres]'") from None

    def run(self, work: Callable[[sa.Connection], T], wait: float | None = None) -> T:
        """Do the work in one transaction. On SQLite, the first write takes the lock.

        If the server goes away, the work is done again when it is back, for up to `wait` seconds.
        A commit that was never confirmed may have passed, so doing it twice must be harmless.
        """
        seconds = self._wait if wait is None else min(wait, self._wait)
        while True:
            asked_at = monotonic()
            try:
                with self._transaction() as connection:
                    result = work(connection)
            except _Away:
                if not self._outage.pause(asked_at, seconds):
                    raise
            else:
                self._outage.end()
                return result

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        if self._process != os.getpid():
            self._engine.dispose(close=False)
            self._process = os.getpid()
        connection = None
        try:
            with self.transaction_lock, self._engine.begin() as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except sa.exc.TimeoutError:
            raise _Away(f"The database {self.name} cannot be used: it does not answer.") from None
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            is_unreachable = connection is None and not any(word in cause for word in _REFUSALS)
            is_away = not self.is_sqlite and (error.connection_invalidated or is_unreachable)
            fault = _Away if is_away else VaultError
            raise fault(f"The database {self.name} cannot be used: {cause}.") from None

    def has_table(self, table: sa.Table) -> bool:
        if self.file and not self.file.exists():
            return False
        return self.run(lambda connection: sa.inspect(connection).has_table(table.name))

    def create(self, metadata: sa.MetaData, fill: Callable[[sa.Connection], object]) -> None:
        """Create the missing tables and fill them, in a transaction that others wait for."""
        # Not for a file that exists: closing it would drop this process's locks on it.
        if self.file and not self.file.exists():
            try:
                os.close(os.open(self.file, os.O_CREAT, 0o600))
            except OSError as error:
                raise VaultError(f"Cannot create {self.file}: {error.strerror}.") from None

        def create_and_fill(connection: sa.Connection) -> None:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            metadata.create_all(connection)
            fill(connection)

        self.run(create_and_fill)

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """Return an INSERT that can say what to do on a conflict."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def scrub(self, done: str) -> None:
        """Rewrite SQLite's file, since deleted rows can linger in the slack of its pages.

        `done` says what is already committed, which a failure here must not seem to undo.
        """
        if not self.is_sqlite:
            return
        try:
            with self._transaction() as connection:
                connection.exec_driver_sql("VACUUM")
                # A checkpoint that meets a reader raises nothing, so SQLite must do the waiting.
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000:.0f}")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {TRY_SECONDS * 1000:.0f}")
        except VaultError as error:
            raise VaultError(
                f"{done} But the file could not be rewritten, and may hold encrypted remnants "
                f"until the next forget, erase or rotate. {error}"
            ) from None


class _Outage:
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


class _PatientConnection(sqlite3.Connection):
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
        return cast(_PatientConnection, self.connection).patiently(work, *arguments)


class _ForkGuard:
    """Makes a fork wait for SQLite transactions, whose locks no thread of the child would free."""

    def __init__(self) -> None:
        self._databases: weakref.WeakSet[Database] = weakref.WeakSet()
        self._changing, self._held = threading.RLock(), ExitStack()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._hold, after_in_parent=self._release, after_in_child=self._release
            )

    def watch(self, database: Database) -> None:
        with self._changing:
            self._databases.add(database)

    def _hold(self) -> None:
        self._changing.acquire()
        for database in list(self._databases):
            self._held.enter_context(database.transaction_lock)

    def _release(self) -> None:
        self._held.close()
        self._changing.release()


_FORK_GUARD = _ForkGuard()


# SQLAlchemy's handling of each parameter costs more than the database's, so bulk statements are
# compiled by it and then run with plain tuples.
def insert_rows(connection: sa.Connection, insert: sa.Insert, rows: list[tuple[Any, ...]]) -> None:
    """Insert rows whose values are in the order of the table's columns."""
    if rows:
        connection.exec_driver_sql(str(insert.compile(connection)), rows)


def select_in(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    column: sa.Column[Any],
    values: Sequence[Any],
) -> Iterator[Any]:
    """Yield the query's rows whose `column` is among any number of values."""
    compiled = query.where(column.in_([sa.literal_column("VALUES_HERE")])).compile(connection)
    fixed = [compiled.params[name] for name in compiled.positiontup or ()]
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    for some in sliced(values, _VALUES_IN_A_QUERY):
        statement = str(compiled).replace("VALUES_HERE", ",".join([mark] * len(some)))
        yield from connection.exec_driver_sql(statement, (*fixed, *some)).all()


def delete_in(
    connection: sa.Connection, query: sa.Delete, column: sa.Column[Any], values: Sequence[Any]
) -> None:
    for some in sliced(values, _VALUES_IN_A_QUERY):
        connection.execute(query.where(column.in_(some)))


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.drivername in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed and parsed.get_backend_name() in ("sqlite", "postgresql"):
        return parsed
    raise VaultError("A database URL looks like sqlite:///FILE or postgresql://USER@HOST/NAME.")


def _configure_sqlite(connection: Any, _: object) -> None:
    cursor = connection.cursor()
    cursor.execute("PRAGMA secure_delete = ON")
    cursor.execute(f"PRAGMA cache_size = -{_CACHE_KIBIBYTES}")
    cursor.close()


def _dispose(engine: sa.Engine, owner: int) -> None:
    # A forked child must not close its parent's connections.
    engine.dispose(close=owner == os.getpid())
