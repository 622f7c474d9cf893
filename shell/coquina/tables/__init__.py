"""Reading and writing users' files: tables, labels and examples."""

from importlib import import_module
from typing import TYPE_CHECKING

from coquina.tables.columns import added_names
from coquina.tables.errors import TableError, printable
from coquina.tables.formats import default_output, is_plain_text
from coquina.tables.labels import read_examples, read_labels
from coquina.tables.reading import read_table, read_text
from coquina.tables.table import Table
from coquina.tables.writing import TableWriter, write_table

if TYPE_CHECKING:
    from coquina.tables.typed import Problem, Record, Records, read_records

__all__ = [
    "Problem",
    "Record",
    "Records",
    "Table",
    "TableError",
    "TableWriter",
    "added_names",
    "default_output",
    "is_plain_text",
    "printable",
    "read_examples",
    "read_labels",
    "read_records",
    "read_table",
    "read_text",
    "write_table",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Typed records need pydantic, which is slow to import.
        if name in ("Problem", "Record", "Records", "read_records"):
            return getattr(import_module("coquina.tables.typed"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
