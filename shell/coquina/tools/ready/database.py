"""Read-only SQL. The database enforces it, and the text of a query is never judged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from coquina.errors import ConfigurationError
from coquina.tools.functions import tool
from coquina.tools.protocol import Tool, ToolContext
from coquina.tools.ready.limits import check_positive

Value = str | int | float | bool | None
Rows = tuple[list[dict[str, object]], bool]

# A database quotes the token at fault, which may be half of a restored value.
NOT_ONE_QUERY = (
    "That is not one valid SELECT statement. Check its syntax, and pass values as parameters."
)
_DESCRIPTION = (
    "Run one read-only SELECT on {dialect}. Call it with no query first, to learn the tables and "
    "columns. Never write a placeholder such as those in square brackets into the query: write "
    "$1, $2 and so on, and pass it in `parameters`. Keep the names of the columns that you "
    "select. At most {rows} rows come back, and `more` says whether there were others."
)


@dataclass(frozen=True)
class Limits:
    tables: frozenset[str] | None
    rows: int
    seconds: float
    allow_privileged: bool


class Database(Protocol):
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
    """Let the model query a SQLite or PostgreSQL database, and change nothing in it."""
    check_positive(max_rows=max_rows, timeout=timeout)
    if isinstance(tables, str):
        raise ConfigurationError('`tables` must be a list, as in tables=["orders"].')
    allowed = None if tables is None else frozenset(tables)
    limits = Limits(allowed, max_rows, timeout, allow_privileged)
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


def _database(url: str, limits: Limits) -> Database:
    scheme, _, rest = url.partition("://")
    backend = scheme.partition("+")[0]
    if backend == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        from coquina.tools.ready.sqlite import Sqlite

        return Sqlite(rest[1:], limits)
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
