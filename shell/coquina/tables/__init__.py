"""Reading and writing users' files: tables, labels and examples."""

from typing import TYPE_CHECKING

from coquina.lazy import lazy_names

if TYPE_CHECKING:
    from coquina.tables.columns import added_names
    from coquina.tables.errors import TableError, printable
    from coquina.tables.formats import (
        default_output,
        is_plain_text,
        read_table,
        read_text,
        write_table,
    )
    from coquina.tables.labels import read_examples, read_labels
    from coquina.tables.table import Table
    from coquina.tables.target import TableWriter
    from coquina.tables.typed import Problem, Record, Records, read_records
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "columns": "added_names",
            "errors": "TableError printable",
            "formats": "default_output is_plain_text read_table read_text write_table",
            "labels": "read_examples read_labels",
            "table": "Table",
            "target": "TableWriter",
            "typed": "Problem Record Records read_records",
        },
    )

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
