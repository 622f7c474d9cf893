"""Reading and writing users' files: tables, labels and examples."""

from coquina.tables.columns import added_names
from coquina.tables.errors import TableError, printable
from coquina.tables.labels import read_examples, read_labels
from coquina.tables.reading import read_table, read_text
from coquina.tables.table import Table
from coquina.tables.writing import TableWriter, write_table

__all__ = [
    "Table",
    "TableError",
    "TableWriter",
    "added_names",
    "printable",
    "read_examples",
    "read_labels",
    "read_table",
    "read_text",
    "write_table",
]
