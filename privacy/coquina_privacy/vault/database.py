"""Connections to SQLite or PostgreSQL, and the little that differs between them."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa
from more_itertools import sliced
from sqlalchemy.dialects import postgresql, sqlite

from coquina_privacy.vault.errors import VaultError
from coquina_privacy.vault.patience import LOCK_SECONDS, TRY_SECONDS, PatientConnection

_CONNECT_SECONDS = 10
_CACHE_KIBIBYTES = 32_768
_VALUES_IN_A_QUERY = 2000
_CREATION_LOCK = 0x636F7175


class Database:
    def __init__(self, url: str) -> None:
        self._url = _parse(url)
        self.is_sqlite = self._url.get_backend_name() == "sqlite"
        self.name = self._url.set(query={}).render_as_string(hide_password=True)
        self._engine = self._sqlite_engine() if self.is_sqlite else self._postgres_engine()
        self._process = os.getpid()
        # SQLite has one writer, and threads queue better on a lock than on its polling.
        self._turn = threading.RLock() if self.is_sqlite else nullcontext()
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
                "factory": PatientConnection,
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

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Commit on a clean exit. On SQLite, the first write takes the lock."""
        if self._process != os.getpid():
            self._engine.dispose(close=False)
            self._process = os.getpid()
        try:
            with self._turn, self._engine.begin() as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise VaultError(f"The database {self.name} cannot be used: {cause}.") from None

    def has_table(self, table: sa.Table) -> bool:
        if self.file and not self.file.exists():
            return False
        with self.transaction() as connection:
            return sa.inspect(connection).has_table(table.name)

    @contextmanager
    def creating(self, metadata: sa.MetaData) -> Iterator[sa.Connection]:
        """Create the missing tables, in a transaction that other processes wait for."""
        if self.file:
            try:
                os.close(os.open(self.file, os.O_CREAT, 0o600))
            except OSError as error:
                raise VaultError(f"Cannot create {self.file}: {error.strerror}.") from None
        with self.transaction() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATION_LOCK)))
            metadata.create_all(connection)
            yield connection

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
            with self.transaction() as connection:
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
            self._held.enter_context(database._turn)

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
