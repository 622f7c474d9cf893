"""Ready tools. An agent has one only if it lists it, and each reaches only what it is given."""

from typing import TYPE_CHECKING

from coquina.lazy import lazy_names

if TYPE_CHECKING:
    from coquina.tools.ready.database import sql
    from coquina.tools.ready.document_search import search_documents
    from coquina.tools.ready.files import (
        list_files,
        read_document,
        read_file,
        read_table,
        search_files,
        write_file,
    )
    from coquina.tools.ready.programs import command
    from coquina.tools.ready.web import http
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "database": "sql",
            "document_search": "search_documents",
            "files": "list_files read_document read_file read_table search_files write_file",
            "programs": "command",
            "web": "http",
        },
    )

__all__ = [
    "command",
    "http",
    "list_files",
    "read_document",
    "read_file",
    "read_table",
    "search_documents",
    "search_files",
    "sql",
    "write_file",
]
