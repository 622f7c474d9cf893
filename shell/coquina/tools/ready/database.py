"""Read-only SQL. The database enforces it, and the text of a query is never judged."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from coquina.concurrency import call_plain_or_async
from coquina.errors import ConfigurationError
from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext, ToolError
from coquina.tools.ready.limits import (
    NOT_ONE_QUERY,
    QueryLimits,
    Rows,
    Value,
    check_positive,
    first,
    keyed,
)

T = TypeVar("T")

_MOST_BYTES_IN_A_VALUE = 1_000_000
_STEPS_BETWEEN_CHECKS = 100
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_INTERNAL = ("sqlite_", "dbstat")
_REFUSED = "Only reading is allowed, and only of the tables that are listed."
_DESCRIPTION = (
    "Run one read-only SELECT on {dialect}. Call it with no query first, to learn the tables and "
    "columns. Never write a placeholder such as those in square brackets into the query: write "
    "$1, $2 and so on, and pass it in `parameters`. Keep the names of the columns that you "
    "select. At most {rows} rows come back, and `more` says whether there were others."
)


class _Database(Protocol):
    dialect: str

    async def columns(self) -> list[tuple[str, str, str]]:
        """Return the table, name and type of each column that may be read."""

    async def query(self, text: str, parameters: Sequence[Value]) -> Rows: ...


def sql(
    url: str | Callable[[ToolContext], str],
    *,
    name: str = "sql",
    tables: Iterable[str] | None = None,
    max_rows: int = 100,
    timeout: float = 10,
    allow_privileged: bool = False,
) -> Tool:
    """Let the model query a SQLite or PostgreSQL database, and change nothing in it.

    It sees every row that it can select, so to keep clients apart give `url` as a function of the
    `ToolContext`. `tables` limits what it reads; on PostgreSQL the role's grants must do the same,
    or the call is refused. So is a role that can act on the server, unless `allow_privileged`.
    """
    check_positive(max_rows=max_rows, timeout=timeout)
    if isinstance(tables, str):
        raise ConfigurationError('`tables` must be a list, as in tables=["orders"].')
    allowed = None if tables is None else frozenset(tables)
    limits = QueryLimits(allowed, max_rows, timeout, allow_privileged)
    fixed = url if callable(url) else _database(url, limits)

    async def run(
        context: ToolContext, query: str = "", parameters: list[Value] | None = None
    ) -> str | dict[str, object]:
        database = _database(fixed(context), limits) if callable(fixed) else fixed
        if not query.strip():
            return _described(database.dialect, await database.columns())
        rows, more = await database.query(query, parameters or [])
        return {"rows": rows, "more": more}

    dialect = "a database" if callable(fixed) else fixed.dialect
    description = _DESCRIPTION.format(dialect=dialect, rows=max_rows)
    return tool(run, name=name, description=description, timeout=timeout)


def _database(url: str, limits: QueryLimits) -> _Database:
    scheme, _, rest = url.partition("://")
    backend = scheme.partition("+")[0]
    if backend == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        return _Sqlite(rest[1:], limits)
    if backend in ("postgres", "postgresql"):
        try:
            from coquina.tools.ready.postgres import Postgres
        except ImportError:
            raise ConfigurationError("PostgreSQL needs: pip install 'coquina[postgres]'") from None
        return Postgres(f"postgresql://{rest}", limits)
    raise ConfigurationError(
        "A database URL looks like sqlite:///FILE or postgresql://USER@HOST/NAME."
    )


def _described(dialect: str, columns: Iterable[tuple[str, str, str]]) -> str:
    tables: dict[str, list[str]] = {}
    for table, column, kind in columns:
        tables.setdefault(table, []).append(f"{column} {kind.lower()}".strip())
    lines = [f"{table}({', '.join(found)})" for table, found in tables.items()]
    return "\n".join([f"-- {dialect.lower()}", *lines])


class _Sqlite:
    dialect = "SQLite"

    def __init__(self, file: str, limits: QueryLimits) -> None:
        self._path, self._limits = Path(file).resolve(), limits
        self._tables = None if limits.tables is None else {each.lower() for each in limits.tables}
        if not self._path.is_file():
            raise ConfigurationError("The SQLite file in the URL does not exist. Check its path.")

    async def columns(self) -> list[tuple[str, str, str]]:
        return await self._connected(self._columns)

    async def query(self, text: str, parameters: Sequence[Value]) -> Rows:
        numbered = {str(number): value for number, value in enumerate(parameters, 1)}
        return await self._connected(partial(self._query, text, numbered))

    async def _connected(self, work: Callable[[sqlite3.Connection], T]) -> T:
        abandoned = threading.Event()

        def connected() -> T:
            uri = f"{self._path.as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, self._limits.seconds, uri=True)) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MOST_BYTES_IN_A_VALUE)
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                connection.set_progress_handler(abandoned.is_set, _STEPS_BETWEEN_CHECKS)
                return work(connection)

        try:
            result: T = await call_plain_or_async(connected)
            return result
        except sqlite3.Error as error:
            raise ToolError(_explained(str(error))) from None
        finally:
            abandoned.set()

    def _columns(self, connection: sqlite3.Connection) -> list[tuple[str, str, str]]:
        found = []
        listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1"
        for (table,) in connection.execute(listing).fetchall():
            if self._is_allowed(table) and not table.startswith(_INTERNAL):
                with suppress(sqlite3.OperationalError):  # A broken view hides no other.
                    about = "SELECT ?1, name, type FROM pragma_table_xinfo(?1) WHERE hidden != 1"
                    found += connection.execute(about, [table]).fetchall()
        return found

    def _query(self, text: str, values: dict[str, Value], connection: sqlite3.Connection) -> Rows:
        stored = connection.execute("SELECT tbl_name, rootpage FROM sqlite_master").fetchall()
        barred = [(table.lower(), page) for table, page in stored if not self._is_allowed(table)]
        connection.set_authorizer(partial(self._authorize, {table for table, _ in barred}))
        if self._tables is not None:
            # The authorizer is not told of columns in JOIN ... USING. The plan shows every table.
            plan = connection.execute(f"EXPLAIN {text}", values)
            opened = {step[3] for step in plan if step[1] in ("OpenRead", "ReopenIdx")}
            if opened & {1, *(page for _, page in barred)}:
                raise ToolError(_REFUSED)
        cursor = connection.execute(text, values)
        if cursor.description is None:
            raise ToolError(NOT_ONE_QUERY)
        columns = [each[0] for each in cursor.description]
        return first((keyed(columns, row) for row in cursor), self._limits.rows)

    def _authorize(
        self, barred: set[str], action: int, subject: str | None, detail: str | None, *_: object
    ) -> int:
        subject = (subject or "").lower()
        match action:
            case sqlite3.SQLITE_READ:
                is_internal = self._tables is not None and subject.startswith(_INTERNAL)
                if subject == "sqlite_master" and is_internal:
                    return sqlite3.SQLITE_IGNORE  # json_each looks at it. The plan check bars it.
                is_fine = subject not in barred and not is_internal
            case sqlite3.SQLITE_FUNCTION:
                is_fine = detail not in _UNSAFE_FUNCTIONS
            # Virtual tables, such as json_each and full-text indexes, ask these and write nothing.
            case sqlite3.SQLITE_UPDATE:
                is_fine = subject == "sqlite_master"
            case sqlite3.SQLITE_PRAGMA:
                is_fine = subject == "data_version"
            case _:
                is_fine = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE)
        return sqlite3.SQLITE_OK if is_fine else sqlite3.SQLITE_DENY

    def _is_allowed(self, table: str) -> bool:
        return self._tables is None or table.lower() in self._tables


def _explained(error: str) -> str:
    if "authoriz" in error or "prohibited" in error:
        return _REFUSED
    if "syntax error" in error or "unrecognized token" in error:
        return NOT_ONE_QUERY
    if error.startswith("Could not decode"):  # It goes on to quote the start of the value.
        return "A value is not valid UTF-8."
    return error
