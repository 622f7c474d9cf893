"""PostgreSQL, through a cursor in a read-only transaction that is never committed."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import psycopg

from coquina.tools.protocol import ToolError
from coquina.tools.ready.limits import (
    BINARY,
    MOST_CHARACTERS,
    NOT_ONE_QUERY,
    QueryLimits,
    Rows,
    Value,
    first,
    keyed,
    too_wide,
)

_BYTES = {psycopg.postgres.types["bytea"].oid, psycopg.postgres.types["bytea"].array_oid}
_DATA_EXCEPTION = "22"

# A query can take on any role that the user is a member of, so all of them count.
# Before version 16 it can also reset the read-only flag, and no rollback undoes `setval`.
_IS_PRIVILEGED = """
SELECT bool_or(rolsuper OR rolreplication OR rolname IN (
    'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program',
    'pg_signal_backend') OR current_setting('server_version_num')::int < 160000 AND EXISTS (
    SELECT FROM pg_sequence WHERE has_sequence_privilege(r.oid, seqrelid, 'USAGE, UPDATE')))
FROM pg_roles r WHERE pg_has_role(session_user, r.oid, 'MEMBER')
"""
_READABLE_COLUMNS = """
WITH mine AS MATERIALIZED (SELECT oid FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
SELECT c.oid::regclass::text, a.attname, format_type(a.atttypid, a.atttypmod),
    c.oid IN (SELECT to_regclass(unnest(%s::text[]))::oid) IS TRUE
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
    AND EXISTS (SELECT FROM mine WHERE has_column_privilege(mine.oid, c.oid, a.attnum, 'SELECT'))
ORDER BY 1, a.attnum
"""


class Postgres:
    dialect = "PostgreSQL"

    def __init__(self, url: str, limits: QueryLimits) -> None:
        self._url, self._limits = url, limits

    async def columns(self) -> list[tuple[str, str, str]]:
        async with self._connected() as connection:
            return await self._readable(connection)

    async def query(self, text: str, parameters: Sequence[Value]) -> Rows:
        text = text.rstrip("; \t\r\n")
        async with self._connected() as connection:
            if self._limits.tables is not None:
                await self._readable(connection)
            # The server declares a cursor only for a single query that changes nothing.
            async with psycopg.AsyncRawServerCursor(connection, "answer") as cursor:
                await cursor.execute(text.encode(), parameters)
                described = cursor.description or []
                await cursor.execute(_bounded(text, described).encode(), parameters)
                found = await cursor.fetchmany(self._limits.rows + 1)
        if any(row is None for (row,) in found):
            raise too_wide()
        columns = [each.name for each in described]
        return first((keyed(columns, row.values()) for (row,) in found), self._limits.rows)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
        try:
            connection = await psycopg.AsyncConnection.connect(self._url, client_encoding="utf8")
        except (psycopg.Error, ValueError):
            # The driver quotes parts of a malformed URL.
            raise ToolError("The database cannot be reached, or refused the login.") from None
        try:
            await connection.set_read_only(True)
            # Cancellation stops a query on time. This stops it if this process has died.
            backstop = str(int(self._limits.seconds * 1000) + 1000)
            await connection.execute("SELECT set_config('statement_timeout', %s, true)", [backstop])
            is_privileged = await (await connection.execute(_IS_PRIVILEGED)).fetchone() != (False,)
            if is_privileged and not self._limits.allow_privileged:
                raise ToolError(
                    "This database role can act on the server even in a read-only transaction. "
                    "The tool needs a role that may only SELECT, or allow_privileged=True."
                )
            yield connection
        except psycopg.Error as error:
            raise ToolError(_explained(error)) from None
        finally:
            await connection.close()

    async def _readable(self, connection: psycopg.AsyncConnection[Any]) -> list[Any]:
        tables = self._limits.tables
        found = await (await connection.execute(_READABLE_COLUMNS, [list(tables or ())])).fetchall()
        if tables is not None and not all(is_listed for *_, is_listed in found):
            raise ToolError(
                "This database role can read more than the tool's `tables`. PostgreSQL restricts "
                "by grants alone, so the tool needs a role with SELECT on only those."
            )
        return [row[:3] for row in found]


def _bounded(text: str, columns: Sequence[psycopg.Column]) -> str:
    """Have the server withhold a row that is too large, as the driver would take in any size."""
    names = [f"c{number}" for number in range(len(columns))]
    cells = (
        f"CASE WHEN {name} IS NOT NULL THEN '{BINARY}' END" if column.type_code in _BYTES else name
        for name, column in zip(names, columns, strict=True)
    )
    return (
        f"SELECT CASE WHEN length(j::text) <= {MOST_CHARACTERS} THEN j END FROM ("
        f"SELECT row_to_json(ROW({', '.join(cells)})) j FROM (\n{text}\n) q({', '.join(names)}) "
        "OFFSET 0) r"
    )


def _explained(error: psycopg.Error) -> str:
    if isinstance(error, psycopg.errors.SyntaxError):
        return NOT_ONE_QUERY
    # A data exception quotes the value at fault, without the column that is its cue.
    if (error.sqlstate or "").startswith(_DATA_EXCEPTION) or not error.diag.message_primary:
        return f"The query failed: {type(error).__name__}."
    return error.diag.message_primary
